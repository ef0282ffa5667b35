"""`python -m data_prep.generated FOLDER` writes each source's small generated files there."""

import argparse
from pathlib import Path

from data_prep import DataError
from data_prep.catalog import SOURCES
from data_prep.source import MARKER, is_generated


def write_all(data_dir: Path) -> None:
    """Write files for every data set but The Complete Journey, which is always installed."""
    data_dir.mkdir(parents=True, exist_ok=True)
    # A folder that may hold real data is refused, since the names would collide.
    if not is_generated(data_dir) and any(data_dir.glob("[!.]*")):
        raise DataError(f"{data_dir} is not empty. Generated files need a folder of their own.")
    note = "The files here are generated. They are not the data sets whose names they bear.\n"
    (data_dir / MARKER).write_text(note, encoding="utf-8")
    for source in SOURCES.values():
        if source.generate:
            source.generate(data_dir / source.folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    try:
        write_all(parser.parse_args().folder)
    except DataError as error:
        parser.exit(1, f"Error: {error}\n")
