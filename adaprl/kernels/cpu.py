"""The CPU kernel: NumPy's vectorised sort, with numba scans around it.

A small batch's cost is the number of calls from Python, so each one does all that it can.
"""

import math

import numpy as np

from adaprl.kernels import CANCELLATION, scans, sorting
from adaprl.kernels.jit import jit

_LABEL, _RESIDUAL, _CONFIDENCE = range(3)


def loss_and_gradient(
    prediction: np.ndarray,
    target: np.ndarray,
    variance: np.ndarray | None,
    mask: np.ndarray | None,
    groups: np.ndarray | None,
    squared: bool,
    threshold: float,
    out: np.ndarray,
    alpha: float = 1.0,
    l2: float = 0.0,
) -> float:
    """``alpha`` times the pairwise loss plus ``l2`` times the MSE; its gradient goes to ``out``.

    Arrays are contiguous, and shaped (rows, targets).
    """
    rows, targets = prediction.shape
    values = np.empty((3, targets, rows))
    if not _lay_out(prediction, target, variance, mask, values):
        out[...] = np.nan if mask is None else np.where(mask, np.nan, 0.0)
        return math.nan
    order = sorting.order(values[: 1 if squared else 2])
    if mask is None and groups is None:
        bounds = np.arange(0, rows * targets + 1, rows)
    else:
        segment, bounds = sorting.segments((targets, rows), mask, groups)
        order = sorting.split(order, segment, bounds)
    single = target.itemsize == 4
    loss, pull = _loss_and_pull(values, order, bounds, squared, threshold, single)
    return alpha * loss + _write_gradient(pull, values, alpha, l2, out)


@jit
def _lay_out(
    prediction: np.ndarray,
    target: np.ndarray,
    variance: np.ndarray | None,
    mask: np.ndarray | None,
    values: np.ndarray,
) -> bool:
    """One row of float64 per target, with 0 where masked. False if a value is not finite."""
    finite = True
    for column in range(prediction.shape[1]):
        labels, residuals = values[_LABEL, column], values[_RESIDUAL, column]
        confidence, low, high = values[_CONFIDENCE, column], np.inf, -np.inf
        for row in range(len(labels)):
            label = residual = spread = 0.0
            if mask is None or mask[row, column]:
                label = np.float64(target[row, column])
                residual = np.float64(prediction[row, column]) - label
                if variance is not None:
                    spread = np.float64(variance[row, column])
                finite &= math.isfinite(residual) & math.isfinite(spread)
                low, high = min(low, spread), max(high, spread)
            labels[row], residuals[row], confidence[row] = label, residual, spread
        for row in range(len(labels)):  # each value's half of equation 12
            confidence[row] = (high - confidence[row]) / (high - low) if high > low else 0.5
    return finite


@jit
def _loss_and_pull(
    values: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    squared: bool,
    threshold: float,
    single: bool,
) -> tuple[float, np.ndarray]:
    """With the pull scaled to be the gradient."""
    flat = values.reshape(3, -1)
    labels, residuals, confidence = flat[_LABEL], flat[_RESIDUAL], flat[_CONFIDENCE]
    pull = np.zeros(len(labels))
    threshold = np.float64(np.float32(threshold)) if single else threshold
    if squared:
        total, pairs, magnitude = scans.squared_pull(
            labels, residuals, confidence, order[0], bounds, threshold, single, pull
        )
        vanishes = pairs == 0 or total <= CANCELLATION * magnitude
        loss = 0.0 if vanishes else math.sqrt(total / pairs)
        scale = 0.0 if vanishes else 1 / (pairs * loss)
    else:
        total, pairs = scans.absolute_pull(
            labels, residuals, confidence, order[0], bounds, order[1], threshold, single, pull
        )
        loss, scale = max(total, 0.0) / max(pairs, 1), 1 / max(pairs, 1)
    for index in range(len(pull)):
        pull[index] = pull[index] * scale if scale else 0.0
    return loss, pull


@jit
def _write_gradient(
    pull: np.ndarray, values: np.ndarray, alpha: float, l2: float, out: np.ndarray
) -> float:
    """Returns the MSE's part of the loss."""
    rows, targets = out.shape
    squares, share = 0.0, l2 / out.size
    for column in range(targets):
        own, residuals = pull[column * rows :], values[_RESIDUAL, column]
        for row in range(rows):
            squares += share * residuals[row] * residuals[row]
            out[row, column] = alpha * own[row] + 2 * share * residuals[row]
    return squares
