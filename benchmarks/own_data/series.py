"""Read a user's series, wide or long, and check that they can be forecast."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from adaprl.labels import unify
from benchmarks.errors import UserError
from benchmarks.own_data.history import History, on_grid, slots
from benchmarks.own_data.splits import PARTS
from data_prep.user_files import (
    Kind,
    ReadOptions,
    Repeats,
    Table,
    TimeSeries,
    names,
    read_table,
    steps,
    to_panel,
)

FEWEST_STEPS = 40  # of a wide file
MOST_CHANNELS = 100
MOST_VALUES_AHEAD = 10_000  # horizon × channels
MOST_VALUES_WRITTEN = 1_000_000  # the same × series
MOST_FILLED = 0.25
LARGEST_VALUE = 1e100
DEFAULT_LOOKBACK = 96


@dataclass(frozen=True)
class Layout:
    """What the user said of the file's columns and times."""

    date: Sequence[str]
    ids: Sequence[str] = ()
    targets: Sequence[str] = ()  # none for every column of numbers
    drop: Collection[str] = ()
    repeats: Repeats | None = None
    step: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class SeriesProblem:
    histories: list[History]  # every one, by id
    learnt: list[History]  # those that take part; the others get a simple forecast
    ids: Sequence[str]
    channels: list[str]
    lookback: int
    horizon: int
    account: dict[str, Any]  # how the file was read and divided, for the report

    def names(self, history: History) -> list[str]:
        """One for each of its channels."""
        if self.ids and len(self.channels) == 1:
            return [" / ".join(history.key)]
        return [" / ".join([*history.key, channel]) for channel in self.channels]


def read_problem(
    file: Path, layout: Layout, horizon: int, lookback: int | None = None
) -> SeriesProblem:
    step = steps.parse_step(layout.step) if layout.step else None
    table = _read(file, layout)
    panel = to_panel(table, layout.date[0], layout.ids, layout.repeats, step)
    first = next(iter(panel.values()))
    notes = list(first.notes)
    _check_size(list(panel.values()), horizon)
    if any(each.off_grid for each in panel.values()):
        notes.append("Each step takes the nearest row within half a step; other rows are unused.")
    if layout.ids:
        channels = list(first.frame)
        histories, learnt = _long(panel, horizon, notes)
        lookback = _panel_lookback(learnt, horizon, lookback)
        how = "in time order within each series"
    else:
        channels, history = _wide(first, horizon)
        histories = learnt = [history]
        lookback = _wide_lookback(history, horizon, lookback)
        how = f"in time order, testing from {history.times[history.ends[1]]} on"
    if count := sum(int((~each.observed).sum()) for each in learnt):
        notes.append(
            f"{count:,} missing values were filled with the last value before them (at the start, "
            "the first). No error is scored on them."
        )

    uses = dict.fromkeys(layout.ids, "id") | dict.fromkeys(first.frame, "unused: constant")
    columns = [
        {"name": name, "kind": table.kinds[name], "use": "series" if name in channels else use}
        | {"missing": int(table.frame[name].isna().sum()), "distinct": table.frame[name].nunique()}
        for name, use in uses.items()
    ]
    sizes = np.diff([(0, *each.ends) for each in learnt]).sum(axis=0).tolist()
    account = {
        "rows": sum(len(each.frame) for each in panel.values()),
        "left_out": first.left_out,
        "columns": columns,
        "dropped": list(layout.drop),
        "horizon": horizon,
        "lookback": lookback,
        "split": dict(zip(PARTS, sizes, strict=True)) | {"how": how},
        "notes": notes,
    }
    return SeriesProblem(histories, learnt, layout.ids, channels, lookback, horizon, account)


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


def _check_size(panel: list[TimeSeries], horizon: int) -> None:
    channels = panel[0].frame.shape[1]
    if channels > MOST_CHANNELS:
        raise UserError(
            f"The file has {channels:,} series side by side, and the limit is {MOST_CHANNELS}. "
            "Name some with --target, or stack them and use --id."
        )
    limits = ((channels, MOST_VALUES_AHEAD), (channels * len(panel), MOST_VALUES_WRITTEN))
    for count, most in limits:
        if count * horizon > most:
            raise UserError(
                f"{count:,} series × {horizon} steps is past the limit of {most:,} values ahead. "
                "Shorten --horizon, or use --drop."
            )
    for frame in (each.frame for each in panel):
        if len(too_large := frame.columns[(np.abs(frame.to_numpy()) > LARGEST_VALUE).any(axis=0)]):
            raise UserError(
                f"Column {too_large[0]!r} goes past {LARGEST_VALUE:g}. Change its units."
            )


def _irregularity(series: TimeSeries) -> str | None:
    slot = slots(series)
    used = len(np.unique(slot))
    empty, unused = int(slot[-1]) + 1 - used, len(slot) - used
    if empty > MOST_FILLED * (used + empty) or unused > MOST_FILLED * len(slot):
        return f"{empty:,} steps have no row and {unused:,} rows share a step with another"
    return None


def _wide(series: TimeSeries, horizon: int) -> tuple[list[str], History]:
    if cause := _irregularity(series):
        raise UserError(
            f"The times are too irregular: {cause}, and the limit for each is {MOST_FILLED:.0%}. "
            "State the step with --step, or sum the rows over a longer one, such as a day."
        )
    varying = series.frame.loc[:, series.frame.nunique() > 1]
    if varying.columns.empty:
        raise UserError("Every series is constant, which leaves nothing to forecast.")
    history = on_grid((), replace(series, frame=varying), horizon, 2 * len(varying))
    if len(history) < FEWEST_STEPS:
        raise UserError(
            f"Too few rows: a comparison needs {FEWEST_STEPS} steps, not {len(history)}."
        )
    for name, sparse, observed in zip(varying, _sparse(history), history.observed.T, strict=True):
        if sparse:
            raise UserError(
                f"Column {name!r} has no value at {1 - observed.mean():.0%} of the steps. The "
                f"limit is {MOST_FILLED:.0%}, with some values in each of the last two fifths. "
                "Leave it out with --drop."
            )
    return list(varying), history


def _sparse(history: History) -> np.ndarray:
    """Which channels have too few values to be scored."""
    empty = [~part.any(axis=0) for part in np.split(history.observed, history.ends[:2])]
    return (history.observed.mean(axis=0) < 1 - MOST_FILLED) | np.any(empty, axis=0)


def _wide_lookback(history: History, horizon: int, lookback: int | None) -> int:
    training, longest = history.ends[0], min(np.diff(history.ends))
    lookback = lookback or min(DEFAULT_LOOKBACK, training // 3)
    if horizon > longest:
        raise UserError(
            f"Too few rows for --horizon {horizon}: validation and test each get a fifth of the "
            f"{len(history):,} steps, so the horizon can be at most {longest}."
        )
    if lookback + horizon >= training:
        raise UserError(
            f"Too few rows for --lookback {lookback}: with {training:,} steps for training, it can "
            f"be at most {training - horizon - 1}."
        )
    return lookback


def _long(
    panel: dict[tuple[str, ...], TimeSeries], horizon: int, notes: list[str]
) -> tuple[list[History], list[History]]:
    histories, learnt, simple = [], [], defaultdict(list)
    for key, series in panel.items():
        start = int(series.frame.notna().to_numpy().any(axis=1).argmax())  # its launch
        series = replace(series, frame=series.frame[start:], positions=series.positions[start:])
        histories.append(history := on_grid(key, series, horizon, 2 * len(series.frame)))
        fewest = max(8, min(2 * history.season, 24))
        if len(history) < fewest:
            simple[f"shorter than {fewest} steps"].append(" / ".join(key))
        elif _irregularity(series) or _sparse(history).any():
            simple[f"irregular, or over {MOST_FILLED:.0%} missing"].append(" / ".join(key))
        elif not np.ptp(history.values, axis=0).any():
            simple["constant"].append(" / ".join(key))
        else:
            learnt.append(history)
    if not learnt:
        causes = "; ".join(f"{cause}: {len(keys):,}" for cause, keys in simple.items())
        raise UserError(f"No series can be learnt from ({causes}). Are --id and --step right?")
    notes += [
        f"{len(keys):,} of the {len(panel):,} series are {cause}, and just repeat their last "
        f"season or value, with rough bounds: {names.listing(keys)}."
        for cause, keys in simple.items()
    ]
    if len({each.future[0] for each in histories}) > 1:
        notes.append("The series end at different times, and each forecast follows its own.")
    return histories, learnt


def _panel_lookback(learnt: list[History], horizon: int, lookback: int | None) -> int:
    training = max(each.ends[0] for each in learnt)
    if horizon >= training:
        raise UserError(
            f"Too few rows for --horizon {horizon}: the longest series has {training:,} steps for "
            f"training, so the horizon can be at most {training - 1}."
        )
    return lookback or min(DEFAULT_LOOKBACK, training, max(3 * learnt[0].season, 2 * horizon, 8))
