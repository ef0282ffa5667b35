"""Prediction intervals from the sizes of held-out errors (split conformal prediction)."""

import math
from collections.abc import Sequence

import numpy as np

MOST_KEPT = 1999


def summarise(sizes: np.ndarray) -> list[float]:
    """The sizes in rising order; of many, evenly spaced ranks, rounded up."""
    kept = min(len(sizes), MOST_KEPT)
    ranks = -(-np.arange(1, kept + 1) * (len(sizes) + 1) // (kept + 1))
    return np.sort(sizes)[ranks - 1].tolist()


def rank(count: int, level: float) -> int:
    """From 1: a new error is within the one of this rank with probability `level` or more."""
    return math.ceil(round((count + 1) * level, 9))


def half_width(rising: Sequence[float], level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"An interval's level lies between 0 and 1, such as 0.9; got {level:g}.")
    count = len(rising)
    if rank(count, level) > count:
        raise ValueError(
            f"The model's {count:,} held-out errors support a level of at most "
            f"{math.floor(1e4 * count / (count + 1)) / 1e4:g}, not {level:g}."
        )
    return rising[max(1, rank(count, level)) - 1]
