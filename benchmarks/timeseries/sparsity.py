"""Table 14's measurements of pair sampling: what a step costs, and how much noise it adds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from adaprl import pairwise_loss
from adaprl.randomness import derive_generator
from adaprl.samples import Batch
from adaprl.training import Trained, train
from benchmarks.common.meter import best_seconds, extra_megabytes, hardware, random_batch, step
from benchmarks.core.dataset import Context, Dataset
from benchmarks.core.spec import RunSpec
from benchmarks.timeseries.runner import Series

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
# It has no files: a timing makes its own input.
TIMINGS = Dataset(name="timings", title="Timings")


def run_timing(_: Dataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    rows, sparsity = spec.settings["rows"], spec.settings["sparsity"]
    batch = random_batch((rows, spec.settings["targets"]), context.device)
    generator = torch.Generator().manual_seed(0)
    if spec.method == "kernel":
        call = step(pairwise_loss, batch, sparsity=sparsity, generator=generator)
    else:
        kept = masked_pairs(rows, sparsity, generator)
        call = step(partial(pair_by_pair, pairs=kept.to(context.device)), batch)
    return {
        "milliseconds": round(1e3 * best_seconds(call, context.device, budget=0.2), 3),
        "megabytes": extra_megabytes(call, context.device),
        "hardware": hardware(context.device),
    }


def masked_pairs(rows: int, sparsity: float, generator: torch.Generator) -> Tensor:
    """Sample pairs as the paper does, keeping each one independently."""
    every = torch.triu_indices(rows, rows, offset=1)
    return every[:, torch.rand(every.shape[1], generator=generator) >= sparsity]


def pair_by_pair(prediction: Tensor, target: Tensor, variance: Tensor, pairs: Tensor) -> Tensor:
    """Compute equation 19 in plain autograd, at a cost in proportion to the listed pairs."""
    high, low = variance.amax(dim=0), variance.amin(dim=0)
    share, residual = (high - variance) / (high - low), prediction - target
    first, second = ([x.index_select(0, rows) for x in (target, share, residual)] for rows in pairs)
    valid = first[0] != second[0]
    return (valid * (first[1] + second[1]) * (first[2] - second[2]).abs()).sum() / valid.sum()


def run_sampler_noise(series: Series, spec: RunSpec, context: Context) -> dict[str, Any]:
    """Compare our sampling of pairs by groups with the paper's mask, by the noise that each adds.

    The noise is in the pairwise term's parameter gradient, relative to the noise between batches.
    Both are root mean squares. L2's gradient and dropout would add to the second alone, so they
    are left out.
    """
    assert context.method is not None
    settings = series.full.settings.read(spec.settings)
    problem, schedule = series.problem(settings, spec.seed, context), settings.schedule("cpu")
    objective, samples = context.method.objective(spec.settings), problem.training
    trained = train(problem.build, objective, samples, problem.validation, schedule, seed=spec.seed)
    generator = derive_generator(spec.seed, "sampler noise")
    drawn = schedule.batches(len(samples), generator)[: spec.settings["batches"]]
    batches = [samples.batch(rows) for rows in drawn]
    exact = torch.stack([_gradient(trained, batch, pairwise_loss) for batch in batches])

    def noise(loss: Loss) -> float:
        sampled = torch.stack([_gradient(trained, batch, loss) for batch in batches])
        return float(((sampled - exact).square().mean(0).sum() / exact.var(0).sum()).sqrt())

    def masked(prediction: Tensor, target: Tensor, variance: Tensor, sparsity: float) -> Tensor:
        pairs = masked_pairs(len(target), sparsity, generator)
        return pair_by_pair(prediction, target, variance, pairs)

    return {
        "noise": {
            f"{level:g}": {
                "groups": noise(partial(pairwise_loss, sparsity=level, generator=generator)),
                "mask": noise(partial(masked, sparsity=level)),
            }
            for level in spec.settings["levels"]
        }
    }


def _gradient(trained: Trained, batch: Batch, loss: Loss) -> Tensor:
    assert trained.auxiliary is not None
    variance = trained.auxiliary(*batch.inputs).variance.detach()
    given = trained.main(*batch.inputs).prediction, batch.target, variance
    value = loss(*(each.flatten(0, 1) for each in given))
    parts = torch.autograd.grad(value, list(trained.main.parameters()), materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])
