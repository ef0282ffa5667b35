"""The CPU kernel: NumPy's vectorised sort, with numba scans around it.

A small batch's cost is the number of calls from Python, so each one does all that it can.
"""

import math

import numpy as np

from adaprl.kernels import CANCELLATION, scans, sorting
from adaprl.kernels.jit import jit


def loss_and_gradient(
    prediction: np.ndarray,
    target: np.ndarray,
    variance: np.ndarray | None,
    mask: np.ndarray | None,
    groups: np.ndarray | None,
    squared: bool,
    threshold: float,
    alpha: float,
    l2: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's ``alpha`` × pairwise loss + ``l2`` × MSE, and its gradient.

    Arrays are contiguous. ``prediction`` and ``variance`` are (members, rows, targets), where a
    shared variance has one member; ``target`` and ``mask`` are (rows, targets).
    """
    members, rows, targets = prediction.shape
    # Large arrays come from NumPy, which asks for huge pages; numba does not.
    values = np.empty((1 + members, targets, rows))  # the labels, then each member's residuals
    confidence = np.empty((1 if variance is None else len(variance), targets, rows))
    finite = np.empty(members, np.bool_)
    _lay_out(prediction, target, variance, mask, values, confidence, finite)
    order = sorting.order(values[:1] if squared else values)
    if mask is None and groups is None:
        bounds = np.arange(0, rows * targets + 1, rows)
    else:
        segment, bounds = sorting.segments((targets, rows), mask, groups)
        order = sorting.split(order, segment, bounds)
    loss, gradient = np.empty(members, prediction.dtype), np.empty_like(prediction)
    options = squared, threshold, target.itemsize == 4, alpha, l2
    _finish(values, confidence, finite, mask, order, bounds, *options, loss, gradient)
    return loss, gradient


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
    """Fill the last three arrays, with 0 where a value is masked or not finite."""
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
    """Write one column less ``offset`` in float64. Return whether all that count are finite."""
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
    mask: np.ndarray | None,
    order: np.ndarray,
    bounds: np.ndarray,
    squared: bool,
    threshold: float,
    single: bool,
    alpha: float,
    l2: float,
    loss: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Scan the sorted values, and fill ``loss`` and ``gradient``."""
    members, rows, targets = gradient.shape
    flat, weights = values.reshape(1 + members, -1), confidence.reshape(len(confidence), -1)
    threshold = np.float64(np.float32(threshold)) if single else threshold
    pull, totals, magnitudes, pairs = scans.pulls(
        flat[0], flat[1:], weights, order, bounds, squared, threshold, single
    )
    pairs, share = max(pairs, 1), l2 / (rows * targets)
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
                counts = mask is None or mask[row, column]
                out[row, column] = slope + 2 * share * residuals[row] if counts else 0.0
        loss[member] = alpha * pairwise + squares
