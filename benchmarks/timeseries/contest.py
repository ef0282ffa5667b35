from benchmarks.timeseries.networks import WINDOW_MLP
from benchmarks.timeseries.runner import ORIGINS
from benchmarks.timeseries.runner import baselines as yardsticks

__all__ = ["ORIGINS", "WINDOW_MLP", "yardsticks"]
