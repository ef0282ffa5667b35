"""Multi-head attention over a window's steps, then an MLP on the last step."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from adaprl.network import NetworkBuilder, Regressor
from adaprl.tabular import mlp
from benchmarks.core.protocol import Settings

HEADS = 4


@dataclass(frozen=True, kw_only=True)
class MarketSettings(Settings):
    lookback: int
    stride: int
    evaluation_stride: int
    layers: int
    width: int
    hidden: Sequence[int]


class AttentionMLP(nn.Module):
    def __init__(self, features: int, settings: MarketSettings) -> None:
        super().__init__()
        width = settings.width
        self.embedding = nn.Linear(features, width)
        self.position = nn.Parameter(0.02 * torch.randn(settings.lookback, width))
        self.attention = nn.ModuleList(
            nn.MultiheadAttention(width, HEADS, batch_first=True) for _ in range(settings.layers)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.attention)
        self.mlp = mlp(width, settings.hidden, settings.dropout)

    def forward(self, window: Tensor) -> Tensor:
        steps = self.embedding(window) + self.position
        for attention, norm in zip(self.attention, self.norms, strict=True):
            # Only the last step is read, so the last layer need not update the others.
            queries = steps[:, -1:] if attention is self.attention[-1] else steps
            steps = norm(queries + attention(queries, steps, steps, need_weights=False)[0])
        return self.mlp(steps[:, -1])


def builder(features: int, settings: MarketSettings) -> NetworkBuilder:
    def build(gaussian: bool) -> nn.Module:
        return Regressor(AttentionMLP(features, settings), settings.hidden[-1], gaussian)

    return build
