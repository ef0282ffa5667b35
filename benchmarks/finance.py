"""Returns: Jane Street and StockNet, as windows over each symbol's past, scored by weighted R²."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from adaprl.network import Regressor
from adaprl.samples import Batch
from adaprl.tabular import mlp
from benchmarks.common.cache import keep_latest
from benchmarks.common.provenance import fingerprint
from benchmarks.common.splits import require_samples, shuffled
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import Settings, TrainingProtocol
from data_prep import janestreet, stocknet
from data_prep.janestreet import Panel

HEADS = 4
SKIPPED_DAYS, HELD_OUT_DAYS = 500, 100  # Jane Street
STOCKNET_HELD_OUT = 0.15
_SUBSET_DAYS = 20
_CHUNK_ROWS = 100_000
_CLIP = 10.0


@dataclass(frozen=True)
class Market:
    panel: Panel  # standardised
    part: np.ndarray  # per row: 0 training, 1 validation, 2 test
    fingerprint: str
    former_fingerprint: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class MarketWindows:
    """Windows over each symbol's past.

    Sample k is the ``length`` rows that end at ``ends[k]``, with that last row's target.
    """

    features: Tensor
    target: Tensor
    weight: Tensor
    ends: Tensor
    length: int

    def __len__(self) -> int:
        return len(self.ends)

    def batch(self, rows: Tensor) -> Batch:
        ends = self.ends[rows]
        steps = ends[:, None] + torch.arange(1 - self.length, 1, device=ends.device)
        return Batch((self.features[steps],), self.target[ends], self.weight[ends])

    def to(self, device: torch.device) -> "MarketWindows":
        moved: dict = {k: x.to(device) for k, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, **moved)


def jane_street(data_dir: Path, subset: bool) -> Market:
    last_day = SKIPPED_DAYS + _SUBSET_DAYS if subset else None
    panel = janestreet.load(data_dir, first_day=SKIPPED_DAYS, last_day=last_day)
    skipped = f"rows are counted without the first {SKIPPED_DAYS} days"
    return replace(prepare(panel, last_days_at_random(panel.day)), notes=(skipped,))


def stocks(data_dir: Path, subset: bool) -> Market:
    """Load StockNet. Its fingerprint is of the prices: processors round logarithms differently."""
    panel = stocknet.load(data_dir)
    market = prepare(panel, by_date(panel.day))
    prices = (stock.sort_index().reset_index() for stock in stocknet.read_stocks(data_dir))
    return replace(market, fingerprint=fingerprint(*prices), former_fingerprint=market.fingerprint)


def last_days_at_random(day: np.ndarray) -> np.ndarray:
    """Return each row's part: each of the last 100 days goes to validation or test at random."""
    days = np.unique(day)  # whole days, since neighbouring rows are alike
    late = days[len(days) - min(HELD_OUT_DAYS, len(days) // 2) :]
    part = np.zeros(days[-1] + 1, np.int8)
    part[late] = 1 + shuffled(len(late)) % 2
    return part[day]


def by_date(day: np.ndarray) -> np.ndarray:
    days = np.unique(day)
    size = max(1, round(STOCKNET_HELD_OUT * len(days)))
    return np.searchsorted(days[[-2 * size, -size]], day, side="right").astype(np.int8)


def prepare(panel: Panel, part: np.ndarray) -> Market:
    """Standardise by the training rows and fill gaps with 0, in place: there may be 12 GB."""
    identity = fingerprint(panel.symbol, panel.day, panel.features, panel.target, panel.weight)
    chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(panel), _CHUNK_ROWS)]
    count, total, squares = np.zeros((3, panel.features.shape[1]))
    for chunk in chunks:
        training = panel.features[chunk][part[chunk] == 0].astype(np.float64)
        known = np.isfinite(training)
        training[~known] = 0
        count += known.sum(axis=0)
        total += training.sum(axis=0)
        squares += np.einsum("ij,ij->j", training, training)
    mean = total / np.maximum(count, 1)
    variance = squares / np.maximum(count, 1) - mean**2
    deviation = np.sqrt(np.where(variance > 1e-12, variance, 1.0))
    for chunk in chunks:
        scaled = (panel.features[chunk] - mean) / deviation
        panel.features[chunk] = np.nan_to_num(scaled.clip(-_CLIP, _CLIP))
    return Market(panel, part, identity)


def windows(
    market: Market, length: int, strides: tuple[int, ...], limit: int = 0
) -> list[MarketWindows]:
    """Return the training, validation and test windows, each with its own stride."""
    panel, symbol = market.panel, market.panel.symbol
    ends = np.flatnonzero(symbol[: max(0, len(symbol) - length + 1)] == symbol[length - 1 :])
    ends += length - 1
    parts = [ends[market.part[ends] == part][::stride] for part, stride in enumerate(strides)]
    if limit:
        parts = [rows[shuffled(len(rows))[:limit]] for rows in parts]
    features, target, weight = map(torch.from_numpy, (panel.features, panel.target, panel.weight))
    return [
        MarketWindows(features, target, weight, torch.from_numpy(rows.copy()), length)
        for rows in require_samples(parts)
    ]


@dataclass(frozen=True, kw_only=True)
class MarketSettings(Settings):
    lookback: int
    stride: int
    evaluation_stride: int
    layers: int
    width: int
    hidden: Sequence[int]


class AttentionMLP(nn.Module):
    """Multi-head attention over a window's steps, then an MLP on the last step."""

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


@dataclass(frozen=True, kw_only=True, eq=False)
class Markets(TrainedDataset[MarketSettings]):
    load: Callable[[Path, bool], Market]  # from the folder, and whether a subset is enough
    split_at_random: bool = False
    has_features = False
    domain = "finance"

    def count(self, settings: MarketSettings, files: Files) -> Description:
        market = self._market(files, bool(settings.rows))
        rows, fields = market.panel.features.shape
        counts = rows, fields, fields * settings.lookback
        return Description(market.fingerprint, *counts, market.notes, market.former_fingerprint)

    def problem(self, settings: MarketSettings, seed: int, context: Context) -> Problem:
        market = self._market(context.files, bool(settings.rows))
        strides = (settings.stride, settings.evaluation_stride, settings.evaluation_stride)
        training, validation, test = windows(market, settings.lookback, strides, settings.rows)

        def build(gaussian: bool) -> nn.Module:
            trunk = AttentionMLP(market.panel.features.shape[1], settings)
            return Regressor(trunk, settings.hidden[-1], gaussian)

        return Problem(training, validation, test, build)

    @keep_latest
    def _market(self, files: Files, subset: bool) -> Market:
        return self.load(files.data_dir, subset)


_SETTINGS = MarketSettings(
    lookback=64,
    stride=16,
    evaluation_stride=16,
    layers=2,
    width=64,
    hidden=[128, 64],
    dropout=0.1,
    epochs=30,
    patience=3,
    batch_size=1024,
    learning_rate=5e-4,
    optimizer="adamw",
    weight_decay=0.01,
)
# A four-hundredth of Jane Street's rows: every day is used, by a smaller model.
_DAILY = replace(_SETTINGS, stride=1, evaluation_stride=1)
_SMALL = replace(_DAILY, layers=1, width=16, hidden=[32, 16], learning_rate=2e-3)
_TINY = {"rows": 200, "stride": 1, "evaluation_stride": 1, "width": 8, "hidden": [8], "epochs": 1}
_PROFILES = {"smoke": ProfileOverrides(_TINY), "cpu": ProfileOverrides(alphas=(0.02, 0.08, 0.32))}
_STUDIES = ("table1", "table12", "controls")


def _protocol(settings: MarketSettings, seconds: float, *choices: str) -> TrainingProtocol:
    return TrainingProtocol(
        settings,
        seeds=3,
        alphas=(0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32),
        seconds=seconds,
        metrics=("weighted_r2",),
        choices=(*choices, "L2 stands for the weighted MSE, and pairs are not weighted"),
    )


JANE_STREET = Markets(
    name="janestreet",
    title="Jane Street",
    source=janestreet.SOURCE,
    load=jane_street,
    full=_protocol(
        _SETTINGS,
        12_000,
        "the paper gives no sizes for the model, and ours are not tuned",
        "validation and test take whole days; gaps are filled with the training mean",
    ),
    profiles=_PROFILES,
    appears_in=_STUDIES,
    memory_gb=18,
)
STOCKNET = Markets(
    name="stocknet",
    title="StockNet",
    stands_in_for="Jane Street",
    source=stocknet.SOURCE,
    load=stocks,
    full=_protocol(
        _SMALL,
        25,
        "the target is the next day's return in percent, weighted by past traded value",
        "dates are split 70/15/15 in order",
    ),
    profiles=_PROFILES,
    appears_in=_STUDIES,
)
