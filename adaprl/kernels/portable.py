"""The same algorithm in pure torch, for any device, with no host synchronisation.

Shapes never depend on values: a masked value stays in place, with a count and confidence of 0.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from adaprl.kernels import CANCELLATION


def label_dtype(target: Tensor) -> torch.dtype:
    """The precision in which labels are compared with the threshold."""
    if not target.is_floating_point():
        return _widest(target)
    return torch.promote_types(target.dtype, torch.float32)


def loss_dtype(prediction: Tensor, target: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (prediction.dtype, target.dtype) else torch.float32


def _widest(tensor: Tensor) -> torch.dtype:
    return torch.float32 if tensor.device.type == "mps" else torch.float64  # MPS has no float64


class _Values(NamedTuple):
    """One row per target."""

    label: Tensor
    residual: Tensor
    confidence: Tensor
    counted: Tensor


def over_all_pairs(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    mask: Tensor | None,
    groups: Tensor | None,
    squared: bool,
    threshold: float,
) -> tuple[Tensor, Tensor]:
    values, finite = _by_target(prediction, target, variance, mask)
    order = values.label.argsort(dim=1)
    if groups is None:
        start = torch.zeros_like(order)
        end = start + order.shape[1]
    else:
        segment, within = groups[order].sort(dim=1, stable=True)
        order = order.gather(1, within)
        start, end = _run_bounds(segment)
    label, residual, confidence, count = (part.gather(1, order) for part in values)
    lower = _bisect(label, start, end, threshold, rising=False)
    upper = _bisect(label, start, end, threshold, rising=True)

    def over_partners(terms: Tensor) -> Tensor:
        running = _running_sum(terms)
        return _between(running, start, lower) + _between(running, upper, end)

    members = _between(_running_sum(count), start, end).clamp(min=1)
    centred = (residual - _between(_running_sum(residual), start, end) / members) * count
    partners = over_partners(count) * count
    if squared:
        pull = confidence * (partners * centred - over_partners(centred))
        pull = pull + centred * over_partners(confidence) - over_partners(confidence * centred)
    else:
        ranked = _Ranked(residual, confidence, count)
        close = ranked.within(lower) if threshold == 0 else ranked.between(lower, upper)
        pull = ranked.within(start) - close
    pull = pull.where(partners > 0, 0.0)
    total = (pull * centred).sum()
    if squared:
        total = total.where(total > CANCELLATION * (partners * centred.square()).sum(), 0.0)
    pull = torch.empty_like(pull).scatter(1, order, pull)
    dtype = loss_dtype(prediction, target)
    return _finish(total, partners.sum() / 2, pull, squared, finite, mask, dtype)


def over_listed_pairs(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    mask: Tensor | None,
    pairs: Tensor,
    squared: bool,
    threshold: float,
) -> tuple[Tensor, Tensor]:
    values, finite = _by_target(prediction, target, variance, mask)
    i, j = pairs.to(prediction.device, torch.int64).unbind(1)
    first = _Values(*(part.index_select(1, i) for part in values))
    second = _Values(*(part.index_select(1, j) for part in values))
    valid = ((first.label - second.label).abs() > threshold) * first.counted * second.counted
    error = first.residual - second.residual
    force = valid * (first.confidence + second.confidence) * (error if squared else error.sign())
    pull = torch.zeros_like(values.residual).index_add(1, i, force).index_add(1, j, -force)
    dtype = loss_dtype(prediction, target)
    return _finish((force * error).sum(), valid.sum(), pull, squared, finite, mask, dtype)


def _by_target(
    prediction: Tensor, target: Tensor, variance: Tensor | None, mask: Tensor | None
) -> tuple[_Values, Tensor]:
    """Finite values, and whether all that count were finite to begin with."""
    wide = _widest(prediction)
    kept = (torch.ones_like(prediction, dtype=torch.bool) if mask is None else mask).T.contiguous()
    label = target.T.to(label_dtype(target)).contiguous()
    residual = prediction.T.to(wide).contiguous() - label.to(wide)
    spread = torch.ones_like(residual) if variance is None else variance.T.to(wide).contiguous()
    usable = kept & residual.isfinite() & spread.isfinite()
    high = spread.where(usable, -torch.inf).amax(1, keepdim=True)
    low = spread.where(usable, torch.inf).amin(1, keepdim=True)
    confidence = ((high - spread) / (high - low)).where(high > low, 0.5)
    parts = (part.where(usable, 0.0) for part in (label, residual, confidence))
    return _Values(*parts, usable.to(wide)), (usable == kept).all()  # type: ignore[call-arg]


def _finish(
    total: Tensor,
    pairs: Tensor,
    pull: Tensor,
    squared: bool,
    finite: Tensor,
    mask: Tensor | None,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    pairs = pairs.clamp(min=1)
    loss = total.clamp(min=0) / pairs
    if squared:
        loss = loss.sqrt()
    scale = (1 / (pairs * loss)).where(loss > 0, 0.0) if squared else 1 / pairs
    gradient = (pull * scale.where(finite, torch.nan)).T.to(dtype)
    if mask is not None:
        gradient = gradient.where(mask, 0.0)
    return loss.where(finite, torch.nan).to(dtype), gradient.contiguous()


def _running_sum(terms: Tensor) -> Tensor:
    return pad(terms.cumsum(1), (1, 0))


def _between(running: Tensor, start: Tensor, end: Tensor) -> Tensor:
    return running.gather(1, end) - running.gather(1, start)


def _run_bounds(rising: Tensor) -> tuple[Tensor, Tensor]:
    return torch.searchsorted(rising, rising), torch.searchsorted(rising, rising, right=True)


def _bisect(label: Tensor, low: Tensor, high: Tensor, threshold: float, rising: bool) -> Tensor:
    """Where each value's partners above it begin (``rising``), or those below it end."""
    n = label.shape[1]
    if threshold == 0:
        changes = (label[:, 1:] != label[:, :-1]) | (low[:, 1:] != low[:, :-1])
        run = _running_sum(changes.long())
        return torch.searchsorted(run, run, right=rising)
    # Searching for label ± threshold would round differently from the comparison itself.
    for _ in range(n.bit_length()):
        middle = (low + high) // 2
        other = label.gather(1, middle.clamp(max=n - 1))
        before = other - label <= threshold if rising else label - other > threshold
        before = before & (low < high)
        low, high = torch.where(before, middle + 1, low), torch.where(before, high, middle)
    return low


class _Ranked:
    """Sums of (c_i + c_j)·sign(r_i − r_j) over blocks of positions j, for every i at once."""

    def __init__(self, residual: Tensor, confidence: Tensor, count: Tensor) -> None:
        self.n = residual.shape[1]
        self.rank = torch.searchsorted(residual.sort(dim=1).values, residual)
        self.confidence, self.count = confidence, count

    def within(self, block: Tensor) -> Tensor:
        """Over the positions in i's own block."""
        return self._against(block, [block])[0]

    def between(self, lower: Tensor, upper: Tensor) -> Tensor:
        """Over [lower, upper). Each bound's set bits cut its prefix into aligned blocks."""
        position = torch.arange(self.n, device=lower.device)
        total = torch.zeros_like(self.confidence)
        for level in range(self.n.bit_length()):
            low, high = lower >> level, upper >> level
            to_low, to_high = self._against(position >> level, [low - 1, high - 1])
            total = total + to_high * (high & 1) - to_low * (low & 1)
        return total

    def _against(self, block: Tensor, queries: list[Tensor]) -> list[Tensor]:
        keys, order = (block * self.n + self.rank).sort(dim=1)
        counts = _running_sum(self.count.gather(1, order))
        weights = _running_sum(self.confidence.gather(1, order))
        results = []
        for query in queries:
            first = query * self.n
            start, below, above, end = (
                torch.searchsorted(keys, first + offset)
                for offset in (0, self.rank, self.rank + 1, self.n)
            )
            count, weight = (
                _between(running, start, below) - _between(running, above, end)
                for running in (counts, weights)
            )
            results.append(self.confidence * count + weight)
        return results
