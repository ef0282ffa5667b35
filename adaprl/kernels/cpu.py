"""The CPU kernel: NumPy's vectorised sort, with numba scans around it.

A small batch's cost is the number of calls from Python, so each one does all that it can. The
scans read flat, finite arrays, cut by ``bounds`` into segments whose values may pair up. In label
order, a value's partners are a prefix [0, lower) and a suffix [upper, n) of its segment. Indices
are unsigned, which spares numba's check for negative ones.
"""

import math
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from adaprl.jit import jit
from adaprl.kernels import sorting
from adaprl.kernels.portable import (
    CANCELLATION,
    Inputs,
    Options,
    label_dtype,
    loss_dtype,
    stack_shape,
)

_BITS = 3
_FAN = 1 << _BITS  # children per node of the tree in `_scan_with_tree`
# What a value under child a adds to sibling b: +1 if b ranks higher, and −1 if lower.
_SIGNS = np.sign(np.arange(_FAN) - np.arange(_FAN)[:, None]).astype(np.float64)


def over_all_pairs(inputs: Inputs, options: Options) -> tuple[Tensor, Tensor]:
    """Return the loss over all valid pairs, and its gradient."""
    prediction, target, variance, mask, groups, _ = inputs
    targets, squared = options.targets, options.squared
    rows = target.numel() // targets
    stack = -1, rows, targets
    predicted = _array(prediction, loss_dtype(prediction, target), stack)
    labels = _array(target, label_dtype(target), (rows, targets))
    spread = None if variance is None else _array(variance, label_dtype(variance), stack)
    kept = None if mask is None else _array(mask, torch.bool, (rows, targets))

    # Large arrays come from NumPy, which asks for huge pages; numba does not.
    values = np.empty((1 + len(predicted), targets, rows))  # labels, then each member's residuals
    confidence = np.empty((1 if spread is None else len(spread), targets, rows))
    finite = np.empty(len(predicted), np.bool_)
    _lay_out(predicted, labels, spread, kept, values, confidence, finite)
    order = sorting.order(values[:1] if squared else values)
    if kept is None and groups is None:
        bounds = np.arange(0, rows * targets + 1, rows)
    else:
        ids = None if groups is None else groups.numpy()
        segment, bounds = sorting.segments((targets, rows), kept, ids)
        order = sorting.split(order, segment, bounds)

    loss = np.empty(stack_shape(prediction, target), predicted.dtype)
    gradient = np.empty(prediction.shape, predicted.dtype)
    settings = squared, options.threshold, labels.itemsize == 4, options.alpha, options.with_l2
    outputs = loss.reshape(-1), gradient.reshape(stack)
    _finish(values, confidence, finite, order, bounds, *settings, *outputs)
    if mask is not None and not finite.all():
        gradient[..., ~mask.numpy()] = 0
    return torch.from_numpy(loss), torch.from_numpy(gradient)


def _array(tensor: Tensor, dtype: torch.dtype, shape: tuple[int, ...]) -> np.ndarray:
    tensor = tensor if tensor.dtype is dtype else tensor.to(dtype)
    return tensor.contiguous().numpy().reshape(shape)


@jit
def _lay_out(
    prediction: np.ndarray,
    target: np.ndarray,
    variance: np.ndarray | None,
    mask: np.ndarray | None,
    values: np.ndarray,
    confidence: np.ndarray,
    finite: np.ndarray,
) -> None:
    """Fill ``values`` and ``confidence``, and mark in ``finite`` which members are."""
    members, rows, targets = prediction.shape
    finite[:] = True
    for column in range(targets):
        labels = values[0, column]
        if not _copy_column(target, column, mask, None, labels):
            finite[:] = False
        for member in range(members):
            residuals = values[1 + member, column]
            finite[member] &= _copy_column(prediction[member], column, mask, labels, residuals)
        if variance is None:
            confidence[0, column] = 0.5
            continue
        for member in range(len(variance)):
            line, low, high = confidence[member, column], np.inf, -np.inf
            if not _copy_column(variance[member], column, mask, None, line):
                finite[member : members if len(variance) == 1 else member + 1] = False
            for row in range(rows):
                if mask is None or mask[row, column]:
                    low, high = min(low, line[row]), max(high, line[row])
            for row in range(rows):  # each value's half of equation 12
                line[row] = (high - line[row]) / (high - low) if high > low else 0.5


@jit
def _copy_column(
    source: np.ndarray,
    column: int,
    mask: np.ndarray | None,
    offset: np.ndarray | None,
    out: np.ndarray,
) -> bool:
    """Write a column minus ``offset`` to ``out``, with 0 where it is masked or not finite.

    Returns whether all unmasked values are finite.
    """
    all_finite = True
    for row in range(len(out)):
        value = 0.0
        if mask is None or mask[row, column]:
            value = np.float64(source[row, column])
            if offset is not None:
                value -= offset[row]
        is_finite = math.isfinite(value)
        all_finite &= is_finite
        out[row] = value if is_finite else 0.0
    return all_finite


@jit
def _finish(
    values: np.ndarray,
    confidence: np.ndarray,
    finite: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    squared: bool,
    threshold: float,
    single: bool,
    alpha: float,
    with_l2: bool,
    loss: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Scan the sorted values, and fill ``loss`` and ``gradient``."""
    members, rows, targets = gradient.shape
    flat, weights = values.reshape(1 + members, -1), confidence.reshape(len(confidence), -1)
    threshold = np.float64(np.float32(threshold)) if single else threshold
    pull, totals, magnitudes, pairs = _pulls(
        flat[0], flat[1:], weights, order, bounds, squared, threshold, single
    )
    pairs, share = max(pairs, 1), 1 / (rows * targets) if with_l2 else 0.0
    for member in range(members):
        pairwise, scale = max(totals[member], 0.0) / pairs, 1 / pairs
        if squared:
            vanishes = totals[member] <= CANCELLATION * magnitudes[member]
            pairwise = 0.0 if vanishes else math.sqrt(pairwise)
            scale = 0.0 if vanishes else scale / pairwise
        if not finite[member]:
            pairwise = scale = math.nan
        squares, out = 0.0, gradient[member]
        for column in range(targets):
            own, residuals = pull[member, column * rows :], values[1 + member, column]
            for row in range(rows):
                squares += share * residuals[row] * residuals[row]
                slope = alpha * scale * own[row] if scale else 0.0
                out[row, column] = slope + 2 * share * residuals[row]
        loss[member] = alpha * pairwise + squares


@jit
def _pulls(
    labels: np.ndarray,
    residuals: np.ndarray,
    confidence: np.ndarray,
    orders: np.ndarray,
    bounds: np.ndarray,
    squared: bool,
    threshold: float,
    single: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return the pulls, the sums over pairs, the size of their terms, and the number of pairs.

    ``orders`` sorts the labels and then, for the MAE type, each member's residuals.
    """
    longest = 0
    for segment in range(len(bounds) - 1):
        longest = max(longest, bounds[segment + 1] - bounds[segment])
    lower, upper = np.empty(longest, np.uint32), np.empty(longest, np.uint32)
    slot, sums = np.empty(len(labels), np.uint32), np.empty((longest + 1, 3))
    pull, pairs = np.zeros(residuals.shape), 0
    totals, magnitudes = np.zeros(len(residuals)), np.zeros(len(residuals))
    for segment in range(len(bounds) - 1):
        start, stop = bounds[segment], bounds[segment + 1]
        order = orders[0, start:stop]
        found = _find_partners(labels, order, threshold, single, lower, upper)
        if found == 0:
            continue
        pairs += found
        for member in range(len(residuals)):
            r, c, own = residuals[member], confidence[member % len(confidence)], pull[member]
            if squared:
                total, magnitude = _scan_squares(r, c, order, lower, upper, sums, own)
                magnitudes[member] += magnitude
            else:
                rising = orders[1 + member, start:stop]
                if threshold == 0:
                    _scan_past_ties(r, c, order, lower, rising, slot, sums, own)
                else:
                    _scan_with_tree(r, c, order, lower, upper, rising, slot, own)
                total, centre = 0.0, r[rising[len(rising) // 2]]
                for index in rising:
                    total += own[index] * (r[index] - centre)
            totals[member] += total
    return pull, totals, magnitudes, pairs


@jit
def _find_partners(
    labels: np.ndarray,
    order: np.ndarray,
    threshold: float,
    single: bool,
    lower: np.ndarray,
    upper: np.ndarray,
) -> int:
    """Fill ``lower`` and ``upper`` for one segment, and return its number of valid pairs."""
    pairs = end = 0
    for k in range(len(order)):
        label = labels[order[k]]
        while True:
            gap = label - labels[order[end]]
            # Rounding the float64 gap gives exactly what a float32 subtraction would.
            if not (np.float64(np.float32(gap)) if single else gap) > threshold:
                break
            upper[end] = k
            end += 1
        lower[k] = end
        pairs += end
    for k in range(end, len(order)):
        upper[k] = len(order)
    return pairs


@jit
def _scan_squares(
    residuals: np.ndarray,
    confidence: np.ndarray,
    order: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    sums: np.ndarray,
    pull: np.ndarray,
) -> tuple[float, float]:
    """Fill the RMSE type's pull. Return the sum over pairs, and the size of its terms."""
    n = len(order)
    centre = 0.0  # without it, a large common offset cancels the answer
    for index in order:
        centre += residuals[index]
    centre /= n
    r_sum = c_sum = cr_sum = total = magnitude = 0.0
    sums[0] = 0.0  # running Σr, Σc and Σc·r
    for k in range(n):
        r, c = residuals[order[k]] - centre, confidence[order[k]]
        r_sum, c_sum, cr_sum = r_sum + r, c_sum + c, cr_sum + c * r
        sums[k + 1, 0], sums[k + 1, 1], sums[k + 1, 2] = r_sum, c_sum, cr_sum
    for k in range(n):
        r, c = residuals[order[k]] - centre, confidence[order[k]]
        low, high = lower[k], upper[k]
        partners = low + n - high
        their_r = sums[low, 0] + (r_sum - sums[high, 0])
        their_c = sums[low, 1] + (c_sum - sums[high, 1])
        their_cr = sums[low, 2] + (cr_sum - sums[high, 2])
        value = c * (partners * r - their_r) + r * their_c - their_cr
        pull[order[k]] = value
        total += value * r
        magnitude += partners * r * r
    return total, magnitude


@jit
def _scan_past_ties(
    residuals: np.ndarray,
    confidence: np.ndarray,
    order: np.ndarray,
    lower: np.ndarray,
    rising: np.ndarray,
    label_class: np.ndarray,
    tied: np.ndarray,
    pull: np.ndarray,
) -> None:
    """Fill the MAE type's pull for θ = 0, where all but those tied in label are partners.

    One pass in residual order keeps (what lies below) − (what lies above) as a count and as Σc,
    overall and per label. It starts with everything above. A run of equal residuals leaves the
    upper side, is read, and joins the lower side, so that its values add nothing to each other.
    """
    n = len(order)
    count, weight = -float(n), 0.0
    for k in range(n):
        index, own = order[k], lower[k]
        tied[k, 0] = tied[k, 1] = 0.0
        label_class[index] = own
        tied[own, 0] -= 1
        tied[own, 1] -= confidence[index]
        weight -= confidence[index]

    start = 0
    while start < n:
        index, stop = rising[start], start + 1
        while stop < n and residuals[rising[stop]] == residuals[index]:
            stop += 1
        if stop == start + 1:  # the usual case, and twice as fast on its own
            c, own = confidence[index], label_class[index]
            pull[index] = c * (count - tied[own, 0]) + (weight - tied[own, 1])
            count, weight = count + 2, weight + 2 * c
            tied[own, 0] += 2
            tied[own, 1] += 2 * c
        else:
            for read in (True, False):
                for k in range(start, stop):
                    c, own = confidence[rising[k]], label_class[rising[k]]
                    count, weight = count + 1, weight + c
                    tied[own, 0] += 1
                    tied[own, 1] += c
                for k in range(start, stop if read else start):
                    c, own = confidence[rising[k]], label_class[rising[k]]
                    pull[rising[k]] = c * (count - tied[own, 0]) + (weight - tied[own, 1])
        start = stop


@intrinsic
def _add_row(_: Any, tree: Any, row: Any, signs: Any, child: Any, factor: Any) -> Any:
    """Do ``tree[row] += factor * signs[child]`` in SIMD, which numba does not do by itself."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), _FAN)

        def address(at: int) -> Any:
            data = context.make_array(signature.args[at])(context, builder, given[at]).data
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [given[at + 1]])

        factors = vector(None)
        for lane in range(_FAN):
            factors = builder.insert_element(factors, given[4], ir.IntType(32)(lane))
        target, added = address(0), builder.fmul(builder.load(address(2), align=8), factors)
        builder.store(builder.fadd(builder.load(target, align=8), added), target, align=8)

    return types.void(tree, types.int64, signs, types.int64, types.float64), generate


@jit
def _scan_with_tree(
    residuals: np.ndarray,
    confidence: np.ndarray,
    order: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    rising: np.ndarray,
    scratch: np.ndarray,
    pull: np.ndarray,
) -> None:
    """Fill the MAE type's pull for θ > 0, by inserting values in label order into a tree.

    With P(t) a value's signed weight against the first t values, its pull is
    P(lower) − P(upper) + P(n). The tree is over residual ranks, like a Fenwick tree but with
    eight children a node: loops of fixed length are vectorised, and never mispredicted.
    """
    n = len(order)
    highest = 0  # equal residuals share a rank, and so add nothing to each other
    scratch[rising[0]] = 0
    for k in range(1, n):
        highest += residuals[rising[k]] != residuals[rising[k - 1]]
        scratch[rising[k]] = highest
    rank, share, result = np.empty(n, np.int64), np.empty(n), np.zeros(n)
    for k in range(n):
        rank[k], share[k] = scratch[order[k]], confidence[order[k]]

    below = np.zeros((highest + 2, 2))  # the count and Σc under each rank, for P(n)
    running = 0.0
    for k in range(n):
        running += confidence[rising[k]]
        below[scratch[rising[k]] + 1, 0], below[scratch[rising[k]] + 1, 1] = k + 1, running

    starts, levels = np.zeros(24, np.int64), 0
    while highest:
        highest >>= _BITS
        starts[levels + 1] = starts[levels] + highest + 1
        levels += 1
    tree = np.zeros((starts[levels], 2, _FAN))  # per family of siblings: counts, then Σc

    def signed_weight(k: int) -> float:
        count = weight = 0.0
        node = rank[k]
        for level in range(levels):
            family, child = np.uint64(starts[level] + (node >> _BITS)), np.uint64(node & (_FAN - 1))
            count += tree[family, 0, child]
            weight += tree[family, 1, child]
            node >>= _BITS
        return share[k] * count + weight

    next_lower = next_upper = 0
    for inserted in range(n):
        while next_lower < n and lower[next_lower] == inserted:
            result[next_lower] += signed_weight(next_lower)
            next_lower += 1
        while upper[next_upper] == inserted:
            result[next_upper] -= signed_weight(next_upper)
            next_upper += 1
        node, c = rank[inserted], share[inserted]
        for level in range(levels):
            family, child = starts[level] + (node >> _BITS), node & (_FAN - 1)
            _add_row(tree, 2 * family, _SIGNS, child, 1.0)
            _add_row(tree, 2 * family + 1, _SIGNS, child, c)
            node >>= _BITS
    for k in range(next_upper):  # where upper is n, P(upper) and P(n) cancel
        under, through = below[rank[k]], below[rank[k] + 1]
        result[k] += share[k] * (under[0] + through[0] - n) + (under[1] + through[1] - below[-1, 1])
    for k in range(n):
        pull[order[k]] = result[k]
