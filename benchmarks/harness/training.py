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
from benchmarks.harness.evaluation import Average, evaluate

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
    stack = not (context.backbone and context.backbone.file)  # a plugin's may mix samples
    build, shared = accelerated(problem.build, device), {"members": len(runs)} if runs[1:] else {}

    def together(some: Sequence[Member], network: int) -> Iterator[tuple[int, Trained | Exception]]:
        seed = _training_seed(first, network)
        return train_together(
            build, some, training, validation, seed=seed, device=device, stack=stack
        )

    for position, outcome in together(members, 0):
        run, result = runs[position], {}
        try:
            alone = [members[position]._replace(checkpoint=None)]
            more = (x for k in range(1, run.method.networks) for _, x in together(alone, k))
            networks = [_unless_failed(each) for each in (outcome, *more)]
            if not one_step:
                result = _score(networks, problem, schedules[position], device) | shared
        except Exception as error:
            yield run.spec, error
        else:
            yield run.spec, result


def _training_seed(spec: RunSpec, network: int) -> int:
    """Return the seed of the weights and batches, which differs for each repeat and network."""
    seed, repeat = spec.seed, spec.settings.get("repeat")
    stream = spec.settings.get("stream")  # the placebo is L2 with other random streams
    for purpose in (repeat and f"repeat {repeat}", stream, network and f"network {network}"):
        seed = derive_seed(seed, purpose) if purpose else seed
    return seed


def _unless_failed(outcome: Trained | Exception) -> Trained:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _score(
    networks: list[Trained], problem: Problem, schedule: Schedule, device: str
) -> dict[str, Any]:
    first, history = networks[0], [epoch for each in networks for epoch in each.history]
    for each in networks:
        check_converged(each.history)
    if networks[1:]:
        first = first._replace(main=Average([each.main for each in networks]), auxiliary=None)
    started = time.perf_counter()
    scores = evaluate(first, problem, schedule)
    wall, processor = (sum(x[clock] for x in history) for clock in ("seconds", "processor_seconds"))
    return scores | {
        "best_epoch": first.best_epoch,
        "epochs": len(first.history),
        "seconds": round(wall + time.perf_counter() - started, 2),
        # On a CPU, processor time leaves out the waiting that a busy machine adds.
        "training_seconds": round(processor if device == "cpu" else wall, 3),
        "precision": schedule.precision,
    }


def _first_batch(samples: Samples, schedule: Schedule) -> TensorSamples:
    return TensorSamples(*samples.batch(torch.arange(min(schedule.batch_size, len(samples)))))
