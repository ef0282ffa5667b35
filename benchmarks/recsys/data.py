"""Interactions as category codes, split 80/10/10 at random."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common.categorical import CodedTable, encode, quantile_bins
from benchmarks.common.splits import random_split
from data_prep import kuairec, movielens

HELD_OUT = 0.1
MOVIELENS_FIELDS = ["user", "movie", "gender", "age", "occupation", "zip", "year"]
KUAIREC_COUNTS = ["follow_user_num", "fans_user_num", "friend_user_num", "register_days"]
COUNT_BINS, DURATION_BINS = 16, 64


def ratings(data_dir: Path, limit: int, number: int = 0) -> CodedTable:
    table = movielens.load(data_dir)
    split = random_split(len(table), HELD_OUT, limit, number)
    return encode((table[name] for name in MOVIELENS_FIELDS), table["rating"].to_numpy(), split)


def watch_ratios(data: kuairec.KuaiRec, limit: int, number: int = 0) -> CodedTable:
    split = random_split(len(data.interactions), HELD_OUT, limit, number)
    target = data.interactions["watch_ratio"].to_numpy()
    return encode(_kuairec_fields(data, split[0]), target, split)


def _kuairec_fields(data: kuairec.KuaiRec, training_rows: np.ndarray) -> Iterator[np.ndarray]:
    for key, table in (("user_id", data.users), ("video_id", data.videos)):
        ids = data.interactions[key].to_numpy()
        yield ids
        positions = table.index.get_indexer(ids)
        for name, column in table.items():
            if name in KUAIREC_COUNTS:
                yield quantile_bins(column.to_numpy()[positions], training_rows, COUNT_BINS)
            else:
                yield pd.factorize(column, sort=True)[0][positions]
    if "video_duration" in data.interactions:
        durations = data.interactions["video_duration"].to_numpy()
        yield quantile_bins(durations, training_rows, DURATION_BINS)
