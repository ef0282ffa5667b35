"""Panels: many short series of different lengths and scales, which one network learns from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.common.cache import keep_latest
from benchmarks.common.fingerprint import fingerprint
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.timeseries import contest, data
from benchmarks.timeseries.backbone import SeriesSettings, builder

_ROWS_PER_SERIES = 100  # turns a subset's rows into a number of series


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
        lookback, horizon = settings.lookback, settings.horizon
        training, validation, test = data.panel_windows(series, lookback, horizon, unused)
        build, naive = builder(contest.WINDOW_MLP, settings), contest.yardsticks(test, self.season)
        return Problem(training, validation, test, build, yardsticks=naive)

    @keep_latest
    def _series(self, files: Files, limit: int) -> list[np.ndarray]:
        series = self.load(files)
        return sorted(series, key=len)[-max(1, limit // _ROWS_PER_SERIES) :] if limit else series
