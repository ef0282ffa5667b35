"""Paired gains, and their intervals over seeds, splits or data sets."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtr, stdtrit
from scipy.stats import false_discovery_control

CONFIDENCE = 0.95
LEAST_UNITS = 3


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


def survive_correction(intervals: Sequence[Interval]) -> list[bool]:
    """Which differ from zero after Benjamini and Hochberg's correction for their number."""
    adjusted = false_discovery_control([each.p_value for each in intervals])
    return [bool(p < 1 - CONFIDENCE) for p in adjusted]
