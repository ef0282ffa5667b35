"""`python -m benchmarks.speed.scaling`: runs per minute with one job and with two.

Each side is a whole `adaprl reproduce`, start-up and report included, on an otherwise idle machine.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.meter import hardware

SEEDS, METHODS = 4, 3


def runs_per_minute(jobs: int) -> float:
    command = [Path(sys.executable).parent / "adaprl", "reproduce", "demo", "--device", "cpu"]
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        options = ["--seeds", str(SEEDS), "--jobs", str(jobs), "--out", out]
        subprocess.run([*map(str, command), *options], check=True, stdout=subprocess.DEVNULL)
        return 60 * SEEDS * METHODS / (time.perf_counter() - started)


def main() -> None:
    one, two = runs_per_minute(1), runs_per_minute(2)
    result = {"one_job": round(one, 2), "two_jobs": round(two, 2), "ratio": round(two / one, 2)}
    print(json.dumps({"hardware": hardware(), "runs": SEEDS * METHODS} | result, indent=1))


if __name__ == "__main__":
    main()
