"""Turn a table into a series sorted by time, and report how regular it is."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from data_prep.errors import DataError
from data_prep.user_files import names
from data_prep.user_files.options import Repeats
from data_prep.user_files.table import Table


@dataclass(frozen=True)
class TimeSeries:
    """A multivariate series. Nothing is filled in: gaps stay gaps and empty cells stay NaN.

    Attributes:
        frame: The number and boolean columns as float64, indexed by rising, distinct times.
        step: The usual step, which may be a calendar one: months, month ends or weekdays.
        gaps: The number of times on the grid of `step` that have no row.
        off_grid: The number of rows whose time is not on that grid.
        left_out, notes: The table's, with those of this step added.
    """

    frame: pd.DataFrame
    step: pd.offsets.BaseOffset
    gaps: int
    off_grid: int
    left_out: dict[str, int]
    notes: list[str]

    def next_times(self, count: int) -> pd.DatetimeIndex:
        return pd.date_range(self.frame.index[-1] + self.step, periods=count, freq=self.step)


def to_series(table: Table, time_column: str, repeats: Repeats | None = None) -> TimeSeries:
    """Sort `table` by `time_column`; `repeats` says how to merge rows that share a time.

    Read the table with `read_table(path, {time_column: "date"}, others=True)`.
    """
    if repeats not in (None, *get_args(Repeats)):
        raise DataError(f"--repeats takes mean, sum, first or last, not {repeats!r}.")
    read = list(table.kinds)
    time_column = read[names.find(time_column, read)]
    if table.kinds[time_column] != "date":
        raise DataError(
            f"Column {time_column!r} holds no dates. The columns found: "
            f"{names.listing(table.header)}."
        )
    table = table.leave_out(table.frame[time_column].isna(), "no time")
    channels = [name for name, kind in table.kinds.items() if kind in ("number", "boolean")]
    if not channels:
        raise DataError(f"No column holds numbers. The columns found: {names.listing(read)}.")

    notes = list(table.notes)
    if unused := [name for name in read if name != time_column and name not in channels]:
        notes.append(f"Left out, since they hold no numbers: {names.listing(unused)}.")
    times = table.frame[time_column]
    frame = table.frame[channels].astype("float64").set_axis(pd.DatetimeIndex(times))
    if times.duplicated().any():
        if repeats is None:
            raise _repeated_time(table, times)
        by_time = frame.groupby(level=0)
        frame = by_time.sum(min_count=1) if repeats == "sum" else by_time.agg(repeats)
        notes.append(f"Merged {len(times):,} rows into {len(frame):,} times ({repeats}).")
    frame = frame.sort_index()
    if len(frame) < 2:
        raise DataError(
            f"A series needs at least two times, and column {time_column!r} has {len(frame)}. "
            f"The columns found: {names.listing(table.header)}."
        )
    step, positions = _find_step(frame.index)
    gaps, off_grid = _report_irregularities(frame.index, step, positions, notes)
    return TimeSeries(frame, step, gaps, off_grid, table.left_out, notes)


def _repeated_time(table: Table, times: pd.Series) -> DataError:
    second = times.duplicated().idxmax()
    first = (times == times.loc[second]).idxmax()
    return DataError(
        f"Column {times.name!r} repeats {times.loc[second]}, on {table.where(first)} and "
        f"{table.where(second)}. Merge such rows with --repeats mean, sum, first or last. If the "
        "file stacks several series, give each a column of its own."
    )


def _find_step(times: pd.DatetimeIndex) -> tuple[pd.offsets.BaseOffset, np.ndarray]:
    """Return the usual step, and each time as a count of steps (NaN if it is off that grid)."""
    one_clock_time = (times - times.normalize()).nunique() == 1
    month_ends = times.is_month_end.all()
    if one_clock_time and (month_ends or times.day.nunique() == 1):
        months, positions = _count_steps((12 * times.year + times.month).to_numpy())
        if month_ends:
            return pd.offsets.MonthEnd(months), positions
        return pd.DateOffset(months=months), positions
    microseconds, positions = _count_steps(times.as_unit("us").to_numpy().astype(np.int64))
    step = pd.Timedelta(microseconds=microseconds)
    is_daily = one_clock_time and step == pd.Timedelta(days=1)
    if is_daily and times.day_of_week.max() < 5 and (times[-1] - times[0]).days >= 7:
        days = times.to_numpy().astype("datetime64[D]")
        return pd.offsets.BusinessDay(), np.busday_count(days[0], days).astype(float)
    if step % pd.Timedelta(days=1) == pd.Timedelta(0):
        return pd.offsets.Day(step.days), positions
    return pd.tseries.frequencies.to_offset(step), positions


def _count_steps(ticks: np.ndarray) -> tuple[int, np.ndarray]:
    step = _most_common(np.diff(ticks))
    counts, phases = np.divmod(ticks - ticks[0], step)
    return step, np.where(phases == _most_common(phases), counts, np.nan)


def _most_common(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _report_irregularities(
    times: pd.DatetimeIndex, step: pd.offsets.BaseOffset, positions: np.ndarray, notes: list[str]
) -> tuple[int, int]:
    on_grid = ~np.isnan(positions)
    skipped = np.diff(positions[on_grid]) - 1
    gaps, off_grid = int(skipped.sum()), int((~on_grid).sum())
    usual = f"{step.kwds['months']} months" if "months" in step.kwds else step.freqstr
    if gaps:
        notes.append(
            f"Gaps: at the usual step ({usual}), {gaps:,} times have no row. The first gap "
            f"follows {times[on_grid][(skipped > 0).argmax()]}."
        )
    if off_grid:
        notes.append(
            f"Irregular steps: {off_grid:,} times are off the usual step ({usual}). The first is "
            f"{times[~on_grid][0]}."
        )
    return gaps, off_grid
