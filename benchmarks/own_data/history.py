"""One series on its regular grid, with the scales that its errors are measured in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from benchmarks.own_data.splits import ENDS
from data_prep.user_files import TimeSeries

# A step's usual length in days, and the steps in its season; shorter steps have a daily one.
_SEASONS = {7: 52, 30: 12, 91: 4}
_RECENT_SEASONS, _FEWEST_RECENT_STEPS = 3, 12


@dataclass(frozen=True, eq=False)
class History:
    """Arrays are (steps, targets). A wide file is one history, and a panel has one for each id."""

    key: tuple[str, ...]
    times: pd.DatetimeIndex
    values: np.ndarray  # a missing one repeats the last before it
    observed: np.ndarray
    future: pd.DatetimeIndex
    season: int

    def __len__(self) -> int:
        return len(self.values)

    @property
    def ends(self) -> tuple[int, ...]:
        """Of training, validation and test."""
        return (*(int(end * len(self)) for end in ENDS), len(self))

    @cached_property
    def mean(self) -> np.ndarray:
        return self.values[: self.ends[0]].mean(axis=0)

    @cached_property
    def deviation(self) -> np.ndarray:
        """Of the training part; where that is flat, of all steps, or else 1."""
        deviation = np.ones(self.values.shape[1])
        for rows in (self.values, self.values[: self.ends[0]]):
            deviation = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), deviation)
        return deviation

    @cached_property
    def naive_error(self) -> np.ndarray:
        """MASE's unit: the mean change over a season, in the same part as `deviation`."""
        training, whole = self._mean_change(0, np.array([self.ends[0], len(self)]))
        return np.maximum(np.where(training > 0, training, whole), 0.01 * self.deviation)

    def recent_error(self, origins: np.ndarray) -> np.ndarray:
        """The same just before each origin, so that bounds follow a series that grows or calms."""
        recent = max(_RECENT_SEASONS * self.season, _FEWEST_RECENT_STEPS)
        lately, ever = (self._mean_change(start, origins) for start in (origins - recent, 0))
        return np.maximum(lately, 0.1 * ever)

    def _mean_change(self, start: np.ndarray | int, stop: np.ndarray) -> np.ndarray:
        lag = self.season if self.ends[0] >= 1.5 * self.season else 1
        changes = np.abs(self.values[lag:] - self.values[:-lag])
        running = np.vstack([np.zeros((lag + 1, changes.shape[1])), changes.cumsum(axis=0)])
        start = np.maximum(start, lag)
        return (running[stop] - running[start]) / np.maximum(stop - start, 1)[:, None]


def slots(series: TimeSeries) -> np.ndarray:
    """Each row's nearest step, from 0."""
    nearest = np.floor(series.positions + 0.5).astype(np.int64)
    return nearest - nearest[0]


def on_grid(key: tuple[str, ...], series: TimeSeries, horizon: int, most_steps: int) -> History:
    """Each of the last `most_steps` steps takes the row that is nearest to it."""
    frame, slot = series.frame, slots(series)
    by_distance = np.argsort(np.abs(series.positions - series.positions.round()), kind="stable")
    taken, first = np.unique(slot[by_distance], return_index=True)
    grid = np.arange(max(0, slot[-1] + 1 - most_steps), slot[-1] + 1)
    values = frame.iloc[by_distance[first]].set_axis(taken).reindex(grid)
    ticks = frame.index.as_unit("us").to_numpy().astype(np.int64)
    times = pd.to_datetime(np.interp(grid, slot, ticks).round().astype(np.int64), unit="us")

    anchor = np.flatnonzero(series.positions % 1 == 0).max(initial=0)
    start = frame.index[anchor] + series.step * int(slot[-1] - slot[anchor] + 1)
    future = pd.date_range(start, periods=horizon, freq=series.step).tz_localize(series.zone)
    # Interpolation would let an input see the values that it is to forecast.
    filled = values.ffill().bfill().to_numpy()
    return History(key, times, filled, values.notna().to_numpy(), future, season(series.step))


def season(step: pd.offsets.BaseOffset) -> int:
    """The steps in a day, a week or a year, whichever is the series' shortest cycle; else 1."""
    if isinstance(step, pd.offsets.CustomBusinessDay):
        return int(step.calendar.weekmask.sum())
    if isinstance(step, pd.offsets.BusinessDay):
        return 5
    if "months" in step.kwds or isinstance(step, pd.offsets.MonthEnd):
        months = step.kwds.get("months", step.n)
        return 1 if 12 % months else 12 // months
    days = step.nanos / pd.Timedelta(days=1).value
    return round(1 / days) if days < 1 else 7 if days == 1 else _SEASONS.get(round(days), 1)
