"""The words that follow from an interval."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

from scipy.stats import false_discovery_control

from adaprl.gains import (
    CONFIDENCE,
    HELPS,
    HURTS,
    LEAST_UNITS,
    MARGIN,
    NO_EFFECT,
    UNDECIDED,
    Interval,
    does_it_help,
    is_within,
)

VOID = "void"
BETTER, WORSE, SAME = "better", "worse", "the same"
HOLDS, FAILS = "holds", "fails"
REPRODUCED, NOT_REPRODUCED, OPEN = "reproduced", "not reproduced", "open"
NOT_RUN = "not run"
MOST_UNITS = 10_000

Rule = Callable[[Interval, float], str]  # from an interval and a margin


def is_it_better(gain: Interval, margin: float = MARGIN) -> str:
    words = {HELPS: BETTER, HURTS: WORSE, NO_EFFECT: SAME}
    return words.get(does_it_help(gain, margin), UNDECIDED)


def is_it_positive(value: Interval, margin: float = MARGIN) -> str:
    words = {HELPS: HOLDS, UNDECIDED: UNDECIDED}
    return words.get(does_it_help(value, margin), FAILS)


def is_it_small(value: Interval, margin: float = MARGIN) -> str:
    if value.low > margin or value.high < -margin:
        return FAILS
    return HOLDS if is_within(value, margin) else UNDECIDED


def is_it_above(value: Interval, margin: float) -> str:
    return HOLDS if value.low > margin else FAILS if value.high < margin else UNDECIDED


def against_paper(gain: Interval, paper_gain: float | None) -> str:
    """Empty unless the paper reports a gain."""
    if paper_gain is None or paper_gain <= 0:
        return ""
    words = {HOLDS: REPRODUCED, FAILS: NOT_REPRODUCED}
    return words.get(is_it_above(gain, paper_gain / 2), OPEN)


def weakest(verdicts: Sequence[str]) -> str:
    """A claim about several comparisons stands only as far as all of them do."""
    return max(verdicts, key=(HOLDS, UNDECIDED, FAILS).index)


def units_to_decide(gain: Interval, rule: Rule = does_it_help, margin: float = MARGIN) -> int:
    """How many would, if the mean and the spread stayed as they are; at most `MOST_UNITS`."""
    if math.isinf(gain.high):
        return LEAST_UNITS

    def decides(units: int) -> bool:
        half = gain.half_width(units)
        return (
            rule(Interval(gain.mean, gain.mean - half, gain.mean + half, units), margin)
            != UNDECIDED
        )

    return bisect_left(range(MOST_UNITS), True, lo=gain.units, key=decides)


def survive_correction(intervals: Sequence[Interval]) -> list[bool]:
    """Which differ from zero after Benjamini and Hochberg's correction for their number."""
    adjusted = false_discovery_control([each.p_value for each in intervals])
    return [bool(p < 1 - CONFIDENCE) for p in adjusted]
