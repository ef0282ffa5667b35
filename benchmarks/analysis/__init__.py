"""From stored records to a table of runs, and from that table to gains and rankings."""

from benchmarks.analysis.comparisons import compare, leaderboard
from benchmarks.analysis.runs import load_runs

__all__ = ["compare", "leaderboard", "load_runs"]
