"""The paper's industrial model is its recommendation model: embeddings and an MLP."""

from benchmarks.recsys.backbone import builder

__all__ = ["builder"]
