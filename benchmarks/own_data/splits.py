"""Fixed training, validation and test rows: at random, by group or in time order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from benchmarks.errors import UserError
from benchmarks.stats.bootstrap import blocks

PARTS = ("training", "validation", "test")
ENDS = (0.6, 0.8)  # of training and of validation, as shares of the rows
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
    order = np.random.default_rng(0).permutation(rows)[:most]
    parts = np.split(order, [round(end * len(order)) for end in ENDS])
    return Split(parts, np.arange(len(parts[2])), "at random", "rows")


def by_group(groups: pd.Series, most: int) -> Split:
    codes, distinct = pd.factorize(groups)
    keys = np.random.default_rng(0).permutation(len(distinct))[codes]
    parts = _cut(keys, most, f"--group {groups.name!r}")
    return Split(parts, _ranks(keys[parts[2]]), f"by {groups.name!r}, no group in two", "groups")


def copies(frame: pd.DataFrame) -> pd.Series | None:
    """A number for each distinct row, if rows repeat more than their columns' values explain."""
    hashes = {x: pd.util.hash_pandas_object(frame[x], index=False).to_numpy() for x in frame}
    rows = pd.util.hash_pandas_object(pd.DataFrame(hashes), index=False).rename("copies")
    generator = np.random.default_rng(0)
    by_chance = pd.DataFrame({x: generator.permutation(each) for x, each in hashes.items()})
    surprising = rows.duplicated().sum() > 2 * by_chance.duplicated().sum()
    return rows if surprising and rows.nunique() >= _FEWEST_DISTINCT_ROWS else None


def by_time(times: pd.Series, most: int) -> Split:
    keys = _ranks(times.to_numpy())
    parts = _cut(keys, most, f"--time {times.name!r}")
    tested, unit = times.iloc[parts[2]], "stretches of time"
    how = f"in the order of {times.name!r}, testing from {tested.min()} on"
    if is_datetime64_any_dtype(times) and tested.dt.normalize().nunique() >= _FEWEST_DAYS:
        tested, unit = tested.dt.normalize(), "runs of whole days"
    return Split(parts, blocks(_ranks(tested.to_numpy())), how, unit)


def _cut(keys: np.ndarray, most: int, option: str) -> list[np.ndarray]:
    """Cut between keys 0, 1, 2, ..., as near to the usual shares as leaves each part two."""
    rows = np.sort(np.random.default_rng(0).permutation(len(keys))[:most])
    rows = rows[np.argsort(keys[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(keys[rows], prepend=-1))
    if len(starts) < FEWEST_KEYS:
        raise UserError(
            f"{option} has {len(starts)} different values, and a split needs {FEWEST_KEYS}."
        )
    first, second = (np.abs(starts - end * len(rows)).argmin() for end in ENDS)
    first = np.clip(first, 2, len(starts) - 4)
    return np.split(rows, starts[[first, np.clip(second, first + 2, len(starts) - 2)]])


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
