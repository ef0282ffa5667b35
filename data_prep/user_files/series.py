"""Turn a table into series with one row for each time step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timezone
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from data_prep.errors import DataError
from data_prep.user_files import names
from data_prep.user_files.dates import utc_note
from data_prep.user_files.options import Repeats
from data_prep.user_files.steps import Step, find_step
from data_prep.user_files.table import Table

_LONGEST_GAP_IN_YEARS, _LATEST_START = 20, 2040
MOST_SERIES = 10_000


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """One id's rows, or all of a file without ids, each moved to its nearest step."""

    key: tuple[str, ...]  # its value in each id column
    times: np.ndarray
    values: np.ndarray  # (steps, columns), with NaN where one is missing
    step: Step
    zone: timezone | None  # of `times`, if the file has zones and times of day
    rows: int
    gaps: int  # steps that have no row
    unused: int  # rows whose step has a nearer one

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def filled(self) -> np.ndarray:
        """The values, with the last one repeated in gaps. Interpolation would leak the future."""
        return pd.DataFrame(self.values).ffill().bfill().to_numpy()

    def next_times(self, count: int) -> pd.DatetimeIndex:
        numbers = self.step.locate(self.times)[0][-1] + 1 + np.arange(count)
        return pd.DatetimeIndex(self.step.times(numbers, self.times)).tz_localize(self.zone)


def to_series(
    table: Table,
    time_column: str,
    ids: Sequence[str] = (),
    repeats: Repeats | None = None,
    step: Step | None = None,
) -> tuple[list[TimeSeries], list[str], Table]:
    """Return a series for each value of the text columns `ids`, and their columns' names.

    The table comes back too, with notes on this step and the count of rows that it left out.
    `repeats` says how to merge rows that share a time.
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
    if empty := [name for name in ids if table.frame[name].isna().all()]:
        raise DataError(f"Column {empty[0]!r} is empty, so it cannot tell the series apart.")
    table = table.leave_out(table.frame[list(ids)].isna().any(axis=1), "no id")
    channels = [name for name, kind in table.kinds.items() if kind in ("number", "boolean")]
    if not channels:
        raise DataError(f"No column holds numbers. The columns found: {names.listing(read)}.")

    times, zone = _local_times(table, time_column)
    codes, keys = _number_series(table.frame[list(ids)])
    # Dates that were filled in ahead of the values are not data.
    with_values = times.where(table.frame[channels].notna().any(axis=1))
    ahead = ~(times <= with_values.groupby(codes).transform("max")).to_numpy()
    table, times, codes = table.leave_out(ahead, "no values yet"), times[~ahead], codes[~ahead]
    notes = [note for note in table.notes if note != utc_note(time_column)]
    if unused := [name for name in read if name not in (time_column, *channels, *ids)]:
        notes.append(f"Left out, since they hold no numbers: {names.listing(unused)}.")
    index = pd.MultiIndex.from_arrays([codes, pd.DatetimeIndex(times)])
    frame = table.frame[channels].astype("float64").set_axis(index)
    if index.has_duplicates:
        if repeats is None:
            raise _repeated_time(table, times, index)
        by_time = frame.groupby(level=[0, 1])
        frame = by_time.sum(min_count=1) if repeats == "sum" else by_time.agg(repeats)
        notes.append(f"Merged {len(times):,} rows into {len(frame):,} times ({repeats}).")
    frame = frame.sort_index()
    codes, stamps = (frame.index.get_level_values(level).to_numpy() for level in (0, 1))
    groups = np.split(np.arange(len(frame)), np.flatnonzero(np.diff(codes)) + 1)
    if len(longest := max(groups, key=len)) < 2:
        raise DataError(
            f"A series needs at least two times, and column {time_column!r} has {len(longest)}"
            f"{' for each id' * bool(ids)}. The columns found: {names.listing(table.header)}."
        )
    step, values = step or find_step(stamps[longest], stamps), frame.to_numpy()
    series = [_on_grid(keys[codes[x[0]]], stamps[x], values[x], step, zone) for x in groups]
    notes += _irregularities(series, [stamps[rows] for rows in groups])
    return series, channels, replace(table, notes=notes)


def _on_grid(
    key: tuple[str, ...], times: np.ndarray, values: np.ndarray, step: Step, zone: timezone | None
) -> TimeSeries:
    """Give each step its nearest row, from the first row that has a value."""
    launch = (~np.isnan(values)).any(axis=1).argmax()
    numbers, distance = (each[launch:] for each in step.locate(times))
    by_distance = np.argsort(distance, kind="stable")
    taken, nearest = np.unique(numbers[by_distance], return_index=True)
    # One stray date in the far past must not make millions of steps.
    grid = np.arange(max(taken[0], taken[-1] + 1 - 2 * len(numbers)), taken[-1] + 1)
    placed, inside = np.full((len(grid), values.shape[1]), np.nan), taken >= grid[0]
    placed[taken[inside] - grid[0]] = values[launch:][by_distance[nearest[inside]]]
    gaps, unused = int(np.ptp(taken)) + 1 - len(taken), len(numbers) - len(taken)
    return TimeSeries(key, step.times(grid, times), placed, step, zone, len(times), gaps, unused)


def _number_series(ids: pd.DataFrame) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Return the number of each row's series, and the series' ids in sorted order."""
    if ids.columns.empty:
        return np.zeros(len(ids), int), [()]
    codes, keys = pd.MultiIndex.from_frame(ids).factorize(sort=True)
    if len(keys) > MOST_SERIES:
        raise DataError(
            f"--id gives {len(keys):,} series, and the limit is {MOST_SERIES:,}. Save a part of "
            "the file."
        )
    return codes, list(keys)


def _local_times(table: Table, name: str) -> tuple[pd.Series, timezone | None]:
    """Undo the move to UTC: days follow the local clock, and shorter steps the last offset."""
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
    """Move two-digit years, read as 1969 to 2068, back a century if they lie in the future."""
    years = np.unique(times.dt.year)
    starts = years[np.diff(years, prepend=0) > _LONGEST_GAP_IN_YEARS]
    earlier = (times.dt.year >= starts[-1]) & (starts[-1] > _LATEST_START)
    return times.mask(earlier, times - pd.DateOffset(years=100))


def _repeated_time(table: Table, times: pd.Series, index: pd.MultiIndex) -> DataError:
    second = times.index[index.duplicated().argmax()]
    first = times.index[index.isin([index[index.duplicated()][0]]).argmax()]
    return DataError(
        f"Column {times.name!r} repeats {times.loc[second]}, on {table.where(first)} and "
        f"{table.where(second)}. If another column has the rest of the time, name both, as in "
        "--date date --date hour. If the file stacks several series, name the columns that tell "
        "them apart with --id. Otherwise merge such rows with --repeats mean, sum, first or last."
    )


def _irregularities(series: list[TimeSeries], row_times: list[np.ndarray]) -> list[str]:
    """Write a note on the steps without a row, and one on the rows between steps."""
    gaps, strays, step = [], [], series[0].step
    for each, times in zip(series, row_times, strict=True):
        numbers, distance = step.locate(times)
        where = f", in {names.listing(each.key)}" * bool(each.key)
        gaps += [(time, where) for time in times[:-1][np.diff(numbers) > 1][:1]]
        strays += [(time, where) for time in times[(distance > 0) | pd.Index(numbers).duplicated()]]
    notes = []
    if count := sum(each.gaps for each in series):
        notes.append(
            f"Gaps: at the usual step ({step}), {count:,} times have no row. The first gap "
            f"follows {pd.Timestamp(gaps[0][0])}{gaps[0][1]}."
        )
    if strays:
        notes.append(
            f"Irregular steps: {len(strays):,} times are off the usual step ({step}). The first is "
            f"{pd.Timestamp(strays[0][0])}{strays[0][1]}. Each step takes its nearest row."
        )
    return notes
