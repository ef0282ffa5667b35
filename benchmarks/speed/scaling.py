"""`python -m benchmarks.speed.scaling`: runs per minute with one job and with two.

Real workers run equal jobs from the demo, on an otherwise idle machine. The clock starts once each
has done one, since starting a worker costs seconds, and a study takes hours.
"""

import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.common.meter import hardware
from benchmarks.harness.executor import Executor, LocalExecutor
from benchmarks.harness.jobs import Job
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import build_spec
from benchmarks.harness.records import failed
from benchmarks.industrial.data import ORIGINS
from benchmarks.industrial.runner import COMPLETE_JOURNEY

RUNS = 8


def run_all(executor: Executor, seeds: range) -> None:
    options = StudyOptions("cpu", overrides={"epochs": 2})
    # The placebo's streams differ and its origin does not, so that the jobs are of one size.
    streams = [{"stream": f"s{seed}"} for seed in seeds]
    specs = [build_spec(COMPLETE_JOURNEY, "placebo", ORIGINS, {}, x, options) for x in streams]
    waiting = [Job(spec, "cpu", "") for spec in specs]
    left = len(waiting)
    while left:
        waiting = [job for job in waiting if not executor.submit(job)]
        for record in executor.collect():
            if failed(record):
                raise SystemExit(record["error"])
            left -= 1


def runs_per_minute(jobs: int) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(LocalExecutor(["cpu"] * jobs, Path(folder), Path(folder))) as executor,
    ):
        run_all(executor, range(jobs))
        started = time.perf_counter()
        run_all(executor, range(RUNS))
        return 60 * RUNS / (time.perf_counter() - started)


def main() -> None:
    one, two = runs_per_minute(1), runs_per_minute(2)
    result = {"one_job": round(one, 2), "two_jobs": round(two, 2), "ratio": round(two / one, 2)}
    print(json.dumps({"hardware": hardware(), "runs": RUNS} | result, indent=1))


if __name__ == "__main__":
    main()
