"""Choose how `compare` splits a user's table: at random, by group or in time order."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from benchmarks.common.splits import (
    number_copies,
    random_split,
    shuffled,
    split_by_group,
    split_in_order,
)
from benchmarks.errors import UserError
from benchmarks.own_data.bootstrap import blocks
from benchmarks.tabular.runner import HELD_OUT
from data_prep.user_files import names

PARTS = ("training", "validation", "test")
_FEWEST_GROUPS, _FEWEST_TIMES, _FEWEST_STEPS = 10, 5, 20
_FEWEST_DAYS = _FEWEST_IN_A_PART = 5
_FEWEST_DISTINCT_ROWS = 30
# Rows are in date order despite a few late entries: by rank correlation, or by their steps.
_LEAST_CORRELATION, _LEAST_STEPS_ONE_WAY = 0.95, 0.9


@dataclass(frozen=True)
class Split:
    parts: list[np.ndarray]  # positions of the training, validation and test rows
    units: np.ndarray  # for each test row, the number of the unit that it is resampled with
    how: str
    unit: str
    in_time: bool = False


def find_time_or_group(frame: pd.DataFrame) -> dict[str, str]:
    """Return the column to split by, under "time" or "group"; nothing if rows are independent.

    Dates that order the whole file come first, then a repeated id of a person, and then dates
    that order long runs of rows, as in a file of one shop's days after another's.
    """
    dates = {
        str(name): column.dropna().rank().reset_index(drop=True)
        for name, column in frame.items()
        if is_datetime64_any_dtype(column) and column.nunique() >= _FEWEST_TIMES
        if column.notna().mean() > 0.5
    }
    correlations = {name: abs(x.corr(x.index.to_series())) for name, x in dates.items()}
    if dates and max(correlations.values()) >= _LEAST_CORRELATION:
        return {"time": max(correlations, key=correlations.__getitem__)}
    if ids := [str(name) for name, column in frame.items() if _is_repeated_id(column)]:
        return {"group": _widest(frame, ids)}
    for name, ranks in dates.items():
        rising, falling = ((ranks.diff() * sign > 0).sum() for sign in (1, -1))
        if max(rising, falling) >= _LEAST_STEPS_ONE_WAY * max(rising + falling, _FEWEST_STEPS):
            return {"time": name}
    return {}


def _is_repeated_id(column: pd.Series) -> bool:
    name, values = str(column.name), column.dropna()
    if not names.is_person_id(name) or values.is_unique:
        return False
    if values.dtype == object:
        return values.nunique() >= _FEWEST_GROUPS
    # A few small numbers under a bare `household` or `passenger` are a count.
    fewest = _FEWEST_GROUPS * (1 if names.is_identifier(name) else 2)
    return values.dtype == float and (values % 1 == 0).all() and values.nunique() >= fewest


def _widest(frame: pd.DataFrame, ids: list[str]) -> str:
    """Return the id that holds the others, as a customer does each of their devices."""
    for name in ids:
        if all(frame.groupby(other)[name].nunique().max() <= 1 for other in ids):
            return name
    raise UserError(
        f"The ids {names.listing(ids)} each repeat, and no split keeps them all apart. Name the "
        "one that will be new when you predict with --group COLUMN, or use --split random if "
        "none will."
    )


def split_table(
    frame: pd.DataFrame, time: str | None, group: str | None, most: int, notes: list[str]
) -> Split:
    """Split up to `most` rows by the column of times or of groups, or else at random."""
    if time:
        split = _by_time(frame[time], most)
    elif group:
        split = _by_group(frame[group], most)
    elif _has_copies(frame, rows := number_copies(frame)):
        how = "at random, with copies of a row together"
        split = replace(_by_group(pd.Series(rows), most), how=how)
        notes.append(
            f"{len(rows) - rows.max() - 1:,} rows are copies of others. Copies stay in one part, "
            "or the test would reward memory."
        )
    else:
        parts = random_split(len(frame), HELD_OUT, most)
        split = Split(parts, np.arange(len(parts[2])), "at random", "rows")
    size, part = min(zip(map(len, split.parts), PARTS, strict=True))
    if size < _FEWEST_IN_A_PART:
        hint = " --split random needs fewer." * bool(time or group)
        raise UserError(
            f"Too few rows: the split leaves {size} for {part}, and each part needs "
            f"{_FEWEST_IN_A_PART}.{hint}"
        )
    return split


def _by_group(groups: pd.Series, most: int) -> Split:
    codes = pd.factorize(groups)[0]
    codes = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)  # no id: its own group
    used, keys = _sample(codes, most, _FEWEST_GROUPS, f"--group {groups.name!r}")
    parts = split_by_group(keys, HELD_OUT, 0)
    how = f"by {groups.name!r}, no group in two"
    return Split([used[part] for part in parts], _ranks(keys[parts[2]]), how, "groups")


def _by_time(times: pd.Series, most: int) -> Split:
    times = times.ffill().bfill()  # in an ordered file, an undated row is like its neighbour
    used, keys = _sample(times.to_numpy(), most, _FEWEST_TIMES, f"--time {times.name!r}")
    parts = [used[part] for part in split_in_order(keys, HELD_OUT)]
    tested, unit = times.iloc[parts[2]], "stretches of time"
    how = f"in the order of {times.name!r}, testing from {tested.min()} on"
    if is_datetime64_any_dtype(times) and tested.dt.normalize().nunique() >= _FEWEST_DAYS:
        tested, unit = tested.dt.normalize(), "runs of whole days"
    return Split(parts, blocks(_ranks(tested.to_numpy())), how, unit, in_time=True)


def _has_copies(frame: pd.DataFrame, rows: np.ndarray) -> bool:
    """Return whether rows repeat more than their columns' few values explain."""
    mixed = {x: frame[x].to_numpy()[shuffled(len(frame), k)] for k, x in enumerate(frame)}
    distinct, by_chance = rows.max() + 1, number_copies(pd.DataFrame(mixed)).max() + 1
    return distinct >= _FEWEST_DISTINCT_ROWS and len(rows) - distinct > 2 * (len(rows) - by_chance)


def _sample(keys: np.ndarray, most: int, fewest: int, option: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of up to `most` random rows in their keys' order, and the ranks."""
    used = np.sort(shuffled(len(keys))[:most])
    used = used[np.argsort(keys[used], kind="stable")]
    ranks = _ranks(keys[used])
    if (count := ranks[-1] + 1) < fewest:
        raise UserError(f"{option} has {count} different values, and a split needs {fewest}.")
    return used, ranks


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
