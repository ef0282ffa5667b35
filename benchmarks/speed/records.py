"""`python -m benchmarks.speed.records`: the harness's own cost when many records are stored.

Every study is run with 100 seeds through the real coordinator and store. The executor trains
nothing, and answers each job at once with made-up scores.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common.meter import hardware
from benchmarks.core.dataset import Description
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.coordinator import coordinate
from benchmarks.harness.jobs import Job
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.records import Record
from benchmarks.harness.store import Store, open_store
from benchmarks.studies.index import STUDIES
from benchmarks.studies.needs import gather_needs

STORED = 30_000
_OPTIONS = StudyOptions("cpu", seeds=100)
_CURVE = [0.1234] * 96


class _Instant:
    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._draw = random.Random(0)

    def submit(self, job: Job) -> bool:
        if not self._jobs:
            self._jobs.append(job)
        return self._jobs[0] is job

    def collect(self) -> list[Record]:
        scores = dict.fromkeys(
            ("mse", "mae", "kendall_tau", "weighted_r2"), self._draw.gauss(1, 0.01)
        )
        content = dict.fromkeys(("validation", "test", "auxiliary", "ensemble"), scores)
        shares = dict.fromkeys(("within_1_sigma", "within_2_sigma", "rank_correlation"), 0.5)
        record = self._jobs.pop().record(
            **content,
            uncertainty=shares | {"sigma_by_bin": _CURVE[:10], "error_by_bin": [_CURVE[:5]] * 10},
            corrupted={f"{tenths / 10:g}": scores for tenths in range(1, 6)},
            example=dict.fromkeys(("actual", "forecast", "sigma", "history"), _CURVE),
            epochs=1,
            training_seconds=1.0,
            device="cpu",
            precision="float32",
        )
        return [record]

    def close(self) -> None:
        pass


def fill(store: Store) -> list[float]:
    """Returns when each record had been taken in."""
    backlogs, times = [], []
    for study in STUDIES:
        if record := store.records.revise_options(study, _OPTIONS):
            store.append(record)
    for needs in (each for each in gather_needs(list(STUDIES), _OPTIONS, []) if each.cells):
        needs.tasks.clear()
        if record := store.records.revise_data(
            needs.dataset, "cpu", Description("x", 1, 1, 1), True
        ):
            store.append(record)
        backlogs.append(Backlog(needs, store.records))
    coordinate(
        backlogs, store, _Instant(), lambda _: times.append(time.perf_counter()), lambda _: None
    )
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with open_store(Path(folder), "cpu") as store:
            times = fill(store)
        started = time.perf_counter()
        command = "from benchmarks.cli import main; main()"
        subprocess.run(
            [sys.executable, "-c", command, "report", "--out", folder],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        report_seconds = time.perf_counter() - started
    late = [1e3 * (b - a) for a, b in zip(times[STORED - 1 :], times[STORED:], strict=False)]
    result = {
        "hardware": hardware(),
        "records": len(times),
        f"ms_per_record_beyond_{STORED}": {
            "mean": round(statistics.fmean(late), 2),
            "99th_percentile": round(statistics.quantiles(late, n=100)[-1], 2),
            "most": round(max(late), 1),
        },
        "report_seconds": round(report_seconds, 1),
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
