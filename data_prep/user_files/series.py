"""Turn a table into a series sorted by time, and report how regular it is."""

from dataclasses import dataclass
from datetime import timezone
from typing import get_args

import numpy as np
import pandas as pd

from data_prep.errors import DataError
from data_prep.user_files import names
from data_prep.user_files.dates import utc_note
from data_prep.user_files.options import Repeats
from data_prep.user_files.table import Table

_LONGEST_GAP_IN_YEARS, _LATEST_START = 20, 2040
_DAYS_TO_SHOW_A_WEEK = 21


@dataclass(frozen=True)
class TimeSeries:
    """A multivariate series. Nothing is filled in: gaps stay gaps and empty cells stay NaN.

    Attributes:
        frame: The number and boolean columns as float64, indexed by rising, distinct times.
        step: The usual step, which may be a calendar one: months, month ends or some weekdays.
        gaps: The number of times on the grid of `step` that have no row.
        off_grid: The number of rows whose time is not on that grid.
        left_out, notes: The table's, with those of this step added.
        zone: The offset from UTC in which the times are, if the file has zones and times of day.
    """

    frame: pd.DataFrame
    step: pd.offsets.BaseOffset
    gaps: int
    off_grid: int
    left_out: dict[str, int]
    notes: list[str]
    zone: timezone | None = None

    def next_times(self, count: int) -> pd.DatetimeIndex:
        times = pd.date_range(self.frame.index[-1] + self.step, periods=count, freq=self.step)
        return times.tz_localize(self.zone)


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

    times, zone = _local_times(table, time_column)
    # Dates that were filled in ahead of the values are not data.
    ahead = times > times[table.frame[channels].notna().any(axis=1)].max()
    table, times = table.leave_out(ahead, "no values yet"), times[~ahead]
    notes = [note for note in table.notes if note != utc_note(time_column)]
    if unused := [name for name in read if name != time_column and name not in channels]:
        notes.append(f"Left out, since they hold no numbers: {names.listing(unused)}.")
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
    return TimeSeries(frame, step, gaps, off_grid, table.left_out, notes, zone)


def _local_times(table: Table, name: str) -> tuple[pd.Series, timezone | None]:
    """Days follow the local clock through its changes; shorter steps keep the last offset."""
    times, column = table.frame[name], table.columns.get(name)
    if column is None or times.empty:
        return times, None
    if not column.has_century:
        return _in_one_run(times), None
    if column.offsets is None:
        return times, None
    offsets = column.offsets[times.index]
    if (times + offsets).dt.time.nunique() == 1:
        return (times + offsets).rename(name), None
    last = offsets[times.idxmax()]
    return times + last, timezone(last.to_pytimedelta())


def _in_one_run(times: pd.Series) -> pd.Series:
    """Two-digit years were read as 1969 to 2068. A series has no gap of decades, and is past."""
    years = np.unique(times.dt.year)
    starts = years[np.diff(years, prepend=0) > _LONGEST_GAP_IN_YEARS]
    earlier = (times.dt.year >= starts[-1]) & (starts[-1] > _LATEST_START)
    return times.mask(earlier, times - pd.DateOffset(years=100))


def _repeated_time(table: Table, times: pd.Series) -> DataError:
    second = times.duplicated().idxmax()
    first = (times == times.loc[second]).idxmax()
    return DataError(
        f"Column {times.name!r} repeats {times.loc[second]}, on {table.where(first)} and "
        f"{table.where(second)}. If another column has the rest of the time, name both, as in "
        "--date date --date hour. If the file stacks several series, give each a column of its "
        "own. Otherwise merge such rows with --repeats mean, sum, first or last."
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
    if one_clock_time and step.days < 7 and (week := _working_week(times, step)):
        days = times.to_numpy().astype("datetime64[D]")
        counts = np.busday_count(days[0], days, week).astype(float)
        usual = week == "1111100"
        return pd.offsets.BDay() if usual else pd.offsets.CDay(weekmask=week), counts
    if step % pd.Timedelta(days=1) == pd.Timedelta(0):
        return pd.offsets.Day(step.days), positions
    return pd.tseries.frequencies.to_offset(step), positions


def _working_week(times: pd.DatetimeIndex, step: pd.Timedelta) -> str | None:
    """The weekdays that occur, as NumPy's mask, unless all do."""
    span, occur = (times[-1] - times[0]).days, set(times.day_of_week)
    if span >= _DAYS_TO_SHOW_A_WEEK:
        return "".join(str(int(day in occur)) for day in range(7)) if len(occur) < 7 else None
    return "1111100" if step.days == 1 and span >= 7 and max(occur) < 5 else None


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
