"""Regularisers on a network's features (B, d), given labels (B,). Add one with a weight."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from adaprl.checks import check_features, check_positive
from adaprl.kernels.portable import label_dtype
from adaprl.pointwise import widen

_SQUARED_DISTANCE_FLOOR = 1e-12


def padded_size(count: Tensor, bound: int) -> int:
    """Return the size of a tensor that holds `count` entries, followed by masked padding.

    A CPU needs no padding. Reading `count` from a GPU would stall it, so there it is `bound`.
    """
    return int(count) if count.is_cpu else bound


def ranksim_loss(
    features: Tensor,
    target: Tensor,
    *,
    interpolation: float = 2.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    """RankSim (Gong, Mori and Tung, arXiv 2205.15236): features should rank as labels do.

    One random sample stands for each distinct label, and fewer than three give 0. Ranks have no
    gradient, so the backward pass re-ranks after a step of ``interpolation`` (λ) times the
    incoming gradient. That is not linear in the weight, and a tiny weight gives exactly 0.
    """
    check_features(features, target)
    check_positive("interpolation", interpolation)
    source = "cpu" if generator is None else generator.device
    shuffled = torch.randperm(len(target), generator=generator, device=source)
    shuffled = shuffled.to(target.device, non_blocking=shuffled.is_cpu)
    _, order, first = _sort_labels(target[shuffled])
    count, repeated = first.sum(), torch.empty_like(first).scatter_(0, shuffled[order], ~first)
    chosen = repeated.byte().argsort(stable=True)[: padded_size(count, len(target))]
    padding = repeated[chosen]

    unit, labels = normalize(widen(features[chosen]), dim=1), target[chosen].to(label_dtype(target))
    closeness = -(labels[:, None] - labels[None, :]).abs()
    # Padded columns rank last in both matrices, so their ranks agree.
    wanted = _ranks(closeness.masked_fill_(padding, -torch.inf), count).to(unit.dtype)
    with _without_autocast(unit):
        similarity = (unit @ unit.T).masked_fill_(padding, -torch.inf)
    errors = (_BlackboxRanks.apply(similarity, count, interpolation) - wanted).square().sum(dim=1)
    return (errors / count).masked_fill(padding | (count < 3), 0).sum()


def _sort_labels(target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the sorted labels, their positions, and whether each is the first of its value."""
    labels, order = target.sort(stable=True)
    first = torch.ones_like(labels, dtype=torch.bool)
    first[1:] = labels[1:] != labels[:-1]
    return labels, order, first


def _without_autocast(like: Tensor) -> AbstractContextManager:
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)


def _ranks(rows: Tensor, count: Tensor) -> Tensor:
    """Rank each row: 1/count for the largest entry, 2/count for the next. Later ties come first."""
    steps = torch.arange(rows.shape[1], 0, -1, dtype=rows.dtype, device=rows.device) / count
    return torch.empty_like(rows).scatter_(1, _stable_argsort(rows), steps.expand_as(rows))


def _stable_argsort(rows: Tensor) -> Tensor:
    if rows.device.type != "cpu" or rows.dtype != torch.float32:
        return rows.argsort(dim=1, stable=True)
    # Three sorts of a B × B matrix are most of a step. NumPy sorts integers five times faster,
    # so each float's ordered bits go above its column number.
    bits = (rows.detach() + 0.0).numpy().view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    keys <<= 32
    keys |= np.arange(rows.shape[1])
    keys.sort(axis=1)
    keys &= 0xFFFFFFFF
    return torch.from_numpy(keys)


class _BlackboxRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, count: Tensor, interpolation: float) -> Tensor:
        ranks = _ranks(rows, count)
        ctx.save_for_backward(rows, ranks, count)
        ctx.interpolation = interpolation
        return ranks

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        rows, ranks, count = ctx.saved_tensors
        moved = _ranks(rows + ctx.interpolation * upstream, count)
        return (moved - ranks) / (ctx.interpolation + 1e-8), None, None


def ordinal_entropy_loss(features: Tensor, target: Tensor) -> Tensor:
    """Ordinal Entropy (Zhang et al., arXiv 2301.08915), in its age-estimation form.

    Samples with the same label are drawn to their centre, and centres are pushed apart by the
    distance of their labels. A term with nothing to average is 0, where the authors' code gives
    NaN (all labels distinct) or an error (all labels equal).
    """
    check_features(features, target)
    features = widen(features)
    ordered, order, first = _sort_labels(target)
    numbers, count = first.cumsum(0) - 1, first.sum()
    group = torch.empty_like(numbers).scatter_(0, order, numbers)
    size = padded_size(count, len(target))
    centres = normalize(features.new_zeros(size, features.shape[1]).index_add(0, group, features))

    squared = (normalize(features) - centres.index_select(0, group)).square().sum(dim=1)
    apart = squared > _SQUARED_DISTANCE_FLOOR
    tightness = (_root(squared) * apart).sum() / apart.sum().clamp(min=1)

    ordered = ordered.to(features.dtype)
    labels = ordered.new_full((size,), torch.nan).scatter_(0, numbers, ordered)
    steps = ordered.diff(prepend=ordered[:1])
    # Labels are sorted, so the clamp leaves each pair once. Padding is NaN, and gets no weight.
    gaps = labels[None, :] - labels[:, None] - steps.where(steps > 0, torch.inf).min()
    weight = gaps.clamp_(min=0).div_(ordered[-1] - ordered[0]).nan_to_num_(0)
    lengths = centres.square().sum(dim=1)
    with _without_autocast(centres):
        between = torch.addmm(lengths[:, None] + lengths[None, :], centres, centres.T, alpha=-2)
    pairs = (count * (count - 1) // 2).clamp(min=1)
    return tightness - (weight * _root(between)).sum() / pairs


def _root(squared: Tensor) -> Tensor:
    return squared.clamp(min=_SQUARED_DISTANCE_FLOOR).sqrt()
