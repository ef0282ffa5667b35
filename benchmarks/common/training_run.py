"""The task behind every table: train one method with one seed, and score it."""

import time
from dataclasses import replace
from typing import Any

import torch

from adaprl.randomness import derive_seed
from adaprl.samples import Samples, TensorSamples
from adaprl.training import check_converged, train
from benchmarks.common.evaluation import evaluate
from benchmarks.common.wide_layers import accelerated
from benchmarks.core.dataset import Context, TrainedDataset
from benchmarks.core.spec import RunSpec


def run_training(dataset: TrainedDataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    assert context.method is not None
    settings = dataset.full.settings.read(spec.settings)
    problem = dataset.problem(settings, spec.seed, context)
    schedule, parts = settings.schedule(context.device), [problem.training, problem.validation]
    if context.rehearsal:
        schedule = replace(schedule, epochs=1)
        parts = [first_samples(part, schedule.batch_size) for part in parts]
    # The placebo is L2 on the same split, with other random streams.
    stream = spec.settings.get("stream")
    trained = train(
        accelerated(problem.build, context.device),
        context.method.objective(spec.settings),
        parts[0],
        parts[1],
        schedule,
        seed=derive_seed(spec.seed, stream) if stream else spec.seed,
        device=context.device,
        checkpoint=context.checkpoint,
        on_epoch=context.on_epoch,
    )
    if context.rehearsal:
        return {}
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
        "training_seconds": round(processor if context.device == "cpu" else wall, 3),
        "precision": schedule.precision,
    }


def first_samples(samples: Samples, count: int) -> TensorSamples:
    return TensorSamples(*samples.batch(torch.arange(min(count, len(samples)))))
