"""The CPU kernel: NumPy's vectorised sort, with numba scans around it."""

import math

import numpy as np

from adaprl.kernels import CANCELLATION, scans, sorting


def loss_and_gradient(
    prediction: np.ndarray,
    target: np.ndarray,
    variance: np.ndarray | None,
    mask: np.ndarray | None,
    groups: np.ndarray | None,
    squared: bool,
    threshold: float,
    out: np.ndarray,
) -> float:
    """Return the loss and write its gradient to ``out``. Arrays are (rows, targets)."""
    kept = None if mask is None else np.ascontiguousarray(mask.T)
    with np.errstate(invalid="ignore", over="ignore"):
        labels = _by_target(target, kept)
        residuals = _by_target(prediction, kept)
        residuals -= labels
        confidence = _confidence(variance, kept, labels.shape)
        threshold = float(target.dtype.type(threshold))
    if confidence is None or not np.isfinite(residuals).all():
        out[...] = np.nan if mask is None else np.where(mask, np.nan, 0.0)
        return math.nan

    segments = sorting.Segments(labels.shape, kept, groups)
    by_label = segments.order(labels)
    pull = np.zeros(labels.size)
    arrays = (labels.ravel(), residuals.ravel(), confidence.ravel(), by_label, segments.bounds)
    single = target.dtype == np.float32
    if squared:
        total, pairs, magnitude = scans.squared_pull(*arrays, threshold, single, pull)
    else:
        by_residual = segments.order(residuals)
        total, pairs = scans.absolute_pull(*arrays, by_residual, threshold, single, pull)

    if pairs == 0 or (squared and total <= CANCELLATION * magnitude):
        out[...] = 0
        return 0.0
    loss = math.sqrt(total / pairs) if squared else max(total, 0.0) / pairs
    pull *= 1 / (pairs * loss) if squared else 1 / pairs
    out[...] = pull.reshape(labels.shape).T
    return loss


def _by_target(values: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
    """A float64 copy with one contiguous row per target, and 0 for masked values."""
    copy = np.array(values.T, dtype=np.float64, order="C")
    if kept is not None:
        copy[~kept] = 0
    return copy


def _confidence(
    variance: np.ndarray | None, kept: np.ndarray | None, shape: tuple[int, ...]
) -> np.ndarray | None:
    """Each value's half of equation 12, or None if a variance that counts is not finite."""
    if variance is None:
        return np.full(shape, 0.5)
    values = _by_target(variance, kept)
    if not np.isfinite(values).all():
        return None
    where = True if kept is None else kept
    high = values.max(axis=1, keepdims=True, where=where, initial=-np.inf)
    span = high - values.min(axis=1, keepdims=True, where=where, initial=np.inf)
    varied = span > 0
    np.subtract(high, values, out=values)
    values /= np.where(varied, span, 1.0)
    values[~varied[:, 0]] = 0.5
    return values
