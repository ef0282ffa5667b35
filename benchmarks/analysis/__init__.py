"""Paired comparisons and rankings, from the table of runs that `load_runs` returns."""

from benchmarks.analysis.pairing import compare
from benchmarks.analysis.ranking import leaderboard
from benchmarks.analysis.runs import load_runs

__all__ = ["compare", "leaderboard", "load_runs"]
