"""The forecasting backbones: each maps windows (B, N, lookback) to outputs (B, N, outputs)."""

import torch
from torch import Tensor, nn

from adaprl.network import Dropout
from benchmarks.core.dataset import Backbone
from benchmarks.core.protocol import LEARNING_RATES, Values
from benchmarks.errors import UserError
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

    def __init__(self, width: int, dropout: float, heads: int = HEADS) -> None:
        super().__init__()
        if width % heads:
            raise UserError(f"The width must be a multiple of the {heads} heads; got {width}.")
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.query_key_value(tokens).unflatten(2, (3, self.heads, -1))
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

    def __init__(self, width: int, hidden: int, dropout: float, heads: int = HEADS) -> None:
        super().__init__()
        self.attention = nn.Sequential(Attention(width, dropout, heads), Dropout(dropout))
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


class DLinear(nn.Module):
    """DLinear (Zeng et al., AAAI 2023): one linear map of the trend, and one of the remainder."""

    AVERAGED = 25  # steps of the moving average that gives the trend
    smoother: Tensor

    def __init__(self, outputs: int, settings: SeriesSettings) -> None:
        super().__init__()
        lookback, half = settings.lookback, self.AVERAGED // 2
        # The moving average, with the edge values repeated, as a matrix: a product is far faster.
        padded = nn.functional.pad(torch.eye(lookback), (half, half), mode="replicate")
        smoother = nn.functional.avg_pool1d(padded, self.AVERAGED, stride=1)
        self.register_buffer("smoother", smoother, persistent=False)
        self.remainder, self.trend = nn.Linear(lookback, outputs), nn.Linear(lookback, outputs)
        for layer in (self.remainder, self.trend):
            nn.init.constant_(layer.weight, 1 / lookback)

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        trend = values @ self.smoother
        return self.remainder(values - trend) + self.trend(trend)


class PatchTST(nn.Module):
    """PatchTST (Nie et al., ICLR 2023): a transformer over patches of each series' window."""

    PATCH, STRIDE = 16, 8
    positions: Tensor

    def __init__(self, outputs: int, settings: SeriesSettings) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout
        self.padding = max(self.STRIDE, self.PATCH - settings.lookback)
        patches = (settings.lookback + self.padding - self.PATCH) // self.STRIDE + 1
        angles = torch.arange(patches)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        positions = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        self.register_buffer("positions", positions, persistent=False)
        self.embedding = nn.Linear(self.PATCH, width, bias=False)
        sizes = width, settings.feed_forward, dropout, settings.heads or HEADS
        layers = (EncoderLayer(*sizes) for _ in range(settings.layers))
        self.encoder = nn.Sequential(Dropout(dropout), *layers)
        self.norm = nn.BatchNorm1d(width)
        self.projection = nn.Sequential(nn.Linear(patches * width, outputs), Dropout(dropout))

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        padded = nn.functional.pad(values, (0, self.padding), mode="replicate")
        patches = padded.flatten(0, 1).unfold(1, self.PATCH, self.STRIDE)
        tokens = self.encoder(self.embedding(patches) + self.positions)
        return self.projection(self.norm(tokens.flatten(0, 1)).view(*values.shape[:2], -1))


def patchtst_script(layers: int, heads: int) -> Values:
    return {**script(layers, LARGE, 32, 1e-4), "heads": heads, "drop_last": False}


ITRANSFORMER = Backbone(
    "itransformer", "iTransformer", ITransformer, settings=script(2, SMALL, 32, 1e-4)
)
MINUSFORMER = Backbone(
    "minusformer", "Minusformer", Minusformer, settings=script(2, SMALL, 32, 5e-4, attention=True)
)
WINDOW_MLP = Backbone(
    "window-mlp", "Window MLP", WindowMLP, settings={"width": 128}, in_figures=False
)
DLINEAR = Backbone(
    "dlinear",
    "DLinear",
    DLinear,
    settings={"drop_last": False},
    in_figures=False,
    normalises=False,
    learning_rates=LEARNING_RATES,  # the usual 1e-4 leaves it undertrained
    seconds_per_window=lambda settings: 1e-6 * settings.horizon,
)
PATCHTST = Backbone(
    "patchtst",
    "PatchTST",
    PatchTST,
    settings=patchtst_script(1, 2),
    in_figures=False,
    seconds_per_window=lambda settings: 0.033 * settings.layers,
)
