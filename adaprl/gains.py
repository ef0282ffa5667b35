"""Paired gains, their intervals over seeds, and the word for them."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
LEAST_UNITS = 3
MARGIN = 0.005  # a smaller gain is not worth a change of loss
HELPS, HURTS, NO_EFFECT, UNDECIDED = "helps", "hurts", "no effect", "undecided"


class PairedGain(NamedTuple):
    """Shares of the baseline's error: 0.02 is an error 2% lower."""

    gain: float
    low: float
    high: float
    verdict: str


def paired_gain(baseline_errors: Any, new_errors: Any, margin: float = MARGIN) -> PairedGain:
    """The mean gain over a baseline, its 95% interval and the verdict, as in the reports.

    Parameters
    ----------
    baseline_errors, new_errors : sequence of float
        One test error, such as an MSE, for each seed or split, in the same order. They are not
        errors of single rows.
    margin : float
        An interval that holds 0 and lies within ± this is "no effect".

    Returns
    -------
    The verdict is "helps", "hurts", "no effect" or "undecided". Below three pairs, the interval
    is unbounded.

    Examples
    --------
    >>> found = paired_gain([1.00, 1.10, 0.90], [0.97, 1.07, 0.87])
    >>> round(found.gain, 3), found.verdict
    (0.03, 'helps')
    """
    baseline, new = _errors("baseline_errors", baseline_errors), _errors("new_errors", new_errors)
    if len(baseline) != len(new):
        raise ValueError(f"The errors must pair up; got {len(baseline)} and {len(new)}")
    if not baseline.all():
        raise ValueError("baseline_errors must be above 0, since a gain is a share of them")
    if not 0 <= margin < math.inf:
        raise ValueError(f"margin must be a number from 0; got {margin!r}")
    gain = t_interval([relative_gain(*pair, False) for pair in zip(new, baseline, strict=True)])
    return PairedGain(gain.mean, gain.low, gain.high, does_it_help(gain, margin))


def _errors(name: str, errors: Any) -> np.ndarray:
    values = np.asarray(errors, float)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must hold one error for each seed; got shape {values.shape}")
    if not np.isfinite(values).all() or values.min() < 0:
        raise ValueError(f"{name} must be finite and not negative; did a run diverge?")
    return values


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    units: int

    def half_width(self, units: int) -> float:
        """With this many units, if their spread stayed the same."""
        return (self.high - self.mean) * _reach(units) / _reach(self.units)

    @property
    def p_value(self) -> float:
        if self.high == self.low:
            return float(self.mean == 0)
        if math.isinf(self.high):
            return 1.0
        t = abs(self.mean) / (self.high - self.mean) * _reach(self.units) * math.sqrt(self.units)
        return 2 * float(stdtr(self.units - 1, -t))


def t_interval(values: Sequence[float]) -> Interval:
    """Unbounded below three values, where a standard deviation means too little."""
    mean, count = fmean(values), len(values)
    half = _reach(count) * stdev(values) if count >= LEAST_UNITS else math.inf
    return Interval(mean, mean - half, mean + half, count)


def _reach(units: int) -> float:
    """An interval's half-width, in standard deviations of one unit."""
    return float(stdtrit(units - 1, (1 + CONFIDENCE) / 2)) / math.sqrt(units)


def relative_gain(ours: float, baseline: float, higher_is_better: bool) -> float:
    """As a share of its own baseline, so that one hard split cannot outweigh the others."""
    return (ours - baseline if higher_is_better else baseline - ours) / (abs(baseline) or 1.0)


def is_within(gain: Interval, margin: float = MARGIN) -> bool:
    return -margin < gain.low and gain.high < margin


def does_it_help(gain: Interval, margin: float = MARGIN) -> str:
    return verdict(gain.low, gain.high, margin)


def verdict(low: float, high: float, margin: float = MARGIN) -> str:
    """Return the word for a gain whose confidence interval runs from `low` to `high`."""
    if low > 0:
        return HELPS
    if high < 0:
        return HURTS
    return NO_EFFECT if -margin < low and high < margin else UNDECIDED
