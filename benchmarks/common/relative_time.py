"""Measure a method's time per epoch as a multiple of L2's, alternating the two in one process."""

from dataclasses import replace
from statistics import median
from typing import Any

from adaprl.pointwise import pointwise_loss
from adaprl.training import Objective, train
from benchmarks.common.runtime import accelerated
from benchmarks.core.dataset import Context, TrainedDataset
from benchmarks.core.spec import RunSpec

_L2 = Objective(lambda x: {"l2": pointwise_loss(x.prediction, x.target, weight=x.weight)})


def run_relative_time(dataset: TrainedDataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    assert context.method is not None
    settings, device = dataset.full.settings.read(spec.settings), context.device
    problem = dataset.problem(settings, spec.seed, context)
    given = problem.training, problem.validation, replace(settings.schedule(device), epochs=1)
    ours = context.method.objective(spec.settings)

    def seconds(objective: Objective) -> float:
        build = accelerated(problem.build, device)
        (epoch,) = train(build, objective, *given, seed=spec.seed, device=device).history
        return epoch["processor_seconds" if device == "cpu" else "seconds"]

    # The first turn loads the compiled kernels.
    _, *ratios = (seconds(ours) / seconds(_L2) for _ in range(1 + spec.settings["turns"]))
    return {"relative_time": round(median(ratios), 3)}
