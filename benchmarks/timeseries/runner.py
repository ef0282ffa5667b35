"""The two kinds of forecasting data set, under the paper's protocol or the leaderboard's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adaprl.samples import Samples
from benchmarks.common.cache import keep_latest
from benchmarks.common.provenance import fingerprint
from benchmarks.common.splits import shuffled
from benchmarks.core.dataset import (
    Backbone,
    Context,
    Description,
    Example,
    Files,
    Problem,
    TrainedDataset,
)
from benchmarks.core.protocol import Grid, TrainingProtocol, Values, leaderboard_protocol
from benchmarks.timeseries import data
from benchmarks.timeseries.backbone import SeriesSettings, builder
from benchmarks.timeseries.networks import ITRANSFORMER, WINDOW_MLP

ORIGINS = (55, 70, 85)  # where the leaderboard's test periods start, in percent of the rows
_VALIDATED, _TESTED = 10, 15  # the periods' lengths, likewise
_MOST_VALIDATED = 4096  # windows, in the leaderboard
_SUBSET_CHANNELS = 8
_ROWS_PER_SERIES = 100  # turns a subset's rows into a number of a panel's series


def by_fifths(rows: int) -> tuple[int, ...]:
    return rows * 3 // 5, rows * 4 // 5, rows


def leaderboard_borders(repeat: int, rows: int) -> tuple[int, ...]:
    """Return the rows at which training, validation and test end."""
    return tuple(rows * (ORIGINS[repeat] + shift) // 100 for shift in (-_VALIDATED, 0, _TESTED))


def series_leaderboard(
    lookback: int, horizon: int, backbone: Backbone | None = None
) -> TrainingProtocol:
    """Return the leaderboard's protocol for series: 1,000 or 4,000 steps, validated 20 times."""
    backbone = backbone or WINDOW_MLP
    own: dict[str, Any] = {"learning_rate": 0.0, **backbone.settings, "batch_size": 64}
    own |= {"backbone": backbone.name, "lookback": lookback, "horizon": horizon}
    settings = SeriesSettings(
        **own, dropout=0.0, epochs=20, patience=20, evaluation_batch_size=1024
    )
    lengths: Grid = {"steps_per_epoch": (50, 200)}
    seconds = 1.2 + (lookback + 4 * horizon) / 300
    return leaderboard_protocol(settings, (0.001, 0.003, 0.01), lengths, seconds, ("mse", "mae"))


def _leaderboard_problem(
    parts: Sequence[data.Windows], season: int, settings: SeriesSettings, context: Context
) -> Problem:
    """Return the problem on windows that hold one series each."""
    training, validation, test = parts
    # Twenty passes over every validation window could cost more than the training itself.
    kept = np.sort(shuffled(len(validation))[:_MOST_VALIDATED])
    validation = replace(validation, starts=validation.starts[torch.from_numpy(kept)])
    season = season if season <= settings.lookback else 1
    naive = {"seasonal-naive": lambda: [seasonal_naive(x, season) for x in (validation, test)]}
    build = builder(context.backbone or WINDOW_MLP, settings)
    return Problem(training, validation, test, build, baselines=naive)


def seasonal_naive(samples: Samples, season: int) -> Tensor:
    """Forecast by repeating each window's last season."""
    (values, _), target, _ = samples.batch(torch.arange(len(samples)))
    return values[..., torch.arange(target.shape[1]) % season - season].mT


@dataclass(frozen=True, kw_only=True, eq=False)
class Forecasting(TrainedDataset[SeriesSettings]):
    season: int = 24  # of the naive forecast
    split_at_random: bool = False
    domain = "forecasting"
    forecasts = True
    has_features = False

    @classmethod
    def takes_backbone(cls, backbone: Backbone) -> bool:
        return backbone.for_series is not None


@dataclass(frozen=True, kw_only=True, eq=False)
class Series(Forecasting):
    """Channels on one time axis. They are forecast together, except in the leaderboard."""

    load: Callable[[Files], pd.DataFrame]  # a column per channel, indexed by time
    # From the number of rows: where training, validation and test end.
    borders: Callable[[int], tuple[int, ...]] = by_fifths
    horizons: tuple[int, ...] = (96, 192, 336, 720)
    # By backbone, the settings at each horizon; an unlisted horizon takes the next longer one's.
    scripts: Mapping[str, Sequence[Values]] = field(default_factory=dict)
    training_size: tuple[int, int] = (8400, 7)  # windows and channels, for the cost
    affordable: bool = True  # cheap enough for the sweeps and controls on a CPU

    def leaderboard(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        return series_leaderboard(self.full.settings.lookback, self.horizons[0], backbone)

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        backbone, horizon = backbone or ITRANSFORMER, variant.get("horizon", self.horizons[0])
        scripts = self.scripts.get(backbone.name, [backbone.settings])
        script = scripts[min(sum(horizon > each for each in self.horizons), len(scripts) - 1)]
        settings = replace(self.full.settings, **script, backbone=backbone.name, horizon=horizon)
        return replace(self.full, settings=settings, seconds=self._seconds(backbone, settings))

    def count(self, settings: SeriesSettings, files: Files) -> Description:
        frame = self._frame(files, settings.rows)
        identity = fingerprint(frame.reset_index(drop=True), data.calendar(frame.index).numpy())
        notes = ("only a fragment of the file is here",) if files.fragment else ()
        rows, channels = frame.shape
        return Description(identity, rows, channels, channels * self.horizons[-1], notes)

    def problem(self, settings: SeriesSettings, seed: int, context: Context) -> Problem:
        frame = self._frame(context.files, settings.rows)
        if settings.repeat is not None:
            ends = leaderboard_borders(settings.repeat, len(frame))
            parts = data.windows(frame, ends, settings.lookback, settings.horizon)
            apart = [part.by_channel() for part in parts]
            return _leaderboard_problem(apart, self.season, settings, context)
        ends = (by_fifths if settings.rows else self.borders)(len(frame))
        training, validation, test = data.windows(frame, ends, settings.lookback, settings.horizon)
        # Fixed in advance, so that no plot is picked for its looks.
        middle = len(test) // 2
        history = test.batch(torch.tensor([middle])).inputs[0][0, -1]
        example = Example(middle, -1, history) if "figure8" in self.appears_in else None
        build = builder(context.backbone or ITRANSFORMER, settings)
        return Problem(training, validation, test, build, example=example)

    @keep_latest
    def _frame(self, files: Files, limit: int) -> pd.DataFrame:
        frame = self.load(files)
        return frame.iloc[:limit, :_SUBSET_CHANNELS] if limit else frame

    def _seconds(self, backbone: Backbone, settings: SeriesSettings) -> float:
        """Estimate a run: eight epochs of matrix products at 150 GFLOP/s, plus 15 ms a step."""
        windows, channels = self.training_size
        if backbone.seconds_per_window:
            return windows * channels * backbone.seconds_per_window(settings)
        tokens, width = channels + (0 if settings.attention is False else 4), settings.width
        per_layer = width * (3 * width + 2 * settings.feed_forward + settings.horizon)
        operations = 6.7 * windows * tokens * settings.layers * per_layer
        return 8 * (operations / 150e9 + 0.015 * windows / settings.batch_size)


@dataclass(frozen=True, kw_only=True, eq=False)
class Panel(Forecasting):
    """Many short series that share one network. The repeats test on their last three horizons."""

    load: Callable[[Files], list[np.ndarray]]

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        return series_leaderboard(self.full.settings.lookback, self.full.settings.horizon, backbone)

    def count(self, settings: SeriesSettings, files: Files) -> Description:
        series = self._series(files, settings.rows)
        identity = fingerprint(np.concatenate(series), np.array(list(map(len, series))))
        return Description(identity, sum(map(len, series)), len(series), settings.lookback)

    def problem(self, settings: SeriesSettings, seed: int, context: Context) -> Problem:
        unused = settings.horizon * (len(ORIGINS) - 1 - (settings.repeat or 0))
        series = self._series(context.files, settings.rows)
        parts = data.panel_windows(series, settings.lookback, settings.horizon, unused)
        return _leaderboard_problem(parts, self.season, settings, context)

    @keep_latest
    def _series(self, files: Files, limit: int) -> list[np.ndarray]:
        series = self.load(files)
        return sorted(series, key=len)[-max(1, limit // _ROWS_PER_SERIES) :] if limit else series
