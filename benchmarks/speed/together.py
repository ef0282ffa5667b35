"""Times runs that train together against the same runs one at a time, on generated data."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from tabulate import tabulate

from adaprl.network import NetworkBuilder, Regressor
from adaprl.samples import Samples, TensorSamples
from adaprl.schedule import Schedule
from adaprl.tabular import TabularMLP
from adaprl.training import Member, train, train_together
from benchmarks.catalog.index import BUILT_IN
from benchmarks.common.meter import hardware
from benchmarks.common.runtime import accelerated, one_thread
from benchmarks.errors import UserError
from benchmarks.timeseries import backbone, data

_CHECKOUT = Path(__file__).parents[2]
_TABLE_PLUGIN = """
import numpy as np
import pandas as pd

def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2000, 12))).add_prefix("x")
    X["kind"] = random.choice(list("abcde"), len(X))
    signal = X.x0 * X.x1 + np.sin(2 * X.x2) + X.x3 + (X.kind == "a")
    return X, signal + (0.5 + X.x4.abs()) * random.normal(size=len(X))

TABLES = {"table": table}
"""


class Work(NamedTuple):
    build: NetworkBuilder
    members: list[Member]
    training: Samples
    validation: Samples


def measure(device: str = "cpu", against: Path | None = None, turns: int = 3) -> dict[str, Any]:
    """Return the timings; with `against`, also of whole commands here and in that checkout."""
    if against and not (against / "benchmarks" / "cli.py").is_file():
        raise UserError(f"{against} is not a checkout of this project.")
    rates = [("l2", 0.0, 0.001 * (1 + k)) for k in range(16)]
    mixed = [(x, 0.1 * 3**k, 0.003) for x in ("l2", "l1", "l2+prl", "l2+adaprl") for k in range(4)]
    alphas = BUILT_IN.protocol(BUILT_IN.trained("etth2"), "paper", {}).alphas
    works = {
        "16 table MLPs on L2, batch 32": _tables(rates, 32),
        "Four each of L2, L1, PRL and AdaPRL, batch 256": _tables(mixed, 256),
        "The paper's eight α with ETTh2's iTransformer": _forecasters(alphas, device, steps=12),
    }
    cases = [{"work": name, **_both_ways(work, device, turns)} for name, work in works.items()]
    commands = _against_checkout(against.resolve(), turns) if against else []
    return {"hardware": hardware(device), "turns": turns, "cases": cases, "commands": commands}


def stacked_against_single(device: str, members: int = 32) -> dict[str, Any]:
    """Return the timings of this many iTransformers on AdaPRL, together and one at a time."""
    steps, turns = (1, 1) if device == "cpu" else (100, 3)
    work = _forecasters(np.geomspace(0.5, 64, members).tolist(), device, steps)
    return {"members": members, "steps": steps, **_both_ways(work, device, turns)}


def describe(result: dict[str, Any]) -> str:
    def table(cases: list[dict[str, Any]], *headers: str) -> str:
        rows = [
            [x["work"], *(f"{x[key]:.2f}" for key in ("baseline_seconds", "seconds", "ratio"))]
            for x in cases
        ]
        return tabulate(rows, ["Work", *headers, "Times faster"], "github", disable_numparse=True)

    parts = [
        f"Training on {result['hardware']}; medians of {result['turns']} interleaved turns.",
        table(result["cases"], "One at a time, s", "Together, s"),
    ]
    if result["commands"]:
        parts.append(table(result["commands"], "The other checkout, s", "This one, s"))
    return "\n\n".join(parts)


def _tables(runs: Sequence[tuple[str, float, float]], batch_size: int) -> Work:
    """The estimator's network for five epochs of 24 steps; a run is a method, α and a rate."""
    generator, rows = torch.Generator().manual_seed(0), 32 * batch_size
    codes = torch.randint(6, (rows, 2), generator=generator)
    numbers = torch.randn(rows, 13, generator=generator)
    samples = TensorSamples((codes, numbers[:, 1:]), numbers[:, :4].sum(1))
    training, validation = map(samples.take, torch.arange(rows).split(24 * batch_size))
    schedule = Schedule(5, 5, batch_size, 1e-3, weight_decay=1e-4, evaluation_batch_size=rows)
    members = [_member(x, alpha, replace(schedule, learning_rate=rate)) for x, alpha, rate in runs]

    def build(gaussian: bool) -> Regressor:
        return Regressor(TabularMLP([6, 6], 12, embedding=8, hidden=(128, 64)), 64, gaussian)

    return Work(build, members, training, validation)


def _forecasters(alphas: Sequence[float], device: str, steps: int) -> Work:
    """Table 6's network for ETTh2 at horizon 96, for one short epoch."""
    settings = BUILT_IN.protocol(BUILT_IN.trained("etth2"), "paper", {}).settings
    windows = steps * settings.batch_size
    end = windows + settings.lookback + settings.horizon
    times = pd.date_range("2016-07-01", periods=end + windows // 3 + settings.horizon, freq="h")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(len(times), 7)).cumsum(0), times)
    parts = data.windows(frame, (end, len(frame)), settings.lookback, settings.horizon)
    schedule = replace(settings.schedule(device), epochs=1)
    build = backbone.builder(BUILT_IN.backbones[settings.backbone], settings)
    members = [_member("l2+adaprl", alpha, schedule) for alpha in alphas]
    return Work(accelerated(build, device), members, parts[0], parts[1])


def _member(method: str, alpha: float, schedule: Schedule) -> Member:
    values = {"alpha": alpha, "kind": "mae", "threshold": 0.0, "sparsity": 0.0}
    return Member(BUILT_IN.method(method).objective(values), schedule)


def _both_ways(work: Work, device: str, turns: int) -> dict[str, float]:
    build, members, training, validation = work
    # On a CPU the thread's own clock leaves out other processes. Training ends by reading results.
    clock = time.thread_time if device == "cpu" else time.perf_counter

    def one_at_a_time(members: list[Member] = members) -> float:
        started = clock()
        for objective, schedule, *_ in members:
            train(build, objective, training, validation, schedule, seed=0, device=device)
        return clock() - started

    def together(members: list[Member] = members) -> float:
        started = clock()
        for _, outcome in train_together(
            build, members, training, validation, seed=0, device=device, stack=True
        ):
            if isinstance(outcome, Exception):
                raise outcome
        return clock() - started

    with one_thread():
        for warm_up in (one_at_a_time, together):  # loads the compiled kernels
            warm_up(members[-2:])
        return _in_turns(one_at_a_time, together, turns)


def _in_turns(
    baseline: Callable[[], float], ours: Callable[[], float], turns: int
) -> dict[str, float]:
    """Alternate, so that a machine whose speed drifts treats both alike."""
    pairs = [(baseline(), ours()) for _ in range(turns)]
    return {
        "baseline_seconds": median(theirs for theirs, _ in pairs),
        "seconds": median(own for _, own in pairs),
        "ratio": median(theirs / own for theirs, own in pairs),
    }


def _against_checkout(other: Path, turns: int) -> list[dict[str, Any]]:
    lone = ["run", "table", "--method", "l2+adaprl", "--json"]
    lone += ["--set", "epochs=200", "--set", "patience=200"]
    commands = {
        "`reproduce controls` on 2,000 rows, whole process": (
            ["reproduce", "controls", "--only", "table", "--jobs", "1"]
        ),
        "One AdaPRL run on those rows, training alone": lone,
    }
    for checkout in (other, _CHECKOUT):
        _command_seconds(checkout, lone)  # compiles the kernels
    cases = []
    for name, words in commands.items():
        theirs, ours = (partial(_command_seconds, x, words) for x in (other, _CHECKOUT))
        cases.append({"work": name, **_in_turns(theirs, ours, turns)})
    return cases


def _command_seconds(checkout: Path, words: list[str]) -> float:
    """Return the training time of the record that a command prints, or else its own wall time."""
    with tempfile.TemporaryDirectory() as folder:
        (plugin := Path(folder, "table.py")).write_text(_TABLE_PLUGIN)
        options = ["--plugin", str(plugin), "--out", f"{folder}/out", "--device", "cpu"]
        started = time.perf_counter()
        ended = subprocess.run(
            [sys.executable, "-m", "benchmarks.cli", *words, *options],
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
    if ended.returncode:
        raise UserError(f"`adaprl {words[0]}` failed in {checkout}: {ended.stderr[-500:]}")
    return json.loads(ended.stdout)["training_seconds"] if "--json" in words else seconds
