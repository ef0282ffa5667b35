"""σ and bounds for each step ahead, from the errors at past origins, pooled over the series."""

import numpy as np

from adaprl import conformal
from benchmarks.own_data.forecasters import Model
from benchmarks.own_data.windows import Windows

ONE_SIGMA = 0.6827
_ERRORS_BEYOND = 5  # a quantile is read from enough errors to have this many above it


def error_sizes(model: Model, windows: Windows) -> np.ndarray:
    """(origins × targets, horizon), each over its series' recent error; NaN where there is none."""
    parts = []
    for chunk in windows.chunks():
        _, target, weight = chunk.whole()
        assert weight is not None
        histories = chunk.joined.histories
        recent = np.concatenate([histories[k].recent_error(at) for k, at in chunk.by_series()])
        scale = (recent / chunk.joined.units[chunk.series])[:, None]
        # A series that has been flat so far says nothing of the size of its errors.
        scale = np.where((weight.numpy() > 0) & (scale > 0), scale, np.nan)
        sizes = np.abs(model.predict(chunk) - target.numpy()) / scale
        parts.append(sizes.transpose(0, 2, 1).reshape(-1, sizes.shape[1]).astype(np.float32))
    return np.concatenate(parts)


def reach(sizes: np.ndarray, level: float) -> np.ndarray:
    """For each step, the size that holds `level` of the errors.

    A step with few errors borrows its neighbours'. Past the last that has any, the size grows as
    a random walk's does.
    """
    counts, steps = np.isfinite(sizes).sum(axis=0), np.arange(sizes.shape[1])
    if not counts.any():
        return np.sqrt(steps + 1.0)
    last, found = measured_steps(sizes) - 1, []
    for step in steps[: last + 1]:
        nearest = np.argsort(np.abs(steps - step - 0.1))
        enough = np.searchsorted(counts[nearest].cumsum(), _ERRORS_BEYOND / (1 - level)) + 1
        pooled = sizes[:, nearest[:enough]]
        pooled = np.sort(pooled[np.isfinite(pooled)])
        found.append(pooled[np.clip(conformal.rank(len(pooled), level), 1, len(pooled)) - 1])
    beyond = found[-1] * np.sqrt((steps[last + 1 :] + 1) / (last + 1))
    return np.concatenate([found, beyond])


def measured_steps(sizes: np.ndarray) -> int:
    return int(np.flatnonzero(np.isfinite(sizes).any(axis=0)).max(initial=-1)) + 1


def share_within(sizes: np.ndarray, limit: np.ndarray) -> float:
    return float((sizes <= limit).sum() / max(1, np.isfinite(sizes).sum()))


def cautions(sizes: np.ndarray, level: float) -> list[str]:
    warnings, count = [], int(np.isfinite(sizes).sum())
    if count < _ERRORS_BEYOND / (1 - level):
        warnings.append(f"σ and any bounds rest on only {count:,} past errors, so they are rough.")
    if (steps := measured_steps(sizes)) < sizes.shape[1]:
        warnings.append(
            f"The series are too short to measure errors past step {steps}. Later steps were "
            "never scored, and their σ and bounds are extrapolated."
        )
    return warnings
