"""Read a user's series, wide or long, and check that they can be forecast."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adaprl.labels import unify
from benchmarks.errors import UserError
from data_prep.user_files import (
    Kind,
    ReadOptions,
    Repeats,
    Table,
    TimeSeries,
    names,
    read_table,
    to_series,
)
from data_prep.user_files.steps import parse_step

FEWEST_STEPS = 40  # of a wide file
MOST_CHANNELS = 100
MOST_VALUES_AHEAD = 10_000  # horizon × channels
MOST_VALUES_WRITTEN = 1_000_000  # the same × series
MOST_MISSING = 0.25
LARGEST_VALUE = 1e100
DEFAULT_LOOKBACK = 96


@dataclass(frozen=True)
class Layout:
    """The options that say how a file holds its series."""

    date: Sequence[str]
    ids: Sequence[str] = ()
    targets: Sequence[str] = ()  # none for every column of numbers
    drop: Collection[str] = ()
    repeats: Repeats | None = None
    step: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class SeriesProblem:
    """A wide file is one series with a channel for each column; a long one has a series per id."""

    series: list[TimeSeries]
    learnt: list[TimeSeries]  # those that methods learn from; the others get a naive forecast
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


def read_problem(
    file: Path, layout: Layout, horizon: int, lookback: int | None = None
) -> SeriesProblem:
    step = parse_step(layout.step) if layout.step else None
    table = _read(file, layout)
    series, columns, table = to_series(table, layout.date[0], layout.ids, layout.repeats, step)
    _check_size(series, columns, horizon)
    notes = list(table.notes)
    if layout.ids:
        channels, learnt = columns, _learnable(series, notes)
        lookback = _long_lookback(learnt, horizon, lookback)
        how = "in time order within each series"
    else:
        channels, wide = _usable_columns(series[0], columns)
        series = learnt = [wide]
        lookback = _wide_lookback(wide, horizon, lookback)
        how = f"in time order, testing from {pd.Timestamp(wide.times[part_ends(wide)[1]])} on"
    if count := sum(int((~each.observed).sum()) for each in learnt):
        notes.append(
            f"{count:,} missing values were filled with the last value before them (at the start, "
            "the first). No error is scored on them."
        )

    uses = dict.fromkeys(layout.ids, "id") | dict.fromkeys(columns, "unused: constant")
    sizes = np.diff([(0, *part_ends(each)) for each in learnt]).sum(axis=0).tolist()
    summary = {
        "rows": sum(each.rows for each in series),
        "left_out": table.left_out,
        "columns": [
            {"name": x, "kind": table.kinds[x], "use": "series" if x in channels else use}
            | {"missing": int(table.frame[x].isna().sum()), "distinct": table.frame[x].nunique()}
            for x, use in uses.items()
        ],
        "dropped": list(layout.drop),
        "horizon": horizon,
        "lookback": lookback,
        "split": dict(zip(("training", "validation", "test"), sizes, strict=True)) | {"how": how},
        "notes": notes,
    }
    season = series[0].step.season
    return SeriesProblem(series, learnt, layout.ids, channels, lookback, horizon, season, summary)


def _read(file: Path, layout: Layout) -> Table:
    named = [*layout.date, *layout.ids, *layout.targets]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise UserError(f"Two options name the column {repeated[0]!r}. It can have only one role.")
    wanted: dict[str, Kind] = {layout.date[0]: "date"}
    wanted |= dict.fromkeys(layout.ids, "text")
    wanted |= dict.fromkeys(layout.targets, "number")
    reading = {"drop": layout.drop, "options": layout.options, "time_parts": layout.date}
    table = read_table(file, wanted, others=not layout.targets, **reading)  # type: ignore[arg-type]
    for name in layout.ids:
        # `North` and `north` are one series, unless they have rows for the same times.
        labels, notes = unify(table.frame[name])
        frame, key = table.frame.assign(**{name: labels}), [*layout.ids, layout.date[0]]
        if notes and frame.duplicated(key).sum() == table.frame.duplicated(key).sum():
            table = replace(table, frame=frame, notes=table.notes + notes)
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


def _is_irregular(series: TimeSeries) -> bool:
    steps = series.rows - series.unused + series.gaps
    return series.gaps > MOST_MISSING * steps or series.unused > MOST_MISSING * series.rows


def _is_sparse(series: TimeSeries) -> np.ndarray:
    """Mark the channels that have too few values to be scored."""
    empty = [~part.any(axis=0) for part in np.split(series.observed, part_ends(series)[:2])]
    return (series.observed.mean(axis=0) < 1 - MOST_MISSING) | np.any(empty, axis=0)


def _usable_columns(series: TimeSeries, columns: list[str]) -> tuple[list[str], TimeSeries]:
    """Return the columns of a wide file that can be forecast, and the series with only those."""
    if _is_irregular(series):
        raise UserError(
            f"The times are too irregular: {series.gaps:,} steps have no row and {series.unused:,} "
            f"rows share a step with another, and the limit for each is {MOST_MISSING:.0%}. "
            "State the step with --step, or sum the rows over a longer one, such as a day."
        )
    varies = np.ptp(series.filled, axis=0) > 0
    if not varies.any():
        raise UserError("Every series is constant, which leaves nothing to forecast.")
    if len(series) < FEWEST_STEPS:
        raise UserError(
            f"Too few rows: a comparison needs {FEWEST_STEPS} steps, not {len(series)}."
        )
    if sparse := np.array(columns)[varies & _is_sparse(series)].tolist():
        raise UserError(f"Too many values are missing in {names.listing(sparse)}. Use --drop.")
    return np.array(columns)[varies].tolist(), replace(series, values=series.values[:, varies])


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


def _learnable(series: list[TimeSeries], notes: list[str]) -> list[TimeSeries]:
    """Return the series of a long file that methods can learn from, and note the others."""
    learnt, naive, fewest = [], defaultdict(list), max(8, min(2 * series[0].step.season, 24))
    for each in series:
        if len(each) < fewest:
            naive[f"shorter than {fewest} steps"].append(" / ".join(each.key))
        elif _is_irregular(each) or _is_sparse(each).any():
            naive[f"irregular, or over {MOST_MISSING:.0%} missing"].append(" / ".join(each.key))
        elif not np.ptp(each.filled, axis=0).any():
            naive["constant"].append(" / ".join(each.key))
        else:
            learnt.append(each)
    if not learnt:
        causes = "; ".join(f"{cause}: {len(keys):,}" for cause, keys in naive.items())
        raise UserError(f"No series can be learnt from ({causes}). Are --id and --step right?")
    notes += [
        f"{len(keys):,} of the {len(series):,} series are {cause}, and just repeat their last "
        f"season or value, with rough bounds: {names.listing(keys)}."
        for cause, keys in naive.items()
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
