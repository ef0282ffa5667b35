"""The task behind every table: train one method with one seed, and score it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from adaprl.schedule import Schedule
from adaprl.training import train
from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.domain import Files, Settings
from benchmarks.harness.evaluation import evaluate
from benchmarks.harness.methods import parse_method
from benchmarks.harness.plugins import Plugin
from benchmarks.harness.settings import SCHEDULE_SETTINGS
from benchmarks.harness.spec import RunSpec
from benchmarks.harness.wide_layers import accelerated


@dataclass(frozen=True)
class Context:
    """Where a task runs. Nothing in it enters a run's id."""

    files: Files
    device: str = "cpu"
    checkpoint: Path | None = None
    plugins: list[Plugin] = field(default_factory=list)
    on_epoch: Callable[[int, dict[str, float]], None] | None = None


def schedule_for(settings: Settings, device: str) -> Schedule:
    precision = "float32"
    if settings.get("mixed_precision") and torch.device(device).type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bfloat16" if native else "float16"
    options = {key: value for key, value in settings.items() if key in SCHEDULE_SETTINGS}
    return Schedule(**options, precision=precision)


def run_training(spec: RunSpec, context: Context) -> dict[str, Any]:
    domain = DATASETS[spec.dataset].domain
    assert domain is not None
    plugin_terms = {
        loss.name: loss.term(function)
        for plugin in context.plugins
        for loss, function in plugin.losses()
    }
    objective = parse_method(spec.method, plugin_terms).objective(spec.settings)
    problem = domain.problem(spec.dataset, spec.settings, context.files, spec.seed, context.device)
    schedule = schedule_for(spec.settings, context.device)
    trained = train(
        accelerated(problem.build, context.device),
        objective,
        problem.training,
        problem.validation,
        schedule,
        seed=spec.seed,
        device=context.device,
        checkpoint=context.checkpoint,
        on_epoch=context.on_epoch,
    )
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
