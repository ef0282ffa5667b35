"""Face crops and their split."""

import numpy as np

from benchmarks.common.cache import keep_latest
from benchmarks.common.splits import random_split, require_samples
from benchmarks.harness.domain import Files
from data_prep import agedb, clap2016, utkface
from data_prep.faces import FaceSet

HELD_OUT = 0.2


@keep_latest
def load(dataset: str, files: Files, limit: int, apparent_age: bool) -> FaceSet:
    if dataset == "agedb":
        return agedb.load(files.data_dir, files.cache_dir, limit=limit or None)
    if dataset == "clap2016":
        return clap2016.load(
            files.data_dir, target="apparent" if apparent_age else "real", limit=limit or None
        )
    return utkface.load(files.data_dir, limit=limit or None)


def split(faces: FaceSet) -> list[np.ndarray]:
    """The official split where there is one, and 6:2:2 at random elsewhere."""
    if faces.split is None:
        return random_split(len(faces), HELD_OUT)
    return require_samples([np.flatnonzero(faces.split == part) for part in range(3)])


def pixels(faces: FaceSet, rows: range, size: int) -> np.ndarray:
    return np.stack([faces.pixels(row, size) for row in rows])
