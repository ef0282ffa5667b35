"""Face crops and their split."""

import numpy as np

from benchmarks.common.splits import random_split, require_samples
from data_prep.faces import FaceSet

HELD_OUT = 0.2


def split(faces: FaceSet, number: int = 0) -> list[np.ndarray]:
    """The official split where there is one, and 6:2:2 at random elsewhere."""
    if faces.split is None:
        return random_split(len(faces), HELD_OUT, number=number)
    return require_samples([np.flatnonzero(faces.split == part) for part in range(3)])


def pixels(faces: FaceSet, rows: range, size: int) -> np.ndarray:
    return np.stack([faces.pixels(row, size) for row in rows])
