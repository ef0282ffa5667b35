"""`python -m benchmarks.speed.overhead DATA_DIR`: where a run's time goes, by cProfile.

Network time is the forward passes, the losses, the backward passes and the optimiser. All the rest
counts as data handling and bookkeeping: parsing, batching, metrics and keeping the best weights.
"""

import argparse
import cProfile
import json
import pstats
import time
from pathlib import Path
from typing import Any

from benchmarks.catalog.index import BUILT_IN
from benchmarks.common.cache import forget_latest
from benchmarks.common.meter import hardware
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import build_spec

_LOSS = {"alpha": 4.0, "kind": "mae", "threshold": 0.0, "sparsity": 0.0}


def profile(dataset: str, method: str, data_dir: Path, **overrides: int) -> dict[str, float]:
    """Cumulative seconds by "file:function"."""

    def run(overrides: dict[str, Any]) -> None:
        loss = _LOSS if "prl" in method else {}
        spec = build_spec(
            BUILT_IN.trained(dataset), method, 0, {}, loss, StudyOptions("cpu", None, overrides)
        )
        record = execute(Job(spec, "cpu", ""), data_dir)
        if "error" in record:
            raise SystemExit(record["error"])

    run({"rows": 1000, "epochs": 1})  # imports and compiled kernels are a cost per process
    forget_latest()
    with cProfile.Profile(time.thread_time) as profiler:
        run(overrides)
    seconds: dict[str, float] = {}
    for (file, _, function), entry in pstats.Stats(profiler).stats.items():  # type: ignore[attr-defined]
        key = f"{Path(file).stem}:{function}"
        seconds[key] = max(seconds.get(key, 0.0), entry[3])
    return seconds


def plain_run(dataset: str, data_dir: Path) -> dict[str, float]:
    seconds = profile(dataset, "l2", data_dir)
    parts = ("module:_wrapped_call_impl", "method:terms", "training:update")
    whole = seconds["jobs:execute"]
    other = whole - sum(seconds[part] for part in parts)
    return {"seconds": round(whole, 1), "data_and_bookkeeping_share": round(other / whole, 4)}


def pairwise_share(method: str, data_dir: Path) -> float:
    seconds = profile("etth2", method, data_dir, epochs=1)
    loss = seconds["loss:pairwise_loss"] + seconds["loss:backward"]
    return round(loss / seconds["training:_step"], 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    data_dir = parser.parse_args().data_dir
    result = {
        "hardware": hardware(),
        "l2_run": {name: plain_run(name, data_dir) for name in ("etth2", "ml-1m")},
        "pairwise_share_of_an_etth2_step": {
            method: pairwise_share(method, data_dir) for method in ("l2+prl", "l2+adaprl")
        },
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
