"""Turn a table into series with one row for each time step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import timezone
from functools import cached_property

import numpy as np
import pandas as pd

from data_prep import DataError
from data_prep.user_files import names
from data_prep.user_files.dates import utc_note
from data_prep.user_files.options import ReadOptions
from data_prep.user_files.steps import Step, find_step, parse_step, with_opening_hours
from data_prep.user_files.table import UserTable

_LONGEST_GAP_IN_YEARS, _LATEST_START = 20, 2040
MOST_SERIES, MOST_STEPS = 10_000, 20_000_000
STACKED = ("date", "value")  # the columns that dates across the top turn into


@dataclass(frozen=True)
class Layout:
    """The options that say how a file holds its series."""

    date: Sequence[str]  # none if the dates are the columns' names
    ids: Sequence[str] = ()
    targets: Sequence[str] = ()  # none for every column of numbers
    drop: Collection[str] = ()
    repeats: str | None = None  # how to merge the rows that share a time, or a period of `step`
    step: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    absent: str | None = None  # "zero" or "unknown"
    last: str | None = None  # "drop" or "keep"

    @property
    def time_column(self) -> str:
        return (self.date or STACKED)[0]


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """An evenly spaced series: one id's rows, or a whole file's, each at its nearest step."""

    key: tuple[str, ...]  # its value in each id column
    times: np.ndarray
    values: np.ndarray  # (steps, columns), with NaN where one is missing
    step: Step
    zone: timezone | None  # of `times`, if the file has zones and times of day
    rows: int
    gaps: int  # steps that have no row, unless they were taken as zero
    runs_of_gaps: int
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


def to_series(table: UserTable, layout: Layout) -> tuple[list[TimeSeries], list[str], UserTable]:
    """Return a series for each id, the names of their columns, and the table with new notes."""
    time_column, ids, read = layout.time_column, list(layout.ids), list(table.kinds)
    step = parse_step(layout.step) if layout.step else None
    if layout.repeats not in (None, "mean", "sum", "first", "last"):
        raise DataError(f"--repeats takes mean, sum, first or last, not {layout.repeats!r}.")
    table = table.leave_out(table.frame[time_column].isna(), "no time")
    if empty := [name for name in ids if table.frame[name].isna().all()]:
        raise DataError(f"Column {empty[0]!r} is empty, so it cannot tell the series apart.")
    table = table.leave_out(table.frame[ids].isna().any(axis=1), "no id")
    channels = [name for name, kind in table.kinds.items() if kind in ("number", "boolean")]
    if not channels:
        raise DataError(f"No column holds numbers. The columns found: {names.listing(read)}.")

    times, zone = _local_times(table, time_column)
    codes, keys = _number_series(table.frame[ids])
    # Dates that were filled in ahead of the values are not data.
    with_values = times.where(table.frame[channels].notna().any(axis=1))
    ahead = ~(times <= with_values.groupby(codes).transform("max")).to_numpy()
    table, times, codes = table.leave_out(ahead, "no values yet"), times[~ahead], codes[~ahead]
    notes = [note for note in table.notes if note != utc_note(time_column)]
    if unused := [name for name in read if name not in (time_column, *channels, *ids)]:
        notes.append(f"Left out, since they hold no numbers: {names.listing(unused)}.")
    index = pd.MultiIndex.from_arrays([codes, times])
    if layout.repeats is None and index.has_duplicates:
        raise _repeated_time(table, times, index)
    frame = table.frame[channels].astype("float64").set_axis(index).iloc[np.lexsort([times, codes])]
    if layout.repeats and len(frame):
        frame = _merged(frame, layout, step, notes)
    codes, stamps = (frame.index.get_level_values(level).to_numpy() for level in (0, 1))
    groups = np.split(np.arange(len(frame)), np.flatnonzero(np.diff(codes)) + 1)
    if len(longest := max(groups, key=len)) < 2:
        raise DataError(
            f"A series needs at least two times, and column {time_column!r} has {len(longest)}"
            f"{' for each id' * bool(ids)}. The columns found: {names.listing(table.header)}."
        )
    step = with_opening_hours(step or find_step(stamps[longest], stamps), stamps)
    if layout.absent and np.ptp(step.locate(stamps)[0]) * len(groups) > MOST_STEPS:
        raise DataError(
            f"At a step of {step}, the series would have over {MOST_STEPS:,} steps in all. Sum "
            "the rows over a longer one, as with --step day --repeats sum."
        )
    values, end = frame.to_numpy(), stamps.max()
    series = [
        _on_grid(keys[codes[x[0]]], stamps[x], values[x], step, zone, layout.absent, end)
        for x in groups
    ]
    notes += _irregularities(series, [stamps[rows] for rows in groups])
    if layout.absent == "zero":
        notes.append("A step without a row counts as 0, up to the file's last date.")
    return series, channels, replace(table, notes=notes)


def _merged(
    frame: pd.DataFrame, layout: Layout, step: Step | None, notes: list[str]
) -> pd.DataFrame:
    """Merge the rows of a series that share a time, or a period of `step` if it has several."""
    rows, repeats = len(frame), layout.repeats
    codes, times = (frame.index.get_level_values(level).to_numpy() for level in (0, 1))
    if step:
        starts, ends = step.periods(times)
        periods = pd.MultiIndex.from_arrays([codes, starts])
        if periods.duplicated().sum() > frame.index.duplicated().sum():
            partial = _partial_periods(times, starts, ends, layout) if repeats == "sum" else []
            notes += [f"Left out the period from {x}: the file has only a part." for x in partial]
            frame = frame.set_axis(periods)[~pd.Index(starts).isin(partial)]
    by_time = frame.groupby(level=[0, 1])
    frame = by_time.sum(min_count=1) if repeats == "sum" else by_time.agg(repeats)
    if len(frame) < rows:
        notes.append(f"Merged {rows:,} rows into {len(frame):,} times ({repeats}).")
    return frame


def _partial_periods(
    times: np.ndarray, starts: np.ndarray, ends: np.ndarray, layout: Layout
) -> list[pd.Timestamp]:
    """Return the first period if its rows begin unusually late, and the last if they stop early."""
    elapsed = pd.Series((times - starts) / (ends - starts)).groupby(starts)
    late, early, slack = elapsed.min(), 1 - elapsed.max(), 0.05
    partial = []
    if late.iloc[0] > late.iloc[1:].quantile(0.98) + slack:
        partial.append(late.index[0])
    if not layout.last and early.iloc[-1] > early.iloc[:-1].quantile(0.98) + slack:
        partial.append(early.index[-1])
    return partial


def _on_grid(
    key: tuple[str, ...],
    times: np.ndarray,
    values: np.ndarray,
    step: Step,
    zone: timezone | None,
    absent: str | None,
    end: np.datetime64,
) -> TimeSeries:
    """Give each step its nearest row, from the first row that has a value."""
    launch = (~np.isnan(values)).any(axis=1).argmax()
    numbers, distance = (each[launch:] for each in step.locate(times))
    by_distance = np.argsort(distance, kind="stable")
    taken, nearest = np.unique(numbers[by_distance], return_index=True)
    first, last, fill = taken[0], taken[-1], np.nan
    gaps, unused = int(last - first) + 1 - len(taken), len(numbers) - len(taken)
    if absent == "zero":
        last, fill, gaps = max(last, step.locate(np.append(times, end))[0][-1]), 0.0, 0
    elif absent is None:  # one stray date in the far past must not make millions of steps
        first = max(first, last + 1 - 2 * len(numbers))
    grid, inside = np.arange(first, last + 1), taken >= first
    placed = np.full((len(grid), values.shape[1]), fill)
    placed[taken[inside] - first] = values[launch:][by_distance[nearest[inside]]]
    counts = len(times), gaps, int((np.diff(taken) > 1).sum()), unused
    return TimeSeries(key, step.times(grid, times), placed, step, zone, *counts)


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


def _local_times(table: UserTable, name: str) -> tuple[pd.Series, timezone | None]:
    """Convert times back from UTC: to the local clock, or else to the last row's offset."""
    times, column = table.frame[name], table.columns[name]
    if times.empty:
        return times, None
    if not column.has_century:
        return _in_one_run(times), None
    if column.offsets is None:
        return times, None
    offsets = column.offsets[times.index]
    local = (times + offsets).rename(name)
    # Days and opening hours keep their times of day when the clocks change.
    is_tidier = local.dt.time.nunique() < max(2, times.dt.time.nunique())
    if is_tidier and local.nunique() >= times.nunique():
        return local, None
    last = offsets[times.idxmax()]
    return times + last, timezone(last.to_pytimedelta())


def _in_one_run(times: pd.Series) -> pd.Series:
    """Move two-digit years, read as 1969 to 2068, back a century if they lie in the future."""
    years = np.unique(times.dt.year)
    starts = years[np.diff(years, prepend=0) > _LONGEST_GAP_IN_YEARS]
    earlier = (times.dt.year >= starts[-1]) & (starts[-1] > _LATEST_START)
    return times.mask(earlier, times - pd.DateOffset(years=100))


def _repeated_time(table: UserTable, times: pd.Series, index: pd.Index) -> DataError:
    repeated = index.duplicated().argmax()
    first, second = times.index[index.isin([index[repeated]])][:2]
    return DataError(
        f"Column {times.name!r} repeats {times.iloc[repeated]}, on {table.where(first)} and "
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
            f"{pd.Timestamp(strays[0][0])}{strays[0][1]}. Each step takes its nearest row; to "
            "merge the rows within each instead, use --step with --repeats."
        )
    return notes
