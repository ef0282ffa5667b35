"""iTransformer (Liu et al., arXiv 2310.06625)."""

import torch
from torch import Tensor, nn

from adaprl.network import Dropout
from benchmarks.core.dataset import Backbone
from benchmarks.core.protocol import Values
from benchmarks.timeseries.backbone import SeriesSettings
from benchmarks.timeseries.layers import Attention, feed_forward


def script(width: int, layers: int = 2, batch_size: int = 32, rate: float = 1e-4) -> Values:
    """The settings that the authors' scripts vary."""
    sizes = {"layers": layers, "width": width, "feed_forward": width}
    return sizes | {"batch_size": batch_size, "learning_rate": rate}


class Network(nn.Module):
    def __init__(self, outputs: int, settings: SeriesSettings) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout
        self.encoder = nn.Sequential(
            nn.Linear(settings.lookback, width),
            Dropout(dropout),
            *(Layer(width, settings.feed_forward, dropout) for _ in range(settings.layers)),
        )
        self.projection = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        tokens = self.encoder(torch.cat([values, calendar], dim=1))
        return self.projection(tokens[:, : values.shape[1]])


class Layer(nn.Module):
    """A post-norm transformer layer."""

    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.attention = nn.Sequential(Attention(width, dropout), Dropout(dropout))
        self.feed_forward = feed_forward(width, hidden, nn.GELU(), dropout)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.first_norm(tokens + self.attention(tokens))
        return self.second_norm(tokens + self.feed_forward(tokens))


ITRANSFORMER = Backbone("itransformer", "iTransformer", Network, settings=script(128))
