"""Panels: many short series of different lengths and scales, which one network learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adaprl.samples import Batch
from benchmarks.common.cache import keep_latest
from benchmarks.common.fingerprint import fingerprint
from benchmarks.common.splits import require_samples
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.timeseries import contest
from benchmarks.timeseries.backbone import SeriesSettings, builder

_ROWS_PER_SERIES = 100  # turns a subset's rows into a number of series


@dataclass(frozen=True)
class Windows:
    """Sample k forecasts from ``origins[k]`` in the joined series, as one channel without dates."""

    values: Tensor
    origins: Tensor
    lookback: int
    horizon: int

    def __len__(self) -> int:
        return len(self.origins)

    def batch(self, rows: Tensor) -> Batch:
        steps = self.origins[rows, None] + torch.arange(-self.lookback, self.horizon)
        past, future = self.values[steps].split([self.lookback, self.horizon], dim=1)
        calendar = past.new_zeros(()).expand(len(past), 4, self.lookback)
        return Batch((past[:, None], calendar), future[..., None])


def windows(
    series: Sequence[np.ndarray], lookback: int, horizon: int, unused: int
) -> list[Windows]:
    """Without its last `unused` values, a series ends in one validation and one test horizon.

    Each is scaled by its own training part. One too short for a training window sits out.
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
    joined = torch.tensor(np.concatenate(scaled), dtype=torch.float32)
    return [Windows(joined, torch.from_numpy(part), lookback, horizon) for part in parts]


@dataclass(frozen=True, kw_only=True, eq=False)
class Panel(TrainedDataset[SeriesSettings]):
    load: Callable[[Files], list[np.ndarray]]
    season: int
    split_at_random: bool = False
    forecasts = True
    has_features = False

    def count(self, settings: SeriesSettings, files: Files) -> Description:
        series = self._series(files, settings.rows)
        identity = fingerprint(np.concatenate(series), np.array(list(map(len, series))))
        return Description(identity, sum(map(len, series)), len(series), settings.lookback)

    def problem(self, settings: SeriesSettings, seed: int, context: Context) -> Problem:
        """The origins are at the last three horizons."""
        unused = settings.horizon * (len(contest.ORIGINS) - 1 - (settings.repeat or 0))
        series = self._series(context.files, settings.rows)
        training, validation, test = windows(series, settings.lookback, settings.horizon, unused)
        build, naive = builder(contest.WINDOW_MLP, settings), contest.yardsticks(test, self.season)
        return Problem(training, validation, test, build, yardsticks=naive)

    @keep_latest
    def _series(self, files: Files, limit: int) -> list[np.ndarray]:
        series = self.load(files)
        return sorted(series, key=len)[-max(1, limit // _ROWS_PER_SERIES) :] if limit else series
