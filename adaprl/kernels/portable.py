"""The loss in pure torch, for any device, and the conventions that all kernels share.

Shapes never depend on values, so nothing waits for the device: a masked value stays in place, with
a count and confidence of 0.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

# A sum of squares this far below its own terms is rounding error, and its root would amplify it.
CANCELLATION = 1e-12


class Inputs(NamedTuple):
    """A batch, which kernels read as (rows, targets). A stack of networks adds an axis in front."""

    prediction: Tensor
    target: Tensor  # never stacked, and nor are the last three
    variance: Tensor | None = None  # shaped like either
    mask: Tensor | None = None
    groups: Tensor | None = None  # one integer per row
    pairs: Tensor | None = None


class Options(NamedTuple):
    """What a kernel computes: ``alpha`` times the pairwise loss, plus the MSE if ``with_l2``."""

    targets: int
    squared: bool  # the RMSE type
    threshold: float
    backend: str = "auto"
    alpha: float = 1.0
    with_l2: bool = False  # never together with a mask


def label_dtype(target: Tensor) -> torch.dtype:
    """Return the precision in which labels are compared with the threshold."""
    if not target.is_floating_point():
        return _widest(target)
    return torch.float64 if target.dtype is torch.float64 else torch.float32


def loss_dtype(prediction: Tensor, target: Tensor) -> torch.dtype:
    is_double = prediction.dtype is torch.float64 or target.dtype is torch.float64
    return torch.float64 if is_double else torch.float32


def stack_shape(prediction: Tensor, target: Tensor) -> tuple[int, ...]:
    """Return the shape of the loss: (members,) for a stack of predictions, and () otherwise."""
    return (prediction.shape[0],) if prediction.dim() > target.dim() else ()


def _widest(tensor: Tensor) -> torch.dtype:
    return torch.float32 if tensor.device.type == "mps" else torch.float64  # MPS has no float64


class _Values(NamedTuple):
    """Each is (members, targets, rows); what all members share has one member."""

    label: Tensor
    residual: Tensor
    confidence: Tensor
    counted: Tensor


def over_all_pairs(inputs: Inputs, options: Options) -> tuple[Tensor, Tensor]:
    """Return the loss over all valid pairs, and its gradient."""
    groups, squared, threshold = inputs.groups, options.squared, options.threshold
    values, finite = _by_target(inputs, options.targets)
    order = values.label.argsort(dim=2)
    if groups is None:
        start = torch.zeros_like(order)
        end = start + order.shape[2]
    else:
        segment, within = groups[order].sort(dim=2, stable=True)
        order = order.gather(2, within)
        start, end = _run_bounds(segment)
    label, residual, confidence, count = (_take(part, order) for part in values)
    lower = _bisect(label, start, end, threshold, rising=False)
    upper = _bisect(label, start, end, threshold, rising=True)

    def over_partners(terms: Tensor) -> Tensor:
        running = _running_sum(terms)
        return _between(running, start, lower) + _between(running, upper, end)

    size = _between(_running_sum(count), start, end).clamp(min=1)
    centred = (residual - _between(_running_sum(residual), start, end) / size) * count
    partners = over_partners(count) * count
    if squared:
        pull = confidence * (partners * centred - over_partners(centred))
        pull = pull + centred * over_partners(confidence) - over_partners(confidence * centred)
    else:
        ranked = _Ranked(residual, confidence, count)
        close = ranked.within(lower) if threshold == 0 else ranked.between(lower, upper)
        pull = ranked.within(start) - close
    pull = pull.where(partners > 0, 0.0)
    total = (pull * centred).sum((1, 2))
    if squared:
        total = total.where(total > CANCELLATION * (partners * centred.square()).sum((1, 2)), 0.0)
    pull = torch.empty_like(pull).scatter(2, order.expand_as(pull), pull)
    return _finish(total, partners.sum() / 2, pull, finite, inputs, options)


def over_listed_pairs(inputs: Inputs, pairs: Tensor, options: Options) -> tuple[Tensor, Tensor]:
    """Return the loss over the listed pairs of rows, and its gradient."""
    values, finite = _by_target(inputs, options.targets)
    i, j = pairs.to(values.label.device, torch.int64).unbind(1)
    first = _Values(*(part.index_select(2, i) for part in values))
    second = _Values(*(part.index_select(2, j) for part in values))
    valid = (
        ((first.label - second.label).abs() > options.threshold) * first.counted * second.counted
    )
    error = first.residual - second.residual
    slope = error if options.squared else error.sign()
    force = valid * (first.confidence + second.confidence) * slope
    pull = torch.zeros_like(values.residual).index_add(2, i, force).index_add(2, j, -force)
    total = (force * error).sum((1, 2))
    return _finish(total, valid.sum(), pull, finite, inputs, options)


def _by_target(inputs: Inputs, targets: int) -> tuple[_Values, Tensor]:
    """Return finite values, and for each member whether all that count were finite before."""
    prediction, target, variance, mask, _, _ = inputs
    wide, rows = _widest(prediction), target.numel() // targets

    def transposed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
        return tensor.reshape(-1, rows, targets).mT.to(dtype).contiguous()

    label = transposed(target, label_dtype(target))
    kept = (
        torch.ones_like(label, dtype=torch.bool) if mask is None else transposed(mask, mask.dtype)
    )
    residual = transposed(prediction, wide) - label.to(wide)
    spread = torch.ones_like(label, dtype=wide) if variance is None else transposed(variance, wide)
    finite = ((residual.isfinite() & spread.isfinite()) | ~kept).flatten(1).all(1)
    high = spread.where(kept, -torch.inf).amax(2, keepdim=True)
    low = spread.where(kept, torch.inf).amin(2, keepdim=True)
    confidence = ((high - spread) / (high - low)).where(high > low, 0.5)
    parts = (part.where(kept & part.isfinite(), 0.0) for part in (label, residual, confidence))
    return _Values(*parts, kept.to(wide)), finite  # type: ignore[call-arg]


def _finish(
    total: Tensor, pairs: Tensor, pull: Tensor, finite: Tensor, inputs: Inputs, options: Options
) -> tuple[Tensor, Tensor]:
    """Turn the sums and the pulls into the loss and the gradient."""
    prediction, target, _, mask, _, _ = inputs
    pairs = pairs.clamp(min=1)
    loss, scale = total.clamp(min=0) / pairs, options.alpha / pairs
    if options.squared:
        loss = loss.sqrt()
        scale = (scale / loss).where(loss > 0, 0.0)
    loss = options.alpha * loss.where(finite, torch.nan)
    gradient = (pull * scale.where(finite, torch.nan)[:, None, None]).mT.reshape(prediction.shape)
    if options.with_l2:
        residual = prediction.to(pull.dtype) - target.to(pull.dtype)
        loss = loss + residual.square().reshape(loss.shape[0], -1).mean(1)
        gradient = gradient + 2 * residual / target.numel()
    if mask is not None:
        gradient = gradient.where(mask, 0.0)
    dtype = loss_dtype(prediction, target)
    # A copy, since autograd would refuse `loss += ...` on a view.
    loss = loss.reshape(stack_shape(prediction, target)).to(dtype, copy=True)
    return loss, gradient.to(dtype).contiguous()


def _take(values: Tensor, index: Tensor) -> Tensor:
    """Gather along the rows; either argument may be shared by all members."""
    if values.shape[0] == 1:
        return values.expand(index.shape[0], -1, -1).gather(2, index)
    return values.gather(2, index.expand(values.shape[0], -1, -1))


def _running_sum(terms: Tensor) -> Tensor:
    return pad(terms.cumsum(2), (1, 0))


def _between(running: Tensor, start: Tensor, end: Tensor) -> Tensor:
    return _take(running, end) - _take(running, start)


def _run_bounds(rising: Tensor) -> tuple[Tensor, Tensor]:
    return torch.searchsorted(rising, rising), torch.searchsorted(rising, rising, right=True)


def _bisect(label: Tensor, low: Tensor, high: Tensor, threshold: float, rising: bool) -> Tensor:
    """Return where each value's partners above it begin (``rising``), or those below it end."""
    n = label.shape[2]
    if threshold == 0:
        changes = (label[..., 1:] != label[..., :-1]) | (low[..., 1:] != low[..., :-1])
        run = _running_sum(changes.long())
        return torch.searchsorted(run, run, right=rising)
    # Searching for label ± threshold would round differently from the comparison itself.
    for _ in range(n.bit_length()):
        middle = (low + high) // 2
        other = label.gather(2, middle.clamp(max=n - 1))
        before = other - label <= threshold if rising else label - other > threshold
        before = before & (low < high)
        low, high = torch.where(before, middle + 1, low), torch.where(before, high, middle)
    return low


class _Ranked:
    """Sums of (c_i + c_j)·sign(r_i − r_j) over blocks of positions j, for every i at once."""

    def __init__(self, residual: Tensor, confidence: Tensor, count: Tensor) -> None:
        self.n = residual.shape[2]
        self.rank = torch.searchsorted(residual.sort(dim=2).values, residual)
        self.confidence, self.count = confidence, count

    def within(self, block: Tensor) -> Tensor:
        """Sum over the positions in i's own block."""
        return self._against(block, [block])[0]

    def between(self, lower: Tensor, upper: Tensor) -> Tensor:
        """Sum over [lower, upper). Each bound's set bits cut its prefix into aligned blocks."""
        position = torch.arange(self.n, device=lower.device)
        total = torch.zeros_like(self.confidence)
        for level in range(self.n.bit_length()):
            low, high = lower >> level, upper >> level
            to_low, to_high = self._against(position >> level, [low - 1, high - 1])
            total = total + to_high * (high & 1) - to_low * (low & 1)
        return total

    def _against(self, block: Tensor, queries: list[Tensor]) -> list[Tensor]:
        keys, order = (block * self.n + self.rank).sort(dim=2)
        counts = _running_sum(_take(self.count, order))
        weights = _running_sum(_take(self.confidence, order))
        results = []
        for query in queries:
            first = query.expand_as(keys) * self.n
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
