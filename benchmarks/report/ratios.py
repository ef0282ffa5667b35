"""Errors as ratios to a baseline's, for the studies that repeat over splits and data sets."""

import math
from collections.abc import Sequence
from statistics import fmean

from adaprl.gains import Interval, t_interval
from benchmarks.report.evidence import Evidence
from benchmarks.studies.study import Row


def scores(evidence: Evidence, row: Row, metric: str = "mse") -> list[float] | None:
    """One per repeat, once all the row's runs have ended; None if a repeat has no score."""
    found = [evidence.values(Row((cell,), source=row.source), metric) for cell in row.cells]
    if not all(found) or not evidence.is_finished(row):
        return None
    return [fmean(each.values()) for each in found]


def log_ratios(ours: Sequence[float], baseline: Sequence[float]) -> list[float]:
    return [math.log(a / b) for a, b in zip(ours, baseline, strict=True)]


def against(
    evidence: Evidence, ours: Row, baseline: Row, metric: str = "mse"
) -> list[float] | None:
    """The log of the ratio in each repeat."""
    a, b = (scores(evidence, row, metric) for row in (ours, baseline))
    return log_ratios(a, b) if a and b and evidence.paired_seeds(ours, baseline) else None


def as_gain(log_ratio: float) -> float:
    return 0.0 - math.expm1(log_ratio)  # never −0


def geometric_gain(logs: Sequence[float]) -> Interval:
    """One less the geometric mean of the ratios, with the t-interval of their logs."""
    mean, low, high, units = t_interval(logs)
    if math.isinf(high):
        return Interval(as_gain(mean), low, high, units)
    return Interval(as_gain(mean), as_gain(high), as_gain(low), units)
