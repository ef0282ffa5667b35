"""Standardise series and cut them into windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adaprl.samples import Batch
from benchmarks.common.splits import require_samples
from data_prep import DataError


@dataclass(frozen=True)
class Windows:
    """Overlapping windows of one series, or of several laid end to end. Only a batch is copied.

    Sample k reads `lookback` steps from ``starts[k]``, and its target is the next `horizon`.
    A batch has the inputs (B, channels, lookback) and (B, 4, lookback), and a target and any
    weights of (B, horizon, channels).
    """

    values: Tensor  # (steps, channels)
    starts: Tensor
    lookback: int
    horizon: int
    calendar: Tensor | None = None  # (steps, 4); zeros stand in for series without dates
    weights: Tensor | None = None  # like `values`

    def __len__(self) -> int:
        return len(self.starts)

    def batch(self, rows: Tensor) -> Batch:
        starts = self.starts.index_select(0, rows)
        past, marks, future, weight = (x if x is None else x[starts] for x in self._views)
        assert past is not None and future is not None
        if marks is None:
            marks = past.new_zeros(()).expand(len(past), 4, self.lookback)
        return Batch((past, marks), future, weight)

    def by_channel(self) -> "Windows":
        """Return a window for each channel of each of these, without the calendar."""
        steps, channels = self.values.shape
        starts = (torch.arange(channels)[:, None] * steps + self.starts).flatten()
        return Windows(self.values.T.reshape(-1, 1), starts, self.lookback, self.horizon)

    def to(self, device: torch.device) -> "Windows":
        moved: dict = {k: x.to(device) for k, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, **moved)

    @cached_property
    def _views(self) -> list[Tensor | None]:
        """The inputs, calendar, targets and weights of every possible start."""
        past = [
            x if x is None else x.unfold(0, self.lookback, 1) for x in (self.values, self.calendar)
        ]
        return past + [
            x if x is None else x[self.lookback :].unfold(0, self.horizon, 1).mT
            for x in (self.values, self.weights)
        ]


def training_scale(values: np.ndarray, training_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's mean and population standard deviation over the training rows.

    A channel that is flat there takes the deviation of all rows, or else 1.
    """
    deviation = np.ones(values.shape[1])
    for rows in (values, values[:training_rows]):
        deviation = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), deviation)
    return values[:training_rows].mean(axis=0), deviation


def calendar(times: pd.DatetimeIndex) -> Tensor:
    """Return (rows, 4) features in [−0.5, 0.5]. As in the backbones' code, none has the minute."""
    shares = [
        times.hour / 23,
        times.day_of_week / 6,
        (times.day - 1) / 30,
        (times.day_of_year - 1) / 365,
    ]
    return torch.tensor(np.stack(shares, axis=1) - 0.5, dtype=torch.float32)


def windows(
    frame: pd.DataFrame, ends: tuple[int, ...], lookback: int, horizon: int
) -> list[Windows]:
    """Cut the parts that end at rows `ends`, the first of which is for training.

    A later part's inputs reach back before it, and its targets never do.
    """
    parts = list(pairwise((lookback, *ends)))
    if len(frame) < ends[-1] or any(stop - start < horizon for start, stop in parts):
        raise DataError(
            f"The series has {len(frame):,} rows, too few for a split at rows "
            f"{', '.join(map(str, ends))} with {lookback} steps in and {horizon} out."
        )
    raw = frame.to_numpy(np.float64)
    mean, deviation = training_scale(raw, ends[0])
    values = torch.tensor((raw - mean) / deviation, dtype=torch.float32)
    # With time as the last axis, each window of a channel is one contiguous run of memory.
    values, marks = values.T.contiguous().T, calendar(frame.index).T.contiguous().T
    return [
        Windows(
            values, torch.arange(start, stop - horizon + 1) - lookback, lookback, horizon, marks
        )
        for start, stop in parts
    ]


def panel_windows(
    series: Sequence[np.ndarray], lookback: int, horizon: int, unused: int
) -> list[Windows]:
    """Cut series that each end in a validation horizon, a test horizon and `unused` values.

    Each is scaled by its own training part. One too short for a training window is left out.
    """
    scaled, start = [], 0
    origins: list[list[int]] = [[], [], []]
    for values in series:
        end = len(values) - unused - 2 * horizon
        if end >= lookback + horizon:
            scaled.append((values - values[:end].mean()) / (values[:end].std() or 1.0))
            origins[0] += range(start + lookback, start + end - horizon + 1)
            origins[1].append(start + end)
            origins[2].append(start + end + horizon)
            start += len(values)
    parts = require_samples([np.array(each) for each in origins])
    joined = torch.tensor(np.concatenate(scaled), dtype=torch.float32)[:, None]
    return [Windows(joined, torch.from_numpy(part) - lookback, lookback, horizon) for part in parts]
