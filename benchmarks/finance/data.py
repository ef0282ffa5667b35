"""Windows over each symbol's own past, cut from one array of features."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from adaprl.samples import Batch
from benchmarks.common.fingerprint import fingerprint
from benchmarks.common.splits import require_samples, shuffled
from data_prep import janestreet, stocknet
from data_prep.panel import Panel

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
class Windows:
    """Sample k is the ``length`` rows that end at ``ends[k]``, with that last row's target."""

    panel: Panel
    ends: Tensor
    length: int

    def __len__(self) -> int:
        return len(self.ends)

    def batch(self, rows: Tensor) -> Batch:
        ends = self.ends[rows]
        steps = ends[:, None] + torch.arange(1 - self.length, 1)
        features, target, weight = map(
            torch.from_numpy, (self.panel.features, self.panel.target, self.panel.weight)
        )
        return Batch((features[steps],), target[ends], weight[ends])


def jane_street(data_dir: Path, subset: bool) -> Market:
    last_day = SKIPPED_DAYS + _SUBSET_DAYS if subset else None
    panel = janestreet.load(data_dir, first_day=SKIPPED_DAYS, last_day=last_day)
    skipped = f"rows are counted without the first {SKIPPED_DAYS} days"
    return replace(prepare(panel, last_days_at_random(panel.day)), notes=(skipped,))


def stocks(data_dir: Path, subset: bool) -> Market:
    """Known by its prices: the features are logarithms, which processors round differently."""
    panel = stocknet.load(data_dir)
    market = prepare(panel, by_date(panel.day))
    prices = (stock.sort_index().reset_index() for stock in stocknet.read_stocks(data_dir))
    return replace(market, fingerprint=fingerprint(*prices), former_fingerprint=market.fingerprint)


def last_days_at_random(day: np.ndarray) -> np.ndarray:
    """The last 100 days, halved at random. Whole days, since neighbouring rows are alike."""
    days = np.unique(day)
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


def windows(market: Market, length: int, strides: tuple[int, ...], limit: int = 0) -> list[Windows]:
    """Training, validation and test windows, each with its own stride."""
    symbol = market.panel.symbol
    ends = np.flatnonzero(symbol[: max(0, len(symbol) - length + 1)] == symbol[length - 1 :])
    ends += length - 1
    parts = [ends[market.part[ends] == part][::stride] for part, stride in enumerate(strides)]
    if limit:
        parts = [rows[shuffled(len(rows))[:limit]] for rows in parts]
    return [
        Windows(market.panel, torch.from_numpy(rows.copy()), length)
        for rows in require_samples(parts)
    ]
