"""Numbered random splits, which are the same on every machine."""

import numpy as np

from data_prep.errors import DataError


def shuffled(count: int, number: int = 0) -> np.ndarray:
    # RandomState's stream is frozen across NumPy versions; Generator's is not.
    return np.random.RandomState(number).permutation(count)


def random_split(count: int, held_out: float, limit: int = 0, number: int = 0) -> list[np.ndarray]:
    """Training, validation and test rows; the last two each take the share ``held_out``.

    With ``limit``, only that many rows are used.
    """
    rows = shuffled(count, number)[: limit or None]
    size = round(held_out * len(rows))
    return require_samples(np.split(rows, [len(rows) - 2 * size, len(rows) - size]))


def require_samples(parts: list[np.ndarray]) -> list[np.ndarray]:
    if min(map(len, parts)) == 0:
        sizes = ", ".join(str(len(part)) for part in parts)
        raise DataError(f"Too little data: training, validation and test have {sizes} samples.")
    return parts


def split_by_group(groups: np.ndarray, held_out: float, number: int) -> list[np.ndarray]:
    """Like `random_split`, with the rows of a group, numbered from 0, all in one part."""
    order = shuffled(groups.max() + 1, number)
    before = np.empty(len(order))
    before[order] = np.bincount(groups)[order].cumsum() - np.bincount(groups)[order]
    part = np.digitize(before[groups] / len(groups), [1 - 2 * held_out, 1 - held_out])
    return require_samples([np.flatnonzero(part == each) for each in range(3)])
