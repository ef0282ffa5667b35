from benchmarks.studies.leaderboard import ROBUST, WEIGHTED, mechanism
from benchmarks.studies.leaderboard import baselines_run as yardstick
from benchmarks.studies.leaderboard import blocks as leaderboard
from benchmarks.studies.leaderboard import timing_run as timing
from benchmarks.studies.study import Block

__all__ = ["ROBUST", "WEIGHTED", "Block", "leaderboard", "mechanism", "timing", "yardstick"]
