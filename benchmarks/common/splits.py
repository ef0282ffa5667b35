"""Splits into training, validation and test rows, which are the same on every machine."""

import numpy as np
import pandas as pd

from data_prep import DataError


def shuffled(count: int, number: int = 0) -> np.ndarray:
    """Return the random order of `count` rows that has this number."""
    # RandomState's stream is frozen across NumPy versions; Generator's is not.
    return np.random.RandomState(number).permutation(count)


def random_split(count: int, held_out: float, limit: int = 0, number: int = 0) -> list[np.ndarray]:
    """Split rows at random; validation and test each take the share ``held_out``.

    With ``limit``, only that many rows are used.
    """
    rows = shuffled(count, number)[: limit or None]
    size = round(held_out * len(rows))
    return require_samples(np.split(rows, [len(rows) - 2 * size, len(rows) - size]))


def split_by_group(groups: np.ndarray, held_out: float, number: int) -> list[np.ndarray]:
    """Split at random, with the rows of a group, numbered from 0, all in one part."""
    order = shuffled(groups.max() + 1, number)
    # A group that would fill a held-out part by itself goes to training.
    fits = np.bincount(groups)[order] <= held_out * len(groups)
    return split_in_order(order[fits.argsort(kind="stable")].argsort()[groups], held_out)


def split_in_order(ranks: np.ndarray, held_out: float) -> list[np.ndarray]:
    """Give the lowest ranks to training and the highest to test. Equal ranks stay together."""
    sizes = np.bincount(ranks)
    share_before = (sizes.cumsum() - sizes) / len(ranks)
    first, second = np.searchsorted(share_before, [1 - 2 * held_out, 1 - held_out])
    # Each part gets a rank, or two of ten, so that one very common rank cannot leave it empty.
    fewest = 2 if len(sizes) >= 10 else min(1, len(sizes) // 3)
    first = np.clip(first, fewest, len(sizes) - 2 * fewest)
    part = np.digitize(ranks, [first, np.clip(second, first + fewest, len(sizes) - fewest)])
    return require_samples([np.flatnonzero(part == each) for each in range(3)])


def number_copies(frame: pd.DataFrame) -> np.ndarray:
    """Number the rows from 0, with one number for all copies of a row."""
    return pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]


def require_samples(parts: list[np.ndarray]) -> list[np.ndarray]:
    """Return the parts, or raise if one is empty."""
    if min(map(len, parts)) == 0:
        sizes = ", ".join(str(len(part)) for part in parts)
        raise DataError(f"Too little data: training, validation and test have {sizes} samples.")
    return parts
