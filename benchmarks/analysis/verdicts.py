"""The verdicts on a control, on a claim and on the paper's gain, from their intervals."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.stats import false_discovery_control

from adaprl import gains
from adaprl.gains import HELPS, HURTS, MARGIN, NO_EFFECT, UNDECIDED, Interval

VOID = "void"
BETTER, WORSE, SAME = "better", "worse", "the same"
HOLDS, FAILS = "holds", "fails"
REPRODUCED, NOT_REPRODUCED, OPEN, NOT_TESTED = "reproduced", "not reproduced", "open", "not tested"
MAX_UNITS = 10_000

Rule = Callable[[Interval, float], str]  # from an interval and a margin to a verdict


def does_it_help(gain: Interval, margin: float = MARGIN) -> str:
    return gains.verdict(gain.low, gain.high, margin)


def is_it_better(gain: Interval, margin: float = MARGIN) -> str:
    words = {HELPS: BETTER, HURTS: WORSE, NO_EFFECT: SAME}
    return words.get(does_it_help(gain, margin), UNDECIDED)


def is_it_positive(value: Interval, margin: float = MARGIN) -> str:
    return {HELPS: HOLDS, UNDECIDED: UNDECIDED}.get(does_it_help(value, margin), FAILS)


def is_it_small(value: Interval, margin: float = MARGIN) -> str:
    if value.low > margin or value.high < -margin:
        return FAILS
    return HOLDS if -margin < value.low and value.high < margin else UNDECIDED


def is_it_above(value: Interval, margin: float) -> str:
    return HOLDS if value.low > margin else FAILS if value.high < margin else UNDECIDED


def against_paper(gain: Interval, paper_gain: float | None) -> str:
    """Say whether the gain is at least half the paper's; empty unless the paper reports one."""
    if paper_gain is None or paper_gain <= 0:
        return ""
    return {HOLDS: REPRODUCED, FAILS: NOT_REPRODUCED}.get(is_it_above(gain, paper_gain / 2), OPEN)


def weakest(verdicts: Iterable[str]) -> str:
    """Return the verdict on a claim that holds only if all of these do."""
    return max(verdicts, key=(HOLDS, UNDECIDED, FAILS).index)


def units_to_decide(gain: Interval, rule: Rule = does_it_help, margin: float = MARGIN) -> int:
    """Return how many units would give a verdict, if the mean and the spread stayed the same."""

    def decides(units: int) -> bool:
        return rule(replace(gain, units=units), margin) != UNDECIDED

    return bisect_left(range(MAX_UNITS), True, lo=gain.units, key=decides)


def survive_correction(intervals: Iterable[Interval]) -> list[bool]:
    """Return which differ from zero after Benjamini and Hochberg's correction for their number."""
    adjusted = false_discovery_control([each.p_value for each in intervals])
    return [bool(p < 1 - gains.CONFIDENCE) for p in adjusted]


def holm(p_values: Iterable[float]) -> np.ndarray:
    """Return the p-values after Holm's correction for their number."""
    raw = np.fromiter(p_values, float)
    order, adjusted = raw.argsort(), np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return adjusted.clip(max=1)


def signed_rank(values: np.ndarray) -> tuple[float, float, float, float]:
    """Return the Hodges–Lehmann estimate, Wilcoxon's exact 95% interval, and his p-value.

    Below six values, the interval is unbounded. Zeros count against a difference.
    """
    first, second = np.triu_indices(len(values))
    means, cumulative = np.sort(values[first] + values[second]) / 2, _rank_sums(len(values))
    outside = int(np.count_nonzero(cumulative <= (1 - gains.CONFIDENCE) / 2))
    low, high = (means[outside - 1], means[-outside]) if outside else (-math.inf, math.inf)
    statistic = min(np.count_nonzero(means <= 0), np.count_nonzero(means >= 0))
    return float(np.median(means)), low, high, min(1.0, 2 * cumulative[statistic])


@cache
def _rank_sums(count: int) -> np.ndarray:
    """Return the cumulative distribution of the sum of the ranks that a fair coin picks."""
    mass = np.ones(1)
    for rank in range(1, count + 1):
        mass = (np.pad(mass, (0, rank)) + np.pad(mass, (rank, 0))) / 2
    return mass.cumsum()
