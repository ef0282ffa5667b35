"""Regularisers on a network's features (B, d), given labels (B,). Add one with a weight.

With ``stacked``, the features are (K, B, d) for K networks, and the result is (K,).
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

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
    stacked: bool = False,
) -> Tensor:
    """RankSim (Gong, Mori and Tung, arXiv 2205.15236): features should rank as labels do.

    One random sample stands for each distinct label, and fewer than three give 0. Ranks have no
    gradient, so the backward pass re-ranks after a step of ``interpolation`` (λ) times the
    incoming gradient. That is not linear in the weight, and a tiny weight gives exactly 0.
    """
    check_features(features[0] if stacked else features, target)
    check_positive("interpolation", interpolation)
    source = "cpu" if generator is None else generator.device
    shuffled = torch.randperm(len(target), generator=generator, device=source)
    shuffled = shuffled.to(target.device, non_blocking=shuffled.is_cpu)
    _, order, first = _sort_labels(target[shuffled])
    count, repeated = first.sum(), torch.empty_like(first).scatter_(0, shuffled[order], ~first)
    chosen = repeated.byte().argsort(stable=True)[: padded_size(count, len(target))]
    padding = repeated[chosen]

    unit = normalize(widen(features.index_select(-2, chosen)), dim=-1)
    labels = target[chosen].to(label_dtype(target))
    closeness = (labels[:, None] - labels[None, :]).abs_().neg_()
    with _without_autocast(unit):
        similarity = unit @ unit.mT
    # Padded columns rank last in both matrices, so their ranks agree.
    if not padding.is_cpu or padding.any():
        closeness, similarity = (
            x.masked_fill(padding, -torch.inf) for x in (closeness, similarity)
        )
    wanted = _ranks(closeness, count).to(unit.dtype)
    errors = _RankErrors.apply(similarity, wanted, count, interpolation)
    return errors.masked_fill(padding | (count < 3), 0).sum(dim=-1)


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
    steps = torch.arange(rows.shape[-1], 0, -1, dtype=rows.dtype, device=rows.device) / count
    if rows.is_cpu and rows.dtype == torch.float32:
        from adaprl.kernels.sorting import by_rank  # numba is slow to import

        return torch.from_numpy(by_rank(rows.detach().contiguous().numpy(), steps.numpy()))
    order = rows.argsort(dim=-1, stable=True)
    return torch.empty_like(rows).scatter_(-1, order, steps.expand_as(rows))


class _RankErrors(torch.autograd.Function):
    """Each row's mean squared error of ranks, with the blackbox gradient of ranking."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, wanted: Tensor, count: Tensor, step: float) -> Tensor:
        ranks = _ranks(rows, count)
        errors, ctx.step = ranks - wanted, step
        ctx.save_for_backward(rows, ranks, errors, count)
        return torch.linalg.vector_norm(errors, dim=-1).square() / count

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        rows, ranks, errors, count = ctx.saved_tensors
        moved = _ranks(rows.addcmul(errors, (2 * ctx.step * upstream / count)[..., None]), count)
        return moved.sub_(ranks).div_(ctx.step + 1e-8), None, None, None


def ordinal_entropy_loss(features: Tensor, target: Tensor, *, stacked: bool = False) -> Tensor:
    """Ordinal Entropy (Zhang et al., arXiv 2301.08915), in its age-estimation form.

    Samples with the same label are drawn to their centre, and centres are pushed apart by the
    distance of their labels. A term with nothing to average is 0, where the authors' code gives
    NaN (all labels distinct) or an error (all labels equal).
    """
    check_features(features[0] if stacked else features, target)
    features = widen(features)
    ordered, order, first = _sort_labels(target)
    numbers, count = first.cumsum(0) - 1, first.sum()
    group = torch.empty_like(numbers).scatter_(0, order, numbers)
    size = padded_size(count, len(target))
    sums = features.new_zeros(*features.shape[:-2], size, features.shape[-1])
    centres = normalize(sums.index_add(-2, group, features), dim=-1)

    squared = (normalize(features, dim=-1) - centres.index_select(-2, group)).square().sum(dim=-1)
    apart = squared > _SQUARED_DISTANCE_FLOOR
    distances = squared.clamp(min=_SQUARED_DISTANCE_FLOOR).sqrt()
    tightness = (distances * apart).sum(dim=-1) / apart.sum(dim=-1).clamp(min=1)

    ordered = ordered.to(features.dtype)
    labels = ordered.new_full((size,), torch.nan).scatter_(0, numbers, ordered)
    steps = ordered.diff(prepend=ordered[:1])
    gaps = (labels[None, :] - labels[:, None]).abs_().sub_(steps.where(steps > 0, torch.inf).min())
    weight = gaps.clamp_(min=0).div_(ordered[-1] - ordered[0]).nan_to_num_(0)  # padding is NaN
    return tightness - _weighted_distances(centres, weight) / (count * (count - 1) // 2).clamp(
        min=1
    )


def _weighted_distances(points: Tensor, weight: Tensor) -> Tensor:
    """Return the sum over pairs of weight × distance, for a symmetric matrix of weights.

    The sum is homogeneous of degree 1, so it equals the points times their gradient. Computing
    that gradient directly keeps the square matrices out of the backward pass.
    """
    with torch.no_grad(), _without_autocast(points):
        lengths = points.square().sum(dim=-1, keepdim=True)
        squared = ((-2 * points) @ points.mT).add_(lengths).add_(lengths.mT)
        pull = torch.threshold_(squared, _SQUARED_DISTANCE_FLOOR, torch.inf).rsqrt_().mul_(weight)
        gradient = pull.sum(dim=-1, keepdim=True) * points - pull @ points
    return (points * gradient).sum(dim=(-2, -1))
