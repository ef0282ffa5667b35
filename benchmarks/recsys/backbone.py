"""Embeddings and an MLP."""

from torch import nn

from adaprl.network import NetworkBuilder, Regressor
from adaprl.tabular import TabularMLP
from benchmarks.harness.domain import Settings


def builder(cardinalities: list[int], label_mean: float, settings: Settings) -> NetworkBuilder:
    def build(gaussian: bool) -> nn.Module:
        trunk = TabularMLP(
            cardinalities,
            embedding=settings["embedding"],
            hidden=settings["hidden"],
            dropout=settings["dropout"],
        )
        return Regressor(trunk, settings["hidden"][-1], gaussian, offset=label_mean)

    return build
