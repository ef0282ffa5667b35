"""The gain of one method over another, its confidence interval, and the verdict on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
MIN_UNITS = 3  # with fewer values, a standard deviation means too little
MARGIN = 0.005  # a smaller gain is not worth a change of loss
HELPS, HURTS, NO_EFFECT, UNDECIDED = "helps", "hurts", "no effect", "undecided"


class PairedGain(NamedTuple):
    """A gain and its interval as shares of the baseline's error: 0.02 is an error 2% lower."""

    gain: float
    low: float
    high: float
    verdict: str


def paired_gain(baseline_errors: Any, new_errors: Any, margin: float = MARGIN) -> PairedGain:
    """Return the gain over a baseline, its 95% interval and the verdict, as in the reports.

    The gain is 1 less the geometric mean of new / baseline, and the interval is the t-interval of
    the log ratios. A plain mean of ratios would lean towards "hurts".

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
    if not 0 <= margin < math.inf:
        raise ValueError(f"margin must be a number from 0; got {margin!r}")
    gain = t_interval(np.log(baseline / new), of_logs=True)
    return PairedGain(gain.mean, gain.low, gain.high, verdict(gain.low, gain.high, margin))


def _errors(name: str, errors: Any) -> np.ndarray:
    values = np.asarray(errors, float)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must hold one error for each seed; got shape {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite; did a run diverge?")
    if values.min() <= 0:
        raise ValueError(f"{name} must be above 0, since a gain comes from their ratios")
    return values


@dataclass(frozen=True)
class Interval:
    """The mean of one value per unit (a seed, a split or a data set), with its 95% t-interval.

    With `of_logs`, the values are log(baseline / new), and `mean`, `low` and `high` are gains.
    """

    center: float
    std: float
    units: int
    of_logs: bool = False

    @property
    def is_bounded(self) -> bool:
        return self.units >= MIN_UNITS

    @property
    def mean(self) -> float:
        return as_gain(self.center) if self.of_logs else self.center

    @property
    def low(self) -> float:
        return self._bound(-1)

    @property
    def high(self) -> float:
        return self._bound(+1)

    @property
    def p_value(self) -> float:
        if not self.is_bounded or self.std == 0:
            return float(not self.is_bounded or self.center == 0)
        return 2 * float(stdtr(self.units - 1, -abs(self.center) / self.std * self.units**0.5))

    def _bound(self, side: int) -> float:
        if not self.is_bounded:
            return side * math.inf
        quantile = float(stdtrit(self.units - 1, (1 + CONFIDENCE) / 2))
        bound = self.center + side * quantile * self.std / math.sqrt(self.units)
        return as_gain(bound) if self.of_logs else bound


def t_interval(values: Iterable[float], of_logs: bool = False) -> Interval:
    values = list(map(float, values))
    return Interval(fmean(values), stdev(values) if len(values) > 1 else 0.0, len(values), of_logs)


def as_gain(log_ratio: float) -> float:
    """Convert log(baseline / new) to the share by which the new error is lower."""
    return 0.0 - float(np.expm1(-log_ratio))  # 0.0 - x is never −0


def verdict(low: float, high: float, margin: float = MARGIN) -> str:
    """Return the word for a gain whose confidence interval runs from `low` to `high`."""
    if low > 0:
        return HELPS
    if high < 0:
        return HURTS
    return NO_EFFECT if -margin < low and high < margin else UNDECIDED
