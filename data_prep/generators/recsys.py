"""Generated MovieLens and KuaiRec files: the label is a user's effect plus an item's, and noise."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from data_prep.generators.files import new_file, write_csv

_SAMPLE_ROWS = 3_000
_CHUNK_ROWS = 250_000


def write_movielens(folder: Path, users: int = 80, movies: int = 60, rows: int = 3_000) -> None:
    rng = np.random.default_rng(1)
    user, movie = np.divmod(rng.choice(users * movies, rows, replace=False), movies)
    score = 3.5 + rng.normal(0, 0.5, users)[user] + rng.normal(0, 0.7, movies)[movie]
    rating = np.clip(np.rint(score + rng.normal(0, 0.5, rows)), 1, 5).astype(int)
    times = 978_300_000 + np.arange(rows)
    _write_dat(folder / "ratings.dat", zip(user + 1, movie + 1, rating, times, strict=True))
    ages = [1, 18, 25, 35, 45, 50, 56]
    _write_dat(
        folder / "users.dat",
        ((i, "FM"[i % 2], ages[i % 7], i % 21, f"{i % 30 * 997:05d}") for i in range(1, users + 1)),
    )
    _write_dat(
        folder / "movies.dat",
        ((i, f"Café: Part {i} ({1980 + i % 20})", "Comedy|Drama") for i in range(1, movies + 1)),
    )


def _write_dat(path: Path, rows: Iterable[tuple[object, ...]]) -> None:
    lines = "".join("::".join(map(str, row)) + "\n" for row in rows)
    new_file(path).write_bytes(lines.encode("latin-1"))


def write_kuairec(folder: Path, rows: int = 3_000) -> None:
    rng = np.random.default_rng(2)
    # The real matrix is all but full, with 2.36 videos per user.
    users = math.ceil(math.sqrt(rows / 2.36))
    videos = math.ceil(rows / users)
    duration = rng.integers(3_000, 30_000, videos)
    user_effect = rng.normal(0, 0.3, users)
    video_effect = rng.normal(0, 0.2, videos) - 0.5 * np.log(duration / 9_000)

    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with new_file(folder / "small_matrix.csv").open("wb") as stream:
        for start in range(0, rows, _CHUNK_ROWS):
            user, video = np.divmod(np.arange(start, min(start + _CHUNK_ROWS, rows)), videos)
            ratio = np.exp(user_effect[user] + video_effect[video] + rng.normal(0, 0.3, len(user)))
            chunk = _interactions(user, video, ratio, duration[video])
            if start == 0:
                stream.write(",".join(chunk.columns).encode() + b"\n")
                sample = chunk[["user_id", "video_id", "watch_ratio"]].head(_SAMPLE_ROWS)
                write_csv(sample, folder / "sample_interactions.txt", header=False)
            pyarrow.csv.write_csv(pa.Table.from_pandas(chunk), stream, options)

    write_csv(_user_features(rng, users), folder / "user_features.csv")
    tags = [str(rng.choice(31, 1 + video % 4, replace=False).tolist()) for video in range(videos)]
    categories = pd.DataFrame({"video_id": range(videos), "feat": tags})
    write_csv(categories, folder / "item_categories.csv")


def _interactions(
    user: np.ndarray, video: np.ndarray, ratio: np.ndarray, duration: np.ndarray
) -> pd.DataFrame:
    played = np.rint(ratio * duration).astype(int)
    table = pd.DataFrame(
        {
            "user_id": user,
            "video_id": video,
            "play_duration": played,
            "video_duration": duration,
            "time": "2020-07-05 05:27:48.378",
            "date": 20200705.0,
            "timestamp": 1593898068.378,
            "watch_ratio": played / duration,
        }
    )
    table.loc[::25, ["time", "date", "timestamp"]] = np.nan  # as in the real file
    return table


def _user_features(rng: np.random.Generator, users: int) -> pd.DataFrame:
    table = pd.DataFrame({"user_id": range(users)})
    table["user_active_degree"] = rng.choice(["full_active", "high_active", "UNKNOWN"], users)
    for flag in ("is_lowactive_period", "is_live_streamer", "is_video_author"):
        table[flag] = rng.integers(0, 2, users)
    for count in ("follow_user_num", "fans_user_num", "friend_user_num", "register_days"):
        table[count] = rng.integers(1, 50, users)
        table[f"{count}_range"] = np.where(table[count] <= 10, "(0,10]", "(10,50]")
    for index in range(18):
        table[f"onehot_feat{index}"] = pd.array(rng.integers(0, 4, users), dtype="Int64")
    table.loc[::10, "onehot_feat4"] = pd.NA
    return table
