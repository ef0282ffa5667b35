"""`python -m benchmarks.speed.epoch DATA_DIR`: each method's time per epoch, as a multiple of L2's.

The methods take turns in one process, on one thread, so that a machine whose speed drifts treats
them alike. Each turn is one whole epoch, with its validation.
"""

import argparse
import json
from pathlib import Path
from statistics import median

from benchmarks.catalog.index import BUILT_IN
from benchmarks.common.meter import hardware
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import build_spec

METHODS = ("l2", "l2+prl", "l2+adaprl-head", "l2+adaprl")
_LOSS = {"alpha": 0.1, "kind": "mae", "threshold": 0.0, "sparsity": 0.0}


def epoch_seconds(dataset: str, method: str, data_dir: Path, **overrides: int) -> float:
    options = StudyOptions("cpu", overrides={"epochs": 1, **overrides})
    spec = build_spec(BUILT_IN.trained(dataset), method, 0, {}, _LOSS, options)
    record = execute(Job(spec, "cpu", ""), data_dir)
    if "error" in record:
        raise SystemExit(record["error"])
    return record["training_seconds"]


def measure(dataset: str, data_dir: Path, rounds: int) -> dict[str, float]:
    for method in METHODS:  # compiled kernels load once per process
        epoch_seconds(dataset, method, data_dir, rows=1000)
    times = [{x: epoch_seconds(dataset, x, data_dir) for x in METHODS} for _ in range(rounds)]
    ratios = {x: round(median(each[x] / each["l2"] for each in times), 3) for x in METHODS[1:]}
    return {"l2_seconds": median(each["l2"] for each in times), **ratios}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    results = {name: measure(name, asked.data_dir, asked.rounds) for name in ("etth2", "ml-1m")}
    print(json.dumps({"hardware": hardware(), "rounds": asked.rounds, **results}, indent=1))


if __name__ == "__main__":
    main()
