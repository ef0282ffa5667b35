from benchmarks.timeseries.networks import ITRANSFORMER

__all__ = ["ITRANSFORMER"]
