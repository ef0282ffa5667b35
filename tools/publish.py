"""Add the runs of output folders to `results/`: `python tools/publish.py out`.

Only what the published studies use is added, so a plugin's or an override's runs stay out.
"""

import argparse
import gzip
from collections import defaultdict
from pathlib import Path

from adaprl.files import atomic_write
from benchmarks.analysis.runs import UNUSED, runs_table
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.records import Records
from benchmarks.harness.store import as_lines, read_records
from benchmarks.studies.index import STUDIES


def publish(folders: list[Path], results: Path) -> dict[str, int]:
    """Append the new records to each data set's gzipped file, and return how many there were."""
    records = read_records(results, "cpu")
    known = {record["id"] for record in records}
    new = {x["id"]: x for folder in folders for x in read_records(folder, "cpu")}
    new = {key: x for key, x in new.items() if key not in known and "request" not in x}
    table = runs_table(Records([*records, *new.values()]), "cpu")
    used, added = set(table.loc[table["role"] != UNUSED, "id"]), defaultdict(list)
    trained = {x["spec"]["dataset"] for key, x in new.items() if key in used}
    for key, record in new.items():
        name = record["spec"]["dataset"]
        if key in used or ("revision" in record and name in trained):  # the data's description
            added[name].append(record)
    # With these options, the commands that a study's page prints train only what is missing.
    reusing = StudyOptions("cpu", folders=["--reuse"])
    for record in filter(None, (records.revise_options(study, reusing) for study in STUDIES)):
        added[record["spec"]["dataset"]].append(record)
    for name, own in added.items():
        path = results / "runs" / f"{name}.jsonl.gz"
        # Gzip members can be joined, and git then stores little more than the new one.
        before = path.read_bytes() if path.exists() else b""
        atomic_write(path, before + gzip.compress(as_lines(own), mtime=0))
    return {name: len(own) for name, own in added.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--results", type=Path, default=Path("results"))
    asked = parser.parse_args()
    for dataset, count in publish(asked.folders, asked.results).items():
        print(f"{dataset}: {count} records")
    print("Now run: make report OUT=results")
