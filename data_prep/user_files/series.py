"""Turn a table into series sorted by time, and report how regular they are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timezone
from typing import get_args

import numpy as np
import pandas as pd

from data_prep.errors import DataError
from data_prep.user_files import names, steps
from data_prep.user_files.dates import utc_note
from data_prep.user_files.options import Repeats
from data_prep.user_files.table import Table

_LONGEST_GAP_IN_YEARS, _LATEST_START = 20, 2040
MOST_SERIES = 10_000


@dataclass(frozen=True)
class TimeSeries:
    """A multivariate series. Nothing is filled in: gaps stay gaps and empty cells stay NaN.

    Attributes:
        frame: The number and boolean columns as float64, indexed by rising, distinct times.
        step: The usual step, which may be a calendar one: months, month ends or some weekdays.
        gaps: The number of times on the grid of `step` that have no row.
        off_grid: The number of rows whose time is not on that grid.
        left_out, notes: The table's, with those of this step added.
        positions: Each row's time as a number of steps, which is whole on the grid.
        zone: The offset from UTC in which the times are, if the file has zones and times of day.
    """

    frame: pd.DataFrame
    step: pd.offsets.BaseOffset
    gaps: int
    off_grid: int
    left_out: dict[str, int]
    notes: list[str]
    zone: timezone | None = None
    positions: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def next_times(self, count: int) -> pd.DatetimeIndex:
        times = pd.date_range(self.frame.index[-1] + self.step, periods=count, freq=self.step)
        return times.tz_localize(self.zone)


def to_series(table: Table, time_column: str, repeats: Repeats | None = None) -> TimeSeries:
    """Sort `table` by `time_column`; `repeats` says how to merge rows that share a time.

    Read the table with `read_table(path, {time_column: "date"}, others=True)`.
    """
    return to_panel(table, time_column, (), repeats)[()]


def to_panel(
    table: Table,
    time_column: str,
    ids: Sequence[str],
    repeats: Repeats | None = None,
    step: steps.Step | None = None,
) -> dict[tuple[str, ...], TimeSeries]:
    """A series for each value of the text columns `ids`. They share their step and their notes."""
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
    frames = {keys[code]: x.droplevel(0) for code, x in frame.sort_index().groupby(level=0)}
    longest = max((each.index for each in frames.values()), key=len, default=())
    if len(longest) < 2:
        raise DataError(
            f"A series needs at least two times, and column {time_column!r} has {len(longest)}"
            f"{' for each id' * bool(ids)}. The columns found: {names.listing(table.header)}."
        )
    step = step or steps.find_step(longest, set(times.dt.day_of_week.unique()))
    panel = {}
    for key, own in frames.items():
        positions = steps.count_steps(own.index, step)
        whole = np.unique(positions[positions % 1 == 0])
        counts = int((np.diff(whole) - 1).sum()), len(own) - len(whole)
        usual = steps.on_usual_day(step, own.index)
        panel[key] = TimeSeries(own, usual, *counts, table.left_out, notes, zone, positions)
    notes += _irregularities(panel, steps.spell_step(step))
    return panel


def _number_series(ids: pd.DataFrame) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Each row's series, and the series' ids in sorted order."""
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


def _repeated_time(table: Table, times: pd.Series, index: pd.MultiIndex) -> DataError:
    second = times.index[index.duplicated().argmax()]
    first = times.index[index.isin([index[index.duplicated()][0]]).argmax()]
    return DataError(
        f"Column {times.name!r} repeats {times.loc[second]}, on {table.where(first)} and "
        f"{table.where(second)}. If another column has the rest of the time, name both, as in "
        "--date date --date hour. If the file stacks several series, name the columns that tell "
        "them apart with --id. Otherwise merge such rows with --repeats mean, sum, first or last."
    )


def _irregularities(panel: dict[tuple[str, ...], TimeSeries], usual: str) -> list[str]:
    def first(key: tuple[str, ...], times: pd.DatetimeIndex) -> str:
        return f"{times[0]}" + f", in {names.listing(key)}" * bool(key)

    notes = []
    if gapped := {key: each for key, each in panel.items() if each.gaps}:
        key, series = next(iter(gapped.items()))
        on_grid = series.positions % 1 == 0
        before = series.frame.index[on_grid][:-1][np.diff(series.positions[on_grid]) > 1]
        notes.append(
            f"Gaps: at the usual step ({usual}), {sum(x.gaps for x in gapped.values()):,} times "
            f"have no row. The first gap follows {first(key, before)}."
        )
    if off := {key: each for key, each in panel.items() if each.off_grid}:
        key, series = next(iter(off.items()))
        strays = (series.positions % 1 != 0) | pd.Index(series.positions).duplicated()
        notes.append(
            f"Irregular steps: {sum(x.off_grid for x in off.values()):,} times are off the usual "
            f"step ({usual}). The first is {first(key, series.frame.index[strays])}."
        )
    return notes
