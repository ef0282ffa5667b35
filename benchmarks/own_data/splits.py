"""Choose how `compare` splits a user's table: at random, by group or in time order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from benchmarks.common.splits import random_split, shuffled, split_by_group, split_in_order
from benchmarks.errors import UserError
from benchmarks.stats.bootstrap import blocks
from benchmarks.tabular.runner import HELD_OUT
from data_prep.user_files import names

PARTS = ("training", "validation", "test")
FEWEST_KEYS = 10
_FEWEST_DAYS = 5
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
        if is_datetime64_any_dtype(column) and column.nunique() >= FEWEST_KEYS
        if column.notna().mean() > 0.5
    }
    correlations = {name: abs(x.corr(x.index.to_series())) for name, x in dates.items()}
    if dates and max(correlations.values()) >= _LEAST_CORRELATION:
        return {"time": max(correlations, key=correlations.__getitem__)}
    if ids := [str(name) for name, column in frame.items() if _is_repeated_id(column)]:
        return {"group": _widest(frame, ids)}
    for name, ranks in dates.items():
        rising, falling = ((ranks.diff() * sign > 0).sum() for sign in (1, -1))
        if max(rising, falling) >= _LEAST_STEPS_ONE_WAY * max(rising + falling, 2 * FEWEST_KEYS):
            return {"time": name}
    return {}


def _is_repeated_id(column: pd.Series) -> bool:
    name, values = str(column.name), column.dropna()
    if not names.is_person_id(name) or values.is_unique:
        return False
    if values.dtype == object:
        return values.nunique() >= FEWEST_KEYS
    # A few small numbers under a bare `household` or `passenger` are a count.
    fewest = FEWEST_KEYS * (1 if names.is_identifier(name) else 2)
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


def at_random(rows: int, most: int) -> Split:
    parts = random_split(rows, HELD_OUT, most)
    return Split(parts, np.arange(len(parts[2])), "at random", "rows")


def by_group(groups: pd.Series, most: int) -> Split:
    codes = pd.factorize(groups)[0]
    codes = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)  # no id: its own group
    used, keys = _sample(codes, most, f"--group {groups.name!r}")
    parts = split_by_group(keys, HELD_OUT, 0)
    how = f"by {groups.name!r}, no group in two"
    return Split([used[part] for part in parts], _ranks(keys[parts[2]]), how, "groups")


def by_time(times: pd.Series, most: int) -> Split:
    times = times.ffill().bfill()  # in an ordered file, an undated row is like its neighbour
    used, keys = _sample(times.to_numpy(), most, f"--time {times.name!r}")
    parts = [used[part] for part in split_in_order(keys, HELD_OUT)]
    tested, unit = times.iloc[parts[2]], "stretches of time"
    how = f"in the order of {times.name!r}, testing from {tested.min()} on"
    if is_datetime64_any_dtype(times) and tested.dt.normalize().nunique() >= _FEWEST_DAYS:
        tested, unit = tested.dt.normalize(), "runs of whole days"
    return Split(parts, blocks(_ranks(tested.to_numpy())), how, unit, in_time=True)


def copies(frame: pd.DataFrame) -> pd.Series | None:
    """Number the distinct rows, if rows repeat more than their columns' few values explain."""
    hashes = {x: pd.util.hash_pandas_object(frame[x], index=False).to_numpy() for x in frame}
    rows = pd.util.hash_pandas_object(pd.DataFrame(hashes), index=False).rename("copies")
    generator = np.random.default_rng(0)
    by_chance = pd.DataFrame({x: generator.permutation(each) for x, each in hashes.items()})
    surprising = rows.duplicated().sum() > 2 * by_chance.duplicated().sum()
    return rows if surprising and rows.nunique() >= _FEWEST_DISTINCT_ROWS else None


def _sample(keys: np.ndarray, most: int, option: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of up to `most` random rows in their keys' order, and the ranks."""
    used = np.sort(shuffled(len(keys))[:most])
    used = used[np.argsort(keys[used], kind="stable")]
    ranks = _ranks(keys[used])
    if (count := ranks[-1] + 1) < FEWEST_KEYS:
        raise UserError(f"{option} has {count} different values, and a split needs {FEWEST_KEYS}.")
    return used, ranks


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
