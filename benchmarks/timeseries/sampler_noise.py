"""Whether it matters that pairs are sampled by groups, where the paper masks them one by one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from adaprl import pairwise_loss
from adaprl.randomness import derive_generator
from adaprl.samples import Batch
from adaprl.training import Trained, train
from benchmarks.core.dataset import Context
from benchmarks.core.spec import RunSpec
from benchmarks.timeseries.runner import Series
from benchmarks.timeseries.sparsity_cost import masked_pairs, pair_by_pair

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


def run_sampler_noise(series: Series, spec: RunSpec, context: Context) -> dict[str, Any]:
    """Each sampler's noise in the pairwise term's parameter gradient, over that between batches.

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
