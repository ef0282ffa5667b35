"""The cost of a step at each sparsity, for Table 14."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from adaprl import pairwise_loss
from benchmarks.common.meter import best_seconds, extra_megabytes, hardware, random_batch, step
from benchmarks.core.dataset import Context, Dataset
from benchmarks.core.spec import RunSpec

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
    """The paper's sampler, which keeps each pair independently."""
    every = torch.triu_indices(rows, rows, offset=1)
    return every[:, torch.rand(every.shape[1], generator=generator) >= sparsity]


def pair_by_pair(prediction: Tensor, target: Tensor, variance: Tensor, pairs: Tensor) -> Tensor:
    """Equation 19 in plain autograd, at a cost in proportion to the listed pairs."""
    high, low = variance.amax(dim=0), variance.amin(dim=0)
    share, residual = (high - variance) / (high - low), prediction - target
    first, second = ([x.index_select(0, rows) for x in (target, share, residual)] for rows in pairs)
    valid = first[0] != second[0]
    return (valid * (first[1] + second[1]) * (first[2] - second[2]).abs()).sum() / valid.sum()
