"""`python -m benchmarks.report.headline results` prints the findings that the README repeats."""

import argparse
from functools import cache, partial
from pathlib import Path

from benchmarks.harness.store import read_records
from benchmarks.report import summary_page
from benchmarks.report.evidence import Evidence


def headline(folder: Path) -> str:
    studies = cache(partial(Evidence.of, read_records(folder, "cpu"), "cpu"))
    judged = summary_page.judgements(studies)
    table = summary_page.claims_table(judged, f"{folder.name}/reports/")
    return f"{table.markdown()}\n\n{summary_page.tally(judged)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(headline(parser.parse_args().folder))
