"""Embeddings and an MLP: the paper's model for recommendation and for its industrial data."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from adaprl.network import NetworkBuilder, Regressor
from adaprl.tabular import TabularMLP
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import Settings


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings(Settings):
    embedding: int
    hidden: Sequence[int]


def smoke_overrides(rows: int) -> ProfileOverrides:
    return ProfileOverrides({"rows": rows, "embedding": 4, "hidden": [16, 8], "batch_size": 256})


def builder(
    cardinalities: list[int], label_mean: float, settings: EmbeddingSettings
) -> NetworkBuilder:
    def build(gaussian: bool) -> nn.Module:
        trunk = TabularMLP(
            cardinalities,
            embedding=settings.embedding,
            hidden=settings.hidden,
            dropout=settings.dropout,
        )
        return Regressor(trunk, settings.hidden[-1], gaussian, offset=label_mean)

    return build
