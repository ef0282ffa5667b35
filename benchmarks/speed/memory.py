"""`python -m benchmarks.speed.memory`: the peak memory of the two largest data sets. Linux only.

Each is written as generated files in the real layout, and a fresh process then loads it and trains
on a few batches.
"""

import json
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from adaprl.training import train
from benchmarks.catalog.index import BUILT_IN
from benchmarks.common.meter import resident_megabytes
from benchmarks.common.threads import one_thread
from benchmarks.common.training_run import first_samples
from benchmarks.core.dataset import Context, Files
from data_prep import generated

KUAIREC_ROWS = 4_676_570
JANE_STREET_ROWS = 47_127_338
_LOSS = {"alpha": 0.1, "kind": "mae", "threshold": 0.0, "sparsity": 0.0}


def load_and_train(name: str, folder: Path) -> dict[str, float]:
    dataset, files = BUILT_IN.trained(name), Files(folder, folder / "cache")
    settings = dataset.protocol("paper").settings
    before = resident_megabytes("VmRSS")
    rows = dataset.count(settings, files).samples
    problem = dataset.problem(settings, 0, Context(files))
    loaded = resident_megabytes("VmHWM")
    schedule = replace(settings.schedule("cpu"), epochs=1)
    few = [
        first_samples(part, 2 * schedule.batch_size)
        for part in (problem.training, problem.validation)
    ]
    with one_thread():
        objective = BUILT_IN.method("l2+adaprl").objective(_LOSS)
        train(problem.build, objective, few[0], few[1], schedule, seed=0)
    peak = resident_megabytes("VmHWM")
    return {"rows": rows, "start_mb": before, "loading_peak_mb": loaded, "peak_mb": peak}


def measure(name: str, write: Callable[[Path, int], None], rows: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), rows)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            result = pool.submit(load_and_train, name, Path(folder)).result()
    return {key: round(value) for key, value in result.items()}


def main() -> None:
    market = measure("janestreet", generated.write_janestreet, JANE_STREET_ROWS // 10)
    # An upper bound: it scales the fixed buffers too, and counts the 500 days that are skipped.
    loading = (market["loading_peak_mb"] - market["start_mb"]) * JANE_STREET_ROWS / market["rows"]
    fixed = market["start_mb"] + market["peak_mb"] - market["loading_peak_mb"]
    result = {
        "kuairec": measure("kuairec", generated.write_kuairec, KUAIREC_ROWS),
        "janestreet": market | {"scaled_to_all_rows_mb": round(fixed + loading)},
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
