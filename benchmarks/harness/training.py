"""Trains and scores the runs behind every table. Runs that share their batches train together."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from adaprl.randomness import derive_seed
from adaprl.samples import Samples, TensorSamples
from adaprl.schedule import Schedule
from adaprl.training import Member, Trained, check_converged, train_together
from benchmarks.common.runtime import accelerated
from benchmarks.core.dataset import Context, Problem, TrainedDataset
from benchmarks.core.method import Method
from benchmarks.core.spec import RunSpec
from benchmarks.harness.evaluation import evaluate

# These change how a network is optimised, but neither the network nor its batches.
_PER_RUN = {"learning_rate", "weight_decay", "decay", "warmup", "optimizer", "epochs", "patience"}


class TrainingRun(NamedTuple):
    spec: RunSpec
    method: Method
    checkpoint: Path | None = None
    on_epoch: Callable[[int, dict[str, float]], None] | None = None


def sharing_key(dataset: TrainedDataset, spec: RunSpec) -> str:
    """Return a key that is equal for runs with the same samples, network and random streams."""
    shared = {field.name for field in fields(dataset.full.settings)} - _PER_RUN | {"stream"}
    settings = {key: value for key, value in spec.settings.items() if key in shared}
    return json.dumps([spec.dataset, spec.seed, settings], sort_keys=True)


def train_runs(
    dataset: TrainedDataset, runs: Sequence[TrainingRun], context: Context, one_step: bool = False
) -> Iterator[tuple[RunSpec, dict[str, Any] | Exception]]:
    """Yield each run's scores, or its error, as it ends. The runs have one `sharing_key`.

    `one_step` only checks that the code works, and gives no scores.
    """
    first, device = runs[0].spec, context.device
    settings = [dataset.full.settings.read(run.spec.settings) for run in runs]
    problem = dataset.problem(settings[0], first.seed, context)
    schedules = [each.schedule(device) for each in settings]
    training, validation = problem.training, problem.validation
    if one_step:
        schedules = [replace(schedule, epochs=1) for schedule in schedules]
        training, validation = (_first_batch(x, schedules[0]) for x in (training, validation))
    members = [
        Member(run.method.objective(run.spec.settings), schedule, run.checkpoint, run.on_epoch)
        for run, schedule in zip(runs, schedules, strict=True)
    ]
    stream = first.settings.get("stream")  # the placebo is L2 with other random streams
    outcomes = train_together(
        accelerated(problem.build, device),
        members,
        training,
        validation,
        seed=derive_seed(first.seed, stream) if stream else first.seed,
        device=device,
        stack=not (context.backbone and context.backbone.file),  # a plugin's may mix samples
    )
    shared = {"members": len(runs)} if len(runs) > 1 else {}
    for position, outcome in outcomes:
        result: dict[str, Any] | Exception
        try:
            if isinstance(outcome, Exception):
                raise outcome
            result = {} if one_step else _score(outcome, problem, schedules[position], device)
            result |= shared
        except Exception as error:
            result = error
        yield runs[position].spec, result


def _score(trained: Trained, problem: Problem, schedule: Schedule, device: str) -> dict[str, Any]:
    check_converged(trained.history)
    started = time.perf_counter()
    scores = evaluate(trained, problem, schedule)
    wall, processor = (
        sum(epoch[clock] for epoch in trained.history) for clock in ("seconds", "processor_seconds")
    )
    return scores | {
        "best_epoch": trained.best_epoch,
        "epochs": len(trained.history),
        "seconds": round(wall + time.perf_counter() - started, 2),
        # On a CPU, processor time leaves out the waiting that a busy machine adds.
        "training_seconds": round(processor if device == "cpu" else wall, 3),
        "precision": schedule.precision,
    }


def _first_batch(samples: Samples, schedule: Schedule) -> TensorSamples:
    return TensorSamples(*samples.batch(torch.arange(min(schedule.batch_size, len(samples)))))
