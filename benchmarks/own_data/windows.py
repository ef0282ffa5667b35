"""Rolling forecast origins in a user's series, and the scales that errors are measured in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from benchmarks.own_data.series import SeriesProblem, is_intermittent, part_ends
from benchmarks.timeseries import data
from data_prep.user_files import TimeSeries

TRAINING, VALIDATION, TEST = range(3)
_RECENT_SEASONS, _FEWEST_RECENT_STEPS = 3, 12


@dataclass(frozen=True)
class Origins:
    """The steps from which forecasts start, sorted by series, with their windows."""

    series: np.ndarray  # for each origin, the number of its series
    steps: np.ndarray
    windows: data.Windows  # scaled for the networks
    unscaled: np.ndarray  # `windows.values` in the series' own units, as float64
    possible: int  # how many origins there were to sample from

    def by_series(self, values: np.ndarray) -> list[np.ndarray]:
        """Split an array that has a row for each origin."""
        return np.split(values, np.flatnonzero(np.diff(self.series)) + 1)

    def targets(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what followed each origin, and its weight; both (origins, horizon, channels)."""
        windows = self.windows
        assert windows.weights is not None
        ahead = windows.starts.numpy()[:, None] + windows.lookback + np.arange(windows.horizon)
        return self.unscaled[ahead], windows.weights.numpy()[ahead].astype(float)


class ScaledSeries:
    """The series that methods learn from. Each scale is shaped (series, 1, channels)."""

    def __init__(self, problem: SeriesProblem, metric: str) -> None:
        self.problem = problem
        scales = np.array([_scales(each) for each in problem.learnt])[:, :, None]
        self.mean, self.deviation, self.naive_error = scales.swapaxes(0, 1)
        self.unit = self.naive_error if metric == "mase" else self.deviation

    def for_training(self, part: int, most: int) -> Origins:
        """Sample origins whose whole horizon lies before the end of `part`."""
        problem = self.problem
        stop = np.array([part_ends(each)[part] for each in problem.learnt])
        last, earliest = stop - problem.horizon, problem.season if problem.ids else problem.lookback
        return self._cut(last.clip(1, earliest), last, stop, most, balanced=False)

    def for_scoring(self, part: int, most: int) -> Origins:
        """Sample origins within `part`. A part shorter than the horizon has one."""
        start, stop = np.array([part_ends(x)[part - 1 : part + 1] for x in self.problem.learnt]).T
        return self._cut(start, np.maximum(start, stop - self.problem.horizon), stop, most)

    def latest(self) -> Origins:
        """Return the origin at the end of each series."""
        ends = np.array([len(each) for each in self.problem.learnt])
        return self._cut(ends, ends, ends, len(ends), balanced=False)

    def _cut(
        self,
        first: np.ndarray,
        last: np.ndarray,
        stop: np.ndarray,
        most: int,
        balanced: bool = True,
    ) -> Origins:
        """Sample each series' origins from `first` to `last`; steps from `stop` on weigh nothing.

        If `balanced`, every series weighs the same, however many origins it has.
        """
        lookback, horizon, season = self.problem.lookback, self.problem.horizon, self.problem.season
        counts = np.maximum(last - first + 1, 0)
        share, generator = min(1.0, most / counts.sum()), np.random.default_rng(0)
        pieces, offset = [], 0
        for k, each in enumerate(self.problem.learnt):
            # At random, since a stride could keep meeting the same hour of the day.
            chosen = np.sort(generator.permutation(counts[k])[: max(1, round(share * counts[k]))])
            steps = np.arange(first[k] - lookback, last[k] + horizon)
            # Before its start, a series repeats its first season, or else its first value.
            before = steps % (season if first[k] >= season else 1)
            rows = np.where(steps < 0, before, np.minimum(steps, stop[k] - 1))
            weight = each.observed[rows] * (steps < stop[k])[:, None]
            if balanced:
                weight = weight / np.minimum(stop[k] - first[k] - chosen, horizon).sum()
            scaled = (each.filled[rows] - self.mean[k]) / self.unit[k]
            per_origin = np.full(len(chosen), k), first[k] + chosen, offset + chosen
            pieces.append((*per_origin, each.filled[rows], scaled, weight, each.times[rows]))
            offset += len(steps)
        joined = map(np.concatenate, zip(*pieces, strict=True))
        series, origins, starts, unscaled, scaled, weight, times = joined
        values, weights = (torch.tensor(x, dtype=torch.float32) for x in (scaled, weight))
        calendar = data.calendar(pd.DatetimeIndex(times))
        windows = data.Windows(values, torch.tensor(starts), lookback, horizon, calendar, weights)
        return Origins(series, origins, windows, unscaled, int(counts.sum()))


def recent_change(series: TimeSeries, origins: np.ndarray, horizon: int) -> np.ndarray:
    """Return the scale of the errors at each origin, so that bounds follow a growing series.

    It is the mean change over a step or over a season, whichever is smaller in training. A random
    walk has too few separate changes over a season to give a steady scale.
    """
    recent = max(_RECENT_SEASONS * series.step.season, _FEWEST_RECENT_STEPS, 2 * horizon)
    lags, end = (1, _seasonal_lag(series)), np.array([max(2, part_ends(series)[TRAINING])])
    by_step, by_season = (_mean_change(series, lag, 0, end) for lag in lags)
    lately, ever = (
        np.where(by_step < by_season, *(_mean_change(series, lag, start, origins) for lag in lags))
        for start in (origins - recent, 0)
    )
    # A few quiet weeks are no sign that a series that is often zero has calmed.
    return np.maximum(lately, np.where(is_intermittent(series), 1.0, 0.1) * ever)


def _seasonal_lag(series: TimeSeries) -> int:
    return series.step.season if part_ends(series)[TRAINING] >= 1.5 * series.step.season else 1


def _mean_change(
    series: TimeSeries, lag: int, start: np.ndarray | int, stop: np.ndarray
) -> np.ndarray:
    """Return the mean absolute change over `lag` steps between steps, as (stops, channels)."""
    changes = np.abs(series.filled[lag:] - series.filled[:-lag])
    running = np.vstack([np.zeros((lag + 1, changes.shape[1])), changes.cumsum(axis=0)])
    start = np.maximum(start, lag)
    return (running[stop] - running[start]) / np.maximum(stop - start, 1)[:, None]


def _scales(series: TimeSeries) -> tuple[np.ndarray, ...]:
    """Return the mean, deviation and unit of MASE of the training part, or of all if it is flat."""
    end = part_ends(series)[TRAINING]
    mean, deviation = data.training_scale(series.filled, end)
    training, whole = _mean_change(series, _seasonal_lag(series), 0, np.array([end, len(series)]))
    return mean, deviation, np.maximum(np.where(training > 0, training, whole), 0.01 * deviation)
