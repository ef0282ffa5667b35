"""Read a user's series, wide or long, and check that they can be forecast."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adaprl.reading import describe_changes, unify
from benchmarks.errors import UserError
from data_prep.user_files import Kind, TimeSeries, UserTable, names, read_table, to_series
from data_prep.user_files.series import STACKED, Layout

FEWEST_STEPS = 40  # of a wide file
MOST_CHANNELS = 100
MOST_VALUES_AHEAD = 10_000  # horizon × channels
MOST_VALUES_WRITTEN = 1_000_000  # the same × series
MOST_MISSING = 0.25
LARGEST_VALUE = 1e100
DEFAULT_LOOKBACK = 96
MANY_ZEROS = 0.15
_MANY_GAPS, _MANY_EMPTY_SUMS = 0.08, 0.02  # of the steps; the first is more than holidays leave
_FEWEST_GAPS = 5  # separate ones; one long gap is an outage
_MANY_SERIES = 0.05  # among thousands of series, a few always look odd


@dataclass(frozen=True)
class SeriesProblem:
    """A user's series, checked and ready to forecast.

    A wide file is one series with a channel for each column; a long one has a series per id.
    """

    series: list[TimeSeries]
    learnt: list[TimeSeries]  # those that methods learn from; the others get a simple forecast
    ids: Sequence[str]
    channels: list[str]
    lookback: int
    horizon: int
    season: int
    summary: dict[str, Any]  # how the file was read and split, for the report

    def names(self, series: TimeSeries) -> list[str]:
        """Name each channel of a series."""
        if self.ids and len(self.channels) == 1:
            return [" / ".join(series.key)]
        return [" / ".join([*series.key, channel]) for channel in self.channels]


def part_ends(series: TimeSeries) -> tuple[int, int, int]:
    """Return the steps at which training, validation and test end."""
    return len(series) * 3 // 5, len(series) * 4 // 5, len(series)


def is_intermittent(series: TimeSeries) -> np.ndarray:
    """Mark the channels that are never negative, and often zero between their other values."""
    sold = series.values > 0
    in_life = np.maximum.accumulate(sold) & np.maximum.accumulate(sold[::-1])[::-1]
    zeros = (in_life & (series.values == 0)).sum(axis=0)
    return (zeros > MANY_ZEROS * in_life.sum(axis=0)) & ~(series.values < 0).any(axis=0)


def read_problem(
    file: Path, layout: Layout, horizon: int, lookback: int | None = None
) -> SeriesProblem:
    series, columns, table = to_series(_read(file, layout), layout)
    _check_size(series, columns, horizon)
    notes = list(table.notes)
    if layout.absent is None:
        _check_gaps(series, columns, summed=layout.repeats == "sum")
    if layout.absent != "unknown" and (counts := _counts_left_empty(series, columns, layout)):
        if layout.absent is None:
            raise UserError(
                f"Column {counts[0]!r} is often empty, and never 0. If an empty cell means 0, use "
                "--absent zero. If its value is not known, use --absent unknown."
            )
        series = [replace(each, values=np.nan_to_num(each.values)) for each in series]
        notes.append("An empty cell counts as 0.")
    if layout.last == "drop":
        series = _without_last_step(series, notes)
    if layout.ids:
        channels, learnt = columns, _learnable(series, layout, notes)
        lookback = _long_lookback(learnt, horizon, lookback)
        how = "in time order within each series"
    else:
        channels, wide = _usable_columns(series[0], columns, layout, notes)
        series = learnt = [wide]
        lookback = _wide_lookback(wide, horizon, lookback)
        how = f"in time order, testing from {pd.Timestamp(wide.times[part_ends(wide)[1]])} on"
    if layout.last is None:
        _check_last_step(learnt, channels)
    if count := sum(int((~each.observed).sum()) for each in learnt):
        notes.append(
            f"{count:,} missing values were filled with the last value before them (at the start, "
            "the first). No error is scored on them."
        )

    uses = dict.fromkeys(layout.ids, "id")
    for name in columns:
        varies = table.frame[name].nunique() > 1
        uses[name] = "unused: missing values" if varies else "unused: constant"
    uses |= dict.fromkeys(channels, "series")
    sizes = np.diff([(0, *part_ends(each)) for each in learnt]).sum(axis=0).tolist()
    summary = {
        "rows": sum(each.rows for each in series),
        "left_out": table.left_out,
        "columns": [table.describe(name, use) for name, use in uses.items()],
        "dropped": list(layout.drop),
        "horizon": horizon,
        "lookback": lookback,
        "split": dict(zip(("training", "validation", "test"), sizes, strict=True)) | {"how": how},
        "notes": notes,
    }
    season = series[0].step.season
    return SeriesProblem(series, learnt, layout.ids, channels, lookback, horizon, season, summary)


def _read(file: Path, layout: Layout) -> UserTable:
    named = [*layout.date, *layout.ids, *layout.targets]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise UserError(f"Two options name the column {repeated[0]!r}. It can have only one role.")
    wanted: dict[str, Kind] = dict.fromkeys(layout.ids, "text")
    read = partial(read_table, file, drop=layout.drop, options=layout.options)
    if layout.date:
        wanted[layout.date[0]] = "date"
        wanted |= dict.fromkeys(layout.targets, "number")
        table = read(wanted, others=not layout.targets, time_parts=layout.date)
    elif layout.targets or not layout.ids:
        raise UserError(
            f"Name the column of times in {file} with --date. If the dates are the columns' names, "
            "give only --id, with the column that names each row."
        )
    else:
        table = read(wanted, dates_across=STACKED)
        # In this layout, an empty cell is the only way to omit a row.
        table = table.leave_out(table.frame[STACKED[1]].isna(), "empty cell")
    for name in layout.ids:
        # `North` and `north` are one series, unless they have rows for the same times.
        labels, changes = unify(table.frame[name])
        frame, key = table.frame.assign(**{name: labels}), [*layout.ids, layout.time_column]
        if changes and frame.duplicated(key).sum() == table.frame.duplicated(key).sum():
            table = replace(table, frame=frame, notes=table.notes + describe_changes(name, changes))
    return table


def _check_size(series: list[TimeSeries], columns: list[str], horizon: int) -> None:
    if len(columns) > MOST_CHANNELS:
        raise UserError(
            f"The file has {len(columns):,} series side by side, and the limit is {MOST_CHANNELS}. "
            "Name some with --target, or stack them and use --id."
        )
    for count, most in (
        (len(columns), MOST_VALUES_AHEAD),
        (len(columns) * len(series), MOST_VALUES_WRITTEN),
    ):
        if count * horizon > most:
            raise UserError(
                f"{count:,} series × {horizon} steps is past the limit of {most:,} values ahead. "
                "Shorten --horizon, or use --drop."
            )
    too_large = np.any([(np.abs(x.values) > LARGEST_VALUE).any(axis=0) for x in series], axis=0)
    if too_large.any():
        raise UserError(
            f"Column {columns[too_large.argmax()]!r} goes past {LARGEST_VALUE:g}. Change its units."
        )


def _check_gaps(series: list[TimeSeries], columns: list[str], summed: bool) -> None:
    """Stop if the file may have no row wherever its amounts are zero, as sales exports do."""
    gaps = np.array([each.gaps for each in series])
    steps = gaps + [each.rows for each in series]
    share = gaps.sum() / steps.sum()
    has_many = share >= (_MANY_EMPTY_SUMS if summed else _MANY_GAPS) or any(
        gaps > MOST_MISSING * steps
    )
    if not has_many or sum(each.runs_of_gaps for each in series) < _FEWEST_GAPS:
        return
    for name, values in zip(columns, np.concatenate([x.values for x in series]).T, strict=True):
        values = np.unique(values[~np.isnan(values)])
        if len(values) < min(2, len(columns)):  # such as a shop's number
            continue
        are_amounts = (
            summed or not (values % 1).any() or (share > MOST_MISSING and (values > 0).all())
        )
        if are_amounts and values.all():
            raise UserError(
                f"At a step of {series[0].step}, {gaps.sum():,} steps ({share:.0%}) have no row, "
                f"and {name!r} is never 0. If a step without a row means 0, use --absent zero. If "
                "its value is not known, use --absent unknown. To add the rows up over a longer "
                "step, use --step with --repeats sum."
            )


def _counts_left_empty(series: list[TimeSeries], columns: list[str], layout: Layout) -> list[str]:
    """Return the columns of counts that may be empty wherever they are zero, as in pivot tables."""
    values = np.concatenate([each.values for each in series])
    if layout.absent == "zero":  # those steps were filled in, and say nothing of the file
        values = values[values.any(axis=1)] if values.any() else values
    empty = np.isnan(values)
    are_counts = (empty | ((values % 1 == 0) & (values != 0))).all(axis=0)
    is_scattered = (empty[1:] & ~empty[:-1]).sum(axis=0) >= _FEWEST_GAPS
    return np.array(columns)[
        are_counts & is_scattered & (empty.mean(axis=0) > MOST_MISSING)
    ].tolist()


def _latest(series: list[TimeSeries]) -> list[TimeSeries]:
    """Return the series that reach the file's last step."""
    end = max(each.times[-1] for each in series)
    return [each for each in series if each.times[-1] == end]


def _without_last_step(series: list[TimeSeries], notes: list[str]) -> list[TimeSeries]:
    latest = set(_latest(series))
    notes.append(f"Left out the last step, {pd.Timestamp(next(iter(latest)).times[-1])}.")
    return [
        replace(x, times=x.times[:-1], values=x.values[:-1]) if x in latest and len(x) > 1 else x
        for x in series
    ]


def _check_last_step(learnt: list[TimeSeries], channels: list[str]) -> None:
    """Stop if the last step may be a total of only a part of its period."""
    latest, season = _latest(learnt), learnt[0].step.season
    total = np.zeros((max(map(len, latest)), len(channels)))
    for each in latest:
        total[-len(each) :] += each.filled
    falls = np.array([_ends_on_its_first_fall(each.filled, season) for each in latest])
    if falls.mean() >= _MANY_SERIES:
        number, at = np.argwhere(falls)[0]
        values, where = latest[number].filled, f" of {names.listing(latest[number].key)}"
    elif (falls := _ends_on_its_first_fall(total, season)).any():
        values, at, where = total, falls.argmax(), " in total"
    else:
        return
    column = repr(channels[at]) + (where if latest[0].key else "")
    raise UserError(
        f"At the last step, {pd.Timestamp(latest[0].times[-1])}, {column} falls from "
        f"{values[-2, at]:g} to {values[-1, at]:g}, and it never fell so before. If that period is "
        "not over, or not fully recorded, use --last drop. If the fall is real, use --last keep."
    )


def _ends_on_its_first_fall(values: np.ndarray, season: int) -> np.ndarray:
    """Mark the non-negative channels whose only fall is at the last step.

    A fall is to under half of both the step before and the same step a season earlier.
    """
    lag = season if len(values) > season + 1 else 1
    falls = values[lag:] < np.minimum(values[lag - 1 : -1], values[:-lag]) / 2
    return falls[-1] & ~falls[:-1].any(axis=0) & (values.min(axis=0) >= 0)


def _is_irregular(series: TimeSeries, layout: Layout) -> bool:
    steps = series.rows - series.unused + series.gaps
    has_many_gaps = series.gaps > MOST_MISSING * steps and not layout.absent
    return has_many_gaps or series.unused > MOST_MISSING * series.rows


def _is_sparse(series: TimeSeries, layout: Layout) -> np.ndarray:
    """Mark the channels that have too few values to be scored."""
    empty = [~part.any(axis=0) for part in np.split(series.observed, part_ends(series)[:2])]
    least = 0 if layout.absent == "unknown" else 1 - MOST_MISSING
    return (series.observed.mean(axis=0) < least) | np.any(empty, axis=0)


def _has_ended(observed: np.ndarray, season: int) -> bool:
    """Tell whether a column's last gap is over a season long, and longer than any before it."""
    *earlier, last = np.diff(np.flatnonzero(observed), prepend=-1, append=len(observed)) - 1
    return bool(last > max(season, 3, *earlier[1:]))


def _usable_columns(
    series: TimeSeries, columns: list[str], layout: Layout, notes: list[str]
) -> tuple[list[str], TimeSeries]:
    """Return the columns of a wide file that can be forecast, and the series with only those."""
    if _is_irregular(series, layout):
        raise UserError(
            f"The times are too irregular: at a step of {series.step}, {series.gaps:,} steps have "
            f"no row and {series.unused:,} rows share a step with another, and the limit for each "
            f"is {MOST_MISSING:.0%}. State the step with --step, and add --repeats sum or mean to "
            "merge the rows within each."
        )
    varies = np.ptp(series.filled, axis=0) > 0
    if not varies.any():
        raise UserError("Every series is constant, which leaves nothing to forecast.")
    if len(series) < FEWEST_STEPS:
        raise UserError(
            f"Too few rows: a comparison needs {FEWEST_STEPS} steps, not {len(series)}."
        )
    has_ended = np.array([_has_ended(each, series.step.season) for each in series.observed.T])
    usable = varies & ~has_ended & ~_is_sparse(series, layout)
    if lacking := np.array(columns)[varies & ~usable].tolist():
        cause = f"have ended, or lack over {MOST_MISSING:.0%} of their values"
        if layout.targets or not usable.any():
            raise UserError(f"These columns {cause}: {names.listing(lacking)}. Leave them out.")
        notes.append(f"Not forecast, since they {cause}: {names.listing(lacking, MOST_CHANNELS)}.")
    return np.array(columns)[usable].tolist(), replace(series, values=series.values[:, usable])


def _wide_lookback(series: TimeSeries, horizon: int, lookback: int | None) -> int:
    training, longest = part_ends(series)[0], min(np.diff(part_ends(series)))
    lookback = lookback or min(DEFAULT_LOOKBACK, training // 3)
    if horizon > longest:
        raise UserError(
            f"Too few rows for --horizon {horizon}: validation and test each get a fifth of the "
            f"{len(series):,} steps, so the horizon can be at most {longest}."
        )
    if lookback + horizon >= training:
        raise UserError(
            f"Too few rows for --lookback {lookback}: with {training:,} steps for training, it can "
            f"be at most {training - horizon - 1}."
        )
    return lookback


def _learnable(series: list[TimeSeries], layout: Layout, notes: list[str]) -> list[TimeSeries]:
    """Return the series of a long file that methods can learn from, and note the others."""
    learnt, simple, fewest = [], defaultdict(list), max(8, min(2 * series[0].step.season, 24))
    often_zero = {each for each in series if is_intermittent(each).any()}
    for each in series:
        if len(each) < fewest:
            simple[f"shorter than {fewest} steps"].append(" / ".join(each.key))
        elif _is_irregular(each, layout) or _is_sparse(each, layout).any():
            simple[f"irregular, or over {MOST_MISSING:.0%} missing"].append(" / ".join(each.key))
        elif not np.ptp(each.filled, axis=0).any():
            simple["constant"].append(" / ".join(each.key))
        elif each in often_zero and len(often_zero) < _MANY_SERIES * len(series):
            simple["often 0, unlike the others"].append(" / ".join(each.key))
        else:
            learnt.append(each)
    if not learnt:
        causes = "; ".join(f"{cause}: {len(keys):,}" for cause, keys in simple.items())
        raise UserError(f"No series can be learnt from ({causes}). Are --id and --step right?")
    notes += [
        f"{len(keys):,} of the {len(series):,} series are {cause}, and get a simple forecast "
        f"with rough bounds: {names.listing(keys)}."
        for cause, keys in simple.items()
    ]
    if len({each.times[-1] for each in series}) > 1:
        notes.append("The series end at different times, and each forecast follows its own.")
    return learnt


def _long_lookback(learnt: list[TimeSeries], horizon: int, lookback: int | None) -> int:
    training = max(part_ends(each)[0] for each in learnt)
    if horizon >= training:
        raise UserError(
            f"Too few rows for --horizon {horizon}: the longest series has {training:,} steps for "
            f"training, so the horizon can be at most {training - 1}."
        )
    return lookback or min(
        DEFAULT_LOOKBACK, training, max(3 * learnt[0].step.season, 2 * horizon, 8)
    )
