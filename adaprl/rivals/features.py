"""Regularisers on a network's features (B, d), given labels (B,). Add one with a weight."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from adaprl.checks import check_features, check_positive
from adaprl.kernels.portable import label_dtype
from adaprl.pointwise import widen

_SQUARED_DISTANCE_FLOOR = 1e-12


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
    chosen = _one_per_label(target, generator)
    unit, labels = normalize(widen(features[chosen]), dim=1), target[chosen].to(label_dtype(target))
    if len(chosen) < 3:
        return unit.sum() * 0
    with torch.autocast(unit.device.type, enabled=False):
        similarity = unit @ unit.T
    wanted = _ranks(-(labels[:, None] - labels[None, :]).abs()).to(unit.dtype)
    return (_BlackboxRanks.apply(similarity, interpolation) - wanted).square().mean(dim=1).sum()


def _one_per_label(target: Tensor, generator: torch.Generator | None) -> Tensor:
    source = "cpu" if generator is None else generator.device
    shuffled = torch.randperm(len(target), generator=generator, device=source).to(target.device)
    labels, order = target[shuffled].sort(stable=True)
    first = torch.ones_like(labels, dtype=torch.bool)
    first[1:] = labels[1:] != labels[:-1]
    return shuffled[order[first]].sort().values


def _ranks(rows: Tensor) -> Tensor:
    """Per row, 1/m for the largest entry up to 1 for the smallest; in a tie the later is first."""
    size = rows.shape[1]
    steps = torch.arange(size, 0, -1, dtype=rows.dtype, device=rows.device) / size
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
    def forward(ctx: Any, rows: Tensor, interpolation: float) -> Tensor:
        ranks = _ranks(rows)
        ctx.save_for_backward(rows, ranks)
        ctx.interpolation = interpolation
        return ranks

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        rows, ranks = ctx.saved_tensors
        moved = _ranks(rows + ctx.interpolation * upstream)
        return (moved - ranks) / (ctx.interpolation + 1e-8), None


def ordinal_entropy_loss(features: Tensor, target: Tensor) -> Tensor:
    """Ordinal Entropy (Zhang et al., arXiv 2301.08915), in its age-estimation form.

    Samples with the same label are drawn to their centre, and centres are pushed apart by the
    distance of their labels. A term with nothing to average is 0, where the authors' code gives
    NaN (all labels distinct) or an error (all labels equal).
    """
    check_features(features, target)
    features = widen(features)
    labels, group, sizes = torch.unique(target, return_inverse=True, return_counts=True)
    sums = features.new_zeros(len(labels), features.shape[1]).index_add(0, group, features)
    centres = normalize(sums / sizes[:, None], dim=1)

    squared = (normalize(features, dim=1) - centres.index_select(0, group)).square().sum(dim=1)
    apart = squared[squared > _SQUARED_DISTANCE_FLOOR].sqrt()
    tightness = apart.sum() / max(1, len(apart))
    return tightness - _diversity(centres, labels.to(features.dtype))


def _diversity(centres: Tensor, labels: Tensor) -> Tensor:
    count = len(labels)
    if count < 2:
        return centres.sum() * 0
    # Labels are sorted, so the clamp leaves each pair once.
    gaps = labels[None, :] - labels[:, None]
    weight = (gaps - labels.diff().min()).clamp_(min=0).div_(labels[-1] - labels[0])
    lengths = centres.square().sum(dim=1)
    with torch.autocast(centres.device.type, enabled=False):
        squared = torch.addmm(lengths[:, None] + lengths[None, :], centres, centres.T, alpha=-2)
    distance = squared.clamp(min=_SQUARED_DISTANCE_FLOOR).sqrt()
    return (weight * distance).sum() / (count * (count - 1) / 2)
