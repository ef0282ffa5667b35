"""MovieLens-1M: ratings, with the user's demographics and the movie's release year."""

import io
from pathlib import Path

import pandas as pd

from data_prep.generators import write_movielens
from data_prep.source import Download, Source
from data_prep.tables import indexed, numbers, read_table, require_ids

_URL = "https://files.grouplens.org/datasets/movielens/ml-1m.zip"
_CHECKSUMS = {
    "ratings.dat": "506d64ca44484487c11dc2d9a28de5c54948213e6b96285e298afe28d6ea4e0f",
    "users.dat": "1dc3a95300cb19f7c10e027daf29b8cdf1d908dab65b5edfb45950aa389a10a3",
    "movies.dat": "0140fc2356357c1a851d0f52e893a1e4d3696df632c4141cea8d5bc3d621f0b9",
}
_ZIP_SHA256 = "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"
COLUMNS = ["user", "movie", "gender", "age", "occupation", "zip", "year", "rating"]


def load(data_dir: Path) -> pd.DataFrame:
    """Load one row per rating, with `COLUMNS`, sorted by user and movie."""
    ratings_path, users_path, movies_path = (SOURCE.path(data_dir, name) for name in _CHECKSUMS)
    ratings = _read_ratings(ratings_path)
    users = _read_users(users_path)
    movies = _read_movies(movies_path)
    require_ids(SOURCE, users_path, users, ratings["user"])
    require_ids(SOURCE, movies_path, movies, ratings["movie"])
    return ratings.join(users, on="user").join(movies, on="movie")[COLUMNS]


def _read_ratings(path: Path) -> pd.DataFrame:
    table = _read(path, ["user", "movie", "rating", "timestamp"])
    ratings = numbers(SOURCE, path, table, "int32").drop(columns="timestamp")
    if not ratings["rating"].between(1, 5).all():
        raise SOURCE.damaged(path, "a rating lies outside 1 to 5")
    if ratings.duplicated(["user", "movie"]).any():
        raise SOURCE.damaged(path, "a user rates the same movie twice")
    ratings = ratings.astype({"rating": "float32"})
    return ratings.sort_values(["user", "movie"], ignore_index=True)


def _read_users(path: Path) -> pd.DataFrame:
    # Zip codes are text: some start with 0, and some hold a dash.
    users = _read(path, ["user", "gender", "age", "occupation", "zip"], dtype=str)
    users[["age", "occupation"]] = numbers(SOURCE, path, users[["age", "occupation"]], "int16")
    return indexed(SOURCE, path, users, "user")


def _read_movies(path: Path) -> pd.DataFrame:
    movies = _read(path, ["movie", "title", "genres"], dtype=str)
    movies["year"] = movies["title"].str.extract(r"\((\d{4})\)\s*$", expand=False)
    return indexed(SOURCE, path, numbers(SOURCE, path, movies[["movie", "year"]], "int32"), "movie")


def _read(path: Path, fields: list[str], dtype: type | None = None) -> pd.DataFrame:
    # The fast parser takes one-character separators only.
    stream = io.BytesIO(path.read_bytes().replace(b"::", b"\x1f"))
    table = read_table(
        SOURCE, path, stream=stream, sep="\x1f", header=None, encoding="latin-1", dtype=dtype
    )
    if table.shape[1] != len(fields) or table.isna().any(axis=None):
        raise SOURCE.damaged(
            path, f"not every line reads {'::'.join(fields)} (cut short, or edited)"
        )
    return table.set_axis(fields, axis="columns")


def _count(data_dir: Path) -> dict[str, int]:
    table = load(data_dir)
    return {
        "ratings": len(table),
        "users": table["user"].nunique(),
        "movies": table["movie"].nunique(),
    }


SOURCE = Source(
    name="ml-1m",
    title="MovieLens-1M",
    licence="GroupLens terms: research use; redistribution and commercial use need permission",
    credit="Harper and Konstan, The MovieLens Datasets: History and Context, ACM TiiS 5(4), 2015",
    folder="ml-1m",
    generate=write_movielens,
    manual=f"Download {_URL} and put its ratings.dat, users.dat and movies.dat in {{folder}}.",
    count=_count,
    official_counts={"ratings": 1_000_209, "users": 6_040, "movies": 3_706},
    checksums=_CHECKSUMS,
    downloads=(Download(_URL, "ml-1m.zip", _ZIP_SHA256, members=tuple(_CHECKSUMS)),),
    download_mb=5.9,
)
