"""Paired intervals, and the verdicts that follow from them."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.stats import t as student

CONFIDENCE = 0.95
LEAST_SEEDS = 3
INCONCLUSIVE, NOT_RUN = "inconclusive", "not run"
AS_WELL, WORSE, CANNOT_TELL = "does as well", "worse", "cannot tell"
# From the most to the least favourable to the paper.
VERDICTS = ("reproduced", "holds", "smaller", INCONCLUSIVE, "fails", "contradicted", NOT_RUN)


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    seeds: int


def t_interval(values: Sequence[float]) -> Interval:
    """Unbounded below three seeds, where a standard deviation means too little."""
    mean, count = fmean(values), len(values)
    if count < LEAST_SEEDS:
        return Interval(mean, -math.inf, math.inf, count)
    half = float(student.ppf((1 + CONFIDENCE) / 2, count - 1)) * stdev(values) / math.sqrt(count)
    return Interval(mean, mean - half, mean + half, count)


def relative_gains(
    ours: Sequence[float], baseline: Sequence[float], higher_is_better: bool
) -> list[float]:
    """Each seed's improvement, as a share of the baseline's mean."""
    scale = abs(fmean(baseline)) or 1.0
    sign = 1 if higher_is_better else -1
    return [sign * (a - b) / scale for a, b in zip(ours, baseline, strict=True)]


def verdict(gain: Interval | None, paper_gain: float | None = None) -> str:
    """Without a gain of the paper's to compare in size, a claim only holds or fails."""
    if gain is None:
        return NOT_RUN
    if gain.low <= 0 <= gain.high:
        return INCONCLUSIVE
    if paper_gain is None:
        return "holds" if gain.low > 0 else "fails"
    if (gain.low > 0) != (paper_gain >= 0):
        return "contradicted"
    return "reproduced" if max(abs(gain.low), abs(gain.high)) >= abs(paper_gain) else "smaller"


def shortfall(gain: Interval | None, paper_gain: float | None) -> str:
    """Words to follow "inconclusive" where the interval still rules out the paper's gain."""
    if gain is None or paper_gain is None or verdict(gain) != INCONCLUSIVE:
        return ""
    return " (below the paper's gain)" if gain.high < paper_gain else ""


def weakest(verdicts: Sequence[str]) -> str:
    """A claim about several comparisons stands only as far as all of them do."""
    return max(verdicts, key=VERDICTS.index)


def control_verdict(lead: Interval | None, gain: Interval | None) -> str:
    """``lead`` is AdaPRL's over the control, and ``gain`` AdaPRL's over the baseline."""
    if lead is None or gain is None:
        return NOT_RUN
    if lead.high < max(gain.mean, 0) / 2:
        return AS_WELL
    return WORSE if lead.low > 0 else CANNOT_TELL
