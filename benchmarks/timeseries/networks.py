"""The forecasting backbones: each maps windows (B, N, lookback) to outputs (B, N, outputs)."""

import torch
from torch import Tensor, nn

from adaprl.network import Dropout
from benchmarks.core.dataset import Backbone
from benchmarks.core.protocol import Values
from benchmarks.timeseries.backbone import SeriesSettings

HEADS = 8
LARGE, SMALL = (512, 2048), (128, 128)  # the model's width, and the feed-forward layers'


def script(
    layers: int,
    widths: tuple[int, int],
    batch_size: int,
    rate: float,
    attention: bool | None = None,
) -> Values:
    """Return the settings that the backbones' published training scripts vary."""
    sizes = {"layers": layers, "width": widths[0], "feed_forward": widths[1]}
    return sizes | {"attention": attention, "batch_size": batch_size, "learning_rate": rate}


class Attention(nn.Module):
    """Unmasked multi-head attention across tokens."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.query_key_value(tokens).unflatten(2, (3, HEADS, -1))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        weights = torch.softmax(query @ key.mT / query.shape[-1] ** 0.5, dim=-1)
        return self.output((self.dropout(weights) @ value).transpose(1, 2).flatten(2))


def feed_forward(width: int, hidden: int, activation: nn.Module, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, hidden),
        activation,
        Dropout(dropout),
        nn.Linear(hidden, width),
        Dropout(dropout),
    )


class EncoderLayer(nn.Module):
    """A post-norm transformer layer."""

    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.attention = nn.Sequential(Attention(width, dropout), Dropout(dropout))
        self.feed_forward = feed_forward(width, hidden, nn.GELU(), dropout)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.first_norm(tokens + self.attention(tokens))
        return self.second_norm(tokens + self.feed_forward(tokens))


class ITransformer(nn.Module):
    """iTransformer (Liu et al., arXiv 2310.06625): each series' window is one token."""

    def __init__(self, outputs: int, settings: SeriesSettings) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout
        self.encoder = nn.Sequential(
            nn.Linear(settings.lookback, width),
            Dropout(dropout),
            *(EncoderLayer(width, settings.feed_forward, dropout) for _ in range(settings.layers)),
        )
        self.projection = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        tokens = self.encoder(torch.cat([values, calendar], dim=1))
        return self.projection(tokens[:, : values.shape[1]])


class Minusformer(nn.Module):
    """Minusformer (Liang et al., arXiv 2402.02332).

    Each block subtracts what it explains from its input, and the previous forecast from its output.
    """

    def __init__(self, outputs: int, settings: SeriesSettings) -> None:
        super().__init__()
        self.attends, layers = settings.attention, settings.layers
        self.embedding = nn.Linear(settings.lookback, settings.width)
        self.blocks = nn.ModuleList(
            MinusBlock(outputs, settings, last=number == layers - 1) for number in range(layers)
        )

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        # Without attention tokens never meet, so the calendar's could not matter.
        tokens = self.embedding(torch.cat([values, calendar], dim=1) if self.attends else values)
        forecast = values.new_zeros(())
        for block in self.blocks:
            tokens, output = block(tokens)
            forecast = output - forecast
        return forecast[:, : values.shape[1]]


class MinusBlock(nn.Module):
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


class WindowMLP(nn.Module):
    """One hidden layer, applied to each series' window alone."""

    def __init__(self, outputs: int, settings: SeriesSettings) -> None:
        super().__init__()
        width = settings.width
        self.layers = nn.Sequential(
            nn.Linear(settings.lookback, width), nn.ReLU(), nn.Linear(width, outputs)
        )

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        return self.layers(values)


ITRANSFORMER = Backbone(
    "itransformer", "iTransformer", ITransformer, settings=script(2, SMALL, 32, 1e-4)
)
MINUSFORMER = Backbone(
    "minusformer", "Minusformer", Minusformer, settings=script(2, SMALL, 32, 5e-4, attention=True)
)
WINDOW_MLP = Backbone(
    "window-mlp", "Window MLP", WindowMLP, settings={"width": 128}, in_figures=False
)
