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
