"""`python -m data_prep.generated FOLDER` writes the small generated files there."""

import argparse
from pathlib import Path

from data_prep.errors import DataError
from data_prep.generated import write_all

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
try:
    write_all(parser.parse_args().folder)
except DataError as error:
    parser.exit(1, f"Error: {error}\n")
