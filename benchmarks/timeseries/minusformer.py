"""Minusformer (Liang et al., arXiv 2402.02332)."""

import torch
from torch import Tensor, nn

from adaprl.network import Dropout
from benchmarks.core.dataset import Backbone
from benchmarks.core.protocol import Values
from benchmarks.timeseries.backbone import SeriesSettings
from benchmarks.timeseries.layers import Attention, feed_forward

LARGE, SMALL = (512, 2048), (128, 128)


def script(
    layers: int, widths: tuple[int, int], batch_size: int, rate: float, attention: bool = False
) -> Values:
    """The settings that the authors' scripts vary."""
    sizes = {"layers": layers, "width": widths[0], "feed_forward": widths[1]}
    return sizes | {"attention": attention, "batch_size": batch_size, "learning_rate": rate}


class Network(nn.Module):
    """Each block takes what it explains from its input, and the last output from its own."""

    def __init__(self, outputs: int, settings: SeriesSettings) -> None:
        super().__init__()
        self.attends, layers = settings.attention, settings.layers
        self.embedding = nn.Linear(settings.lookback, settings.width)
        self.blocks = nn.ModuleList(
            Block(outputs, settings, last=number == layers - 1) for number in range(layers)
        )

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        # Without attention tokens never meet, so the calendar's could not matter.
        tokens = self.embedding(torch.cat([values, calendar], dim=1) if self.attends else values)
        forecast = values.new_zeros(())
        for block in self.blocks:
            tokens, output = block(tokens)
            forecast = output - forecast
        return forecast[:, : values.shape[1]]


class Block(nn.Module):
    def __init__(self, outputs: int, settings: SeriesSettings, last: bool) -> None:
        super().__init__()
        width, dropout, attends = settings.width, settings.dropout, settings.attention
        self.attention = Attention(width, dropout) if attends else None
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(width)
        activation = nn.GELU() if attends else nn.ReLU()
        self.feed_forward = feed_forward(width, settings.feed_forward, activation, dropout)
        # Nothing reads the last block's tokens.
        self.onward = None if last else nn.Sequential(Gate(width, width), nn.LayerNorm(width))
        self.output = Gate(2 * width if attends else width, outputs)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        explained = []
        if self.attention is not None:
            explained.append(self.attention(tokens))
            tokens = tokens - self.dropout(explained[0])
        tokens = self.norm(tokens)
        explained.append(self.feed_forward(tokens))
        if self.onward is not None:
            tokens = self.onward(tokens - explained[-1])
        return tokens, self.output(torch.cat(explained, dim=2))


class Gate(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.both = nn.Linear(inputs, 2 * outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        return nn.functional.glu(self.both(tokens))


MINUSFORMER = Backbone(
    "minusformer", "Minusformer", Network, settings=script(2, SMALL, 32, 5e-4, attention=True)
)
