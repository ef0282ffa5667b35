"""Choose how `compare` splits a user's table: at random, by group or in time order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from benchmarks.common.splits import random_split, shuffled, split_by_group, split_in_order
from benchmarks.errors import UserError
from benchmarks.stats.bootstrap import blocks
from benchmarks.tabular.runner import HELD_OUT

PARTS = ("training", "validation", "test")
FEWEST_KEYS = 10
_FEWEST_DAYS = 5
_FEWEST_DISTINCT_ROWS = 30


@dataclass(frozen=True)
class Split:
    parts: list[np.ndarray]  # positions of the training, validation and test rows
    units: np.ndarray  # for each test row, the number of the unit that it is resampled with
    how: str
    unit: str


def at_random(rows: int, most: int) -> Split:
    parts = random_split(rows, HELD_OUT, most)
    return Split(parts, np.arange(len(parts[2])), "at random", "rows")


def by_group(groups: pd.Series, most: int) -> Split:
    used, keys = _sample(pd.factorize(groups)[0], most, f"--group {groups.name!r}")
    parts = split_by_group(keys, HELD_OUT, 0)
    how = f"by {groups.name!r}, no group in two"
    return Split([used[part] for part in parts], _ranks(keys[parts[2]]), how, "groups")


def by_time(times: pd.Series, most: int) -> Split:
    used, keys = _sample(times.to_numpy(), most, f"--time {times.name!r}")
    parts = [used[part] for part in split_in_order(keys, HELD_OUT)]
    tested, unit = times.iloc[parts[2]], "stretches of time"
    how = f"in the order of {times.name!r}, testing from {tested.min()} on"
    if is_datetime64_any_dtype(times) and tested.dt.normalize().nunique() >= _FEWEST_DAYS:
        tested, unit = tested.dt.normalize(), "runs of whole days"
    return Split(parts, blocks(_ranks(tested.to_numpy())), how, unit)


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
