"""Texts with their labels, split 80/10/10 at random."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common.cache import keep_latest
from benchmarks.common.splits import random_split, shuffled
from benchmarks.core.dataset import Files

HELD_OUT = 0.1


@keep_latest
def load(parse: Callable[[Path], pd.DataFrame], files: Files, limit: int) -> pd.DataFrame:
    texts = parse(files.data_dir)
    return texts.iloc[shuffled(len(texts))[:limit]] if limit else texts


def split(texts: pd.DataFrame, number: int = 0) -> list[np.ndarray]:
    return random_split(len(texts), HELD_OUT, number=number)
