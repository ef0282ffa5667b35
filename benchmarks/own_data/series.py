"""Make a user's series regular, and cut it into the harness's windows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adaprl.samples import Batch, TensorSamples
from benchmarks.errors import UserError
from benchmarks.own_data.splits import ENDS, PARTS
from benchmarks.timeseries import data
from data_prep.user_files import Kind, ReadOptions, Repeats, TimeSeries, read_table, to_series

FEWEST_STEPS = 40
MOST_CHANNELS = 100
MOST_VALUES_AHEAD = 10_000  # horizon × channels
MOST_FILLED = 0.25
LARGEST_VALUE = 1e100
DEFAULT_LOOKBACK = 96
MOST_WINDOWS = (3200, 800, 3200)  # for training, validation and test


@dataclass(frozen=True)
class Windows:
    """Some of a stretch's windows. They overlap, so they are copied only batch by batch."""

    every: TensorSamples
    starts: Tensor

    def __len__(self) -> int:
        return len(self.starts)

    def batch(self, rows: Tensor) -> Batch:
        return self.every.batch(self.starts[rows])


@dataclass(frozen=True)
class SeriesProblem:
    training: Windows
    validation: Windows
    test: Windows
    frame: pd.DataFrame  # regular, and with its gaps filled
    latest: tuple[Tensor, Tensor]  # the inputs of the window that ends with the series
    step: pd.offsets.BaseOffset
    future: pd.DatetimeIndex
    channels: list[str]
    mean: np.ndarray
    deviation: np.ndarray
    starts_flat: np.ndarray  # for each series: whether it is constant in the training part
    lookback: int
    account: dict[str, Any]  # how the file was read and divided, for the report


def read_problem(
    file: Path,
    date: str | Sequence[str],
    horizon: int,
    lookback: int | None = None,
    drop: Collection[str] = (),
    repeats: Repeats | None = None,
    options: ReadOptions | None = None,
) -> SeriesProblem:
    parts = [date] if isinstance(date, str) else date
    wanted: dict[str, Kind] = {parts[0]: "date"}
    table = read_table(file, wanted, others=True, drop=drop, options=options, time_parts=parts)
    series = to_series(table, parts[0], repeats)
    notes = list(series.notes)
    _check_size(series, horizon)
    frame = _on_grid(series, notes)
    ends = (*(int(end * len(frame)) for end in ENDS), len(frame))
    lookback = lookback or min(DEFAULT_LOOKBACK, ends[0] // 3)
    _check_length(ends, lookback, horizon)

    varies = frame.nunique() > 1
    if not varies.any():
        raise UserError("Every series is constant, which leaves nothing to forecast.")
    columns = [
        {"name": name, "kind": table.kinds[name]}
        | {"use": "series" if varies[name] else "unused: constant"}
        | {"missing": int(frame[name].isna().sum()), "distinct": frame[name].nunique()}
        for name in frame
    ]
    frame = frame.loc[:, varies]
    filled = _filled(frame, ends, notes)
    windows = _windows(filled, frame.notna().to_numpy(), ends, lookback, horizon)
    if any(len(part) < len(part.every) for part in windows):
        notes.append(
            f"To bound the time, a random {sum(map(len, windows)):,} of the "
            f"{sum(len(part.every) for part in windows):,} windows were used."
        )

    mean, deviation = data.training_scale(filled, ends[0])
    recent = filled.iloc[-lookback:]
    values = torch.tensor((recent.to_numpy() - mean) / deviation, dtype=torch.float32)
    latest = values.T[None], data.calendar(recent.index).T[None]
    sizes = dict(zip(PARTS, np.diff([0, *ends]).tolist(), strict=True))
    account = {
        "rows": len(series.frame),
        "left_out": series.left_out,
        "columns": columns,
        "dropped": list(drop),
        "horizon": horizon,
        "lookback": lookback,
        "split": sizes | {"how": f"in time order, testing from {frame.index[ends[1]]} on"},
        "notes": notes,
    }
    training, validation, test = windows
    return SeriesProblem(
        training,
        validation,
        test,
        filled,
        latest,
        step=series.step,
        future=replace(series, frame=frame).next_times(horizon),
        channels=list(frame),
        mean=mean,
        deviation=deviation,
        starts_flat=filled.iloc[: ends[0]].nunique().to_numpy() == 1,
        lookback=lookback,
        account=account,
    )


def _check_size(series: TimeSeries, horizon: int) -> None:
    channels = series.frame.shape[1]
    if channels > MOST_CHANNELS:
        raise UserError(
            f"The file has {channels:,} series, and the limit is {MOST_CHANNELS}. Save a part of "
            "it, or use --drop."
        )
    if channels * horizon > MOST_VALUES_AHEAD:
        raise UserError(
            f"{channels} series × {horizon} steps is past the limit of {MOST_VALUES_AHEAD:,} "
            "values ahead. Shorten --horizon, or use --drop."
        )
    if len(too_large := series.frame.columns[series.frame.abs().max() > LARGEST_VALUE]):
        raise UserError(f"Column {too_large[0]!r} goes past {LARGEST_VALUE:g}. Change its units.")


def _check_length(ends: tuple[int, ...], lookback: int, horizon: int) -> None:
    steps, longest = ends[-1], min(np.diff(ends))
    if steps < FEWEST_STEPS:
        raise UserError(f"Too few rows: a comparison needs {FEWEST_STEPS} steps, not {steps}.")
    if horizon > longest:
        raise UserError(
            f"Too few rows for --horizon {horizon}: validation and test each get a fifth of the "
            f"{steps:,} steps, so the horizon can be at most {longest}."
        )
    if lookback + horizon >= ends[0]:
        raise UserError(
            f"Too few rows for --lookback {lookback}: with {ends[0]:,} steps for training, it can "
            f"be at most {ends[0] - horizon - 1}."
        )


def _on_grid(series: TimeSeries, notes: list[str]) -> pd.DataFrame:
    """One row for each step up to the last time, with NaN where the file has none."""
    frame = series.frame
    if not series.gaps and not series.off_grid:
        return frame
    steps = len(frame) - series.off_grid + series.gaps
    if series.gaps > MOST_FILLED * steps or series.off_grid > MOST_FILLED * len(frame):
        raise UserError(
            f"The times are too irregular: at their usual step, {series.gaps:,} have no row and "
            f"{series.off_grid:,} fall between steps, and the limit for each is {MOST_FILLED:.0%}. "
            "Sum or average the rows over a longer step, such as a day."
        )
    if series.off_grid:
        notes.append("Each step takes the nearest row within half a step; other rows are unused.")
    times, reach = frame.index, len(frame) + series.gaps
    # A time that is exactly one step after another is on the grid; the last one may not be.
    follows = times[times.isin(times + series.step)]
    anchor = follows[len(follows) // 2] if len(follows) else times[-1]
    before = pd.date_range(end=anchor, periods=reach, freq=series.step)
    grid = before.union(pd.date_range(anchor, periods=reach, freq=series.step))
    half_step = (grid[1:] - grid[:-1]).min() / 2
    grid = grid[(grid > times[0] - half_step) & (grid < times[-1] + half_step)]
    return frame.reindex(grid, method="nearest", tolerance=half_step)


def _filled(frame: pd.DataFrame, ends: tuple[int, ...], notes: list[str]) -> pd.DataFrame:
    missing = frame.isna()
    for name in frame:
        stretches = np.split(missing[name].to_numpy(), ends[:-1])
        if missing[name].mean() > MOST_FILLED or any(part.all() for part in stretches):
            raise UserError(
                f"Column {name!r} has no value at {missing[name].mean():.0%} of the steps. The "
                f"limit is {MOST_FILLED:.0%}, with some values in each of the last two fifths. "
                "Leave it out with --drop."
            )
    if count := int(missing.to_numpy().sum()):
        notes.append(
            f"{count:,} missing values were filled with the last value before them (at the start, "
            "the first). No error is scored on them."
        )
    # Interpolation would let an input see the values that it is to forecast.
    return frame.ffill().bfill()


def _windows(
    filled: pd.DataFrame, observed: np.ndarray, ends: tuple[int, ...], lookback: int, horizon: int
) -> list[Windows]:
    weights = torch.tensor(observed, dtype=torch.float32)
    generator, parts = np.random.default_rng(0), []
    stretches = data.windows(filled, ends, lookback, horizon)
    for every, end, most in zip(stretches, ends, MOST_WINDOWS, strict=True):
        ahead = weights[end - len(every) - horizon + 1 : end].unfold(0, horizon, 1).transpose(1, 2)
        # At random, since a stride could keep meeting the same hour of the day.
        starts = torch.tensor(np.sort(generator.permutation(len(every))[:most]))
        parts.append(Windows(TensorSamples(every.inputs, every.target, ahead), starts))
    return parts
