from benchmarks.common.categorical import EmbeddingSettings, smoke_overrides

__all__ = ["EmbeddingSettings", "smoke_overrides"]
