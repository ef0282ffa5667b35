"""Write small, seeded, learnable files in each data set's real layout, for smoke runs and tests.

The values are invented, so no result on them says anything about the real data.
"""

import bz2
import gzip
import io
import json
import math
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from data_prep.source import with_parents


def write_csv(table: pd.DataFrame, path: Path, **options: Any) -> None:
    """Write a table with the same bytes on every platform and at any time."""
    text = table.to_csv(**({"index": False, "lineterminator": "\n"} | options)).encode()
    if path.suffix == ".zip":
        with zipfile.ZipFile(with_parents(path), "w") as archive:
            archive.writestr(zipfile.ZipInfo(f"{path.stem}.csv"), text)
        return
    compress: dict[str, Callable] = {".gz": partial(gzip.compress, mtime=0), ".bz2": bz2.compress}
    with_parents(path).write_bytes(compress.get(path.suffix, bytes)(text))


# Recommendation: the label is a user's effect plus an item's, and noise.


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
    with_parents(path).write_bytes(lines.encode("latin-1"))


def write_kuairec(folder: Path, rows: int = 3_000) -> None:
    rng = np.random.default_rng(2)
    # The real matrix is all but full, with 2.36 videos per user.
    users = math.ceil(math.sqrt(rows / 2.36))
    videos = math.ceil(rows / users)
    duration = rng.integers(3_000, 30_000, videos)
    user_effect = rng.normal(0, 0.3, users)
    video_effect = rng.normal(0, 0.2, videos) - 0.5 * np.log(duration / 9_000)

    user, video = np.divmod(np.arange(rows), videos)
    ratio = np.exp(user_effect[user] + video_effect[video] + rng.normal(0, 0.3, rows))
    matrix = _interactions(user, video, ratio, duration[video])
    write_csv(matrix, folder / "small_matrix.csv")
    sample = matrix[["user_id", "video_id", "watch_ratio"]]
    write_csv(sample, folder / "sample_interactions.txt", header=False)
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


# Time series: two cycles per channel, and noise.

STEPS = 1_500
_CLIENTS = 12


def write_ett(path: Path, channels: list[str], step: str, seed: int) -> None:
    table = pd.DataFrame(_cycles(seed, len(channels)).round(3), columns=channels)
    table.insert(0, "date", pd.date_range("2016-07-01", periods=STEPS, freq=step))
    write_csv(table, path)


def write_electricity(folder: Path, fragment: Path, first_hour: str) -> None:
    """Write the official headerless layout, and the same numbers as a dated fragment."""
    names = [*map(str, range(_CLIENTS - 1)), "OT"]
    table = pd.DataFrame(np.rint(400 + 50 * _cycles(4, _CLIENTS)), columns=names)
    write_csv(table, folder / "electricity.txt.gz", header=False)
    table.insert(0, "date", pd.date_range(first_hour, periods=STEPS, freq="h"))
    write_csv(table, fragment)


def _cycles(seed: int, channels: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    angle = 2 * np.pi * np.arange(STEPS)[:, None]
    short = 2 * np.sin(angle / 24 + rng.uniform(0, 6, channels))
    long = np.sin(angle / 168 + rng.uniform(0, 6, channels))
    return short + long + rng.normal(0, 0.3, (STEPS, channels))


def series_table(
    times: pd.DatetimeIndex, time: list[str], id_column: str, columns: list[str], seed: int
) -> pd.DataFrame:
    """Return a row per time or, given `id_column`, a row per time for each of three ids.

    `time` names one column of times, or several of their fields, such as the year and month.
    """
    columns, parts = columns or ["a", "b", "c"], []
    for number in range(3 if id_column else 1):
        values = _positive_cycles(seed + number, len(columns), len(times))
        part = pd.DataFrame(values, columns=columns)
        for name in time:
            part[name] = times if len(time) == 1 else getattr(times, name)
        # US employment keeps only the ids that start with CEU.
        parts.append(part.assign(**{id_column: f"CEU{number}"}) if id_column else part)
    return pd.concat(parts, ignore_index=True)


def as_events(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Repeat each row about as often as its value in `column` says, and number the rows there."""
    events = table.loc[table.index.repeat((table[column] - 7).round().clip(lower=0).astype(int))]
    return events.assign(**{column: range(len(events))})


def _positive_cycles(seed: int, channels: int, steps: int) -> np.ndarray:
    return (10 + _cycles(seed, channels)[:steps]).round(3)


def _write_headerless(paths: list[Path], steps: int) -> None:
    write_csv(pd.DataFrame(_positive_cycles(5, 8, steps)), paths[0], header=False)


def _write_m4(paths: list[Path], steps: int, horizon: int = 48) -> None:
    """Write a series in each row. The first is shorter, and is padded."""
    names = pd.Index([f"H{number + 1}" for number in range(_CLIENTS)], name="V1")
    series = pd.DataFrame(_positive_cycles(7, _CLIENTS, steps).T, index=names)
    past = series.iloc[:, :-horizon].copy()
    past.iloc[0] = past.iloc[0].shift(-100)
    write_csv(past, paths[0], index=True)
    write_csv(series.iloc[:, -horizon:], paths[1], index=True)


def _write_fcompdata(paths: list[Path], steps: int) -> None:
    listed = {
        f"N{number}": {"period": ["MONTHLY"], "x": values[number:-18], "xx": values[-18:]}
        for number, values in enumerate(_positive_cycles(8, _CLIENTS, steps).T.tolist())
    }
    with_parents(paths[0]).write_bytes(json.dumps(listed).encode())


def _write_pbs(paths: list[Path], steps: int) -> None:
    lines = ["heading"] * 6
    for number, values in enumerate(_positive_cycles(9, _CLIENTS, steps).T):
        lines.append(f"scheme,A{number},drugs,{','.join(map(str, values))}")
    with_parents(paths[0]).write_bytes("\n".join([*lines, ",,Total Scripts"]).encode())


def _write_tsf(paths: list[Path], steps: int) -> None:
    lines = ["@data"]
    for number, values in enumerate(_positive_cycles(10, _CLIENTS, steps).T):
        lines.append(f"T{number}:2010-07-01 00-30-00:{','.join(map(str, values))}")
    with_parents(paths[0]).write_bytes("\n".join(lines).encode())


def _write_graph(paths: list[Path], steps: int) -> None:
    series = _positive_cycles(11, _CLIENTS, steps).T.tolist()
    nodes = [{"bus_stop": number, "y": values} for number, values in enumerate(series)]
    with_parents(paths[0]).write_bytes(json.dumps({"nodes": nodes}).encode())


SERIES_LAYOUTS: dict[str, Callable[[list[Path], int], None]] = {
    "headerless": _write_headerless,
    "m4": _write_m4,
    "fcompdata": _write_fcompdata,
    "pbs": _write_pbs,
    "tsf": _write_tsf,
    "graph": _write_graph,
}


# Tables.

_BUYING_RATE = {"No E-Mail": 0.05, "Womens E-Mail": 0.09, "Mens E-Mail": 0.13}
_SMALL_TABLES = ("iris", "glass", "baskball", "228_elusage")


def write_hillstrom(folder: Path, rows: int = 3_000) -> None:
    rng = np.random.default_rng(12)
    segment = rng.choice(list(_BUYING_RATE), rows)
    bought = rng.random(rows) < [_BUYING_RATE[arm] for arm in segment]
    history = rng.uniform(30, 1_500, rows).round(2)
    table = pd.DataFrame(
        {
            "recency": rng.integers(1, 13, rows),
            "history_segment": np.where(history < 1_000, "6) $750 - $1,000", "7) $1,000 +"),
            "history": history,
            "mens": rng.integers(0, 2, rows),
            "womens": rng.integers(0, 2, rows),
            "zip_code": rng.choice(["Urban", "Rural", "Surburban"], rows),
            "newbie": rng.integers(0, 2, rows),
            "channel": rng.choice(["Phone", "Web", "Multichannel"], rows),
            "segment": segment,
            "visit": (bought | (rng.random(rows) < 0.1)).astype(int),
            "conversion": bought.astype(int),
            "spend": bought * rng.uniform(30, 200, rows).round(2),
        }
    )
    write_csv(table, folder / "hillstrom.csv")


def write_small_tables(tasks: Mapping[str, str], folder: Path, rows: int = 60) -> None:
    rng = np.random.default_rng(13)
    for name in _SMALL_TABLES:
        table = pd.DataFrame(rng.normal(size=(rows, 4)).round(3)).add_prefix("x")
        score = 2 * table["x0"] - table["x1"] + rng.normal(0, 0.3, rows)
        is_classes = tasks[name] == "classification"
        table["target"] = pd.qcut(score, 3, labels=False) + 1 if is_classes else score.round(3)
        write_csv(table, folder / tasks[name] / f"{name}.tsv.gz", sep="\t")


def regression_table(
    target: str, categories: list[str], group: str, header: list[str]
) -> pd.DataFrame:
    """Return a table with these columns, whose target is the difference of two features."""
    rng, rows = np.random.default_rng(12), 2_000
    names = header[:-1] or ["a", "b", "c"]
    table = pd.DataFrame(rng.normal(size=(rows, len(names))).round(3), columns=names)
    table[target] = (table.iloc[:, 0] - table.iloc[:, 1] + rng.normal(0, 0.3, rows)).round(3)
    for name in categories:
        table[name] = rng.choice(["x", "y"], rows)
    return table.assign(**{group: np.arange(rows) // 4}) if group else table


# Faces: noisy discs that grow and pale with the age.

_FACES = 120
_FACE_SIZE = 32


def write_agedb(folder: Path) -> None:
    for index, age, jpeg in _faces(seed=5):
        name = f"{index}_Disc{index % 20}_{age}_{'mf'[index % 2]}.jpg"
        with_parents(folder / "crops" / name).write_bytes(jpeg)


def write_clap2016(folder: Path) -> None:
    release, faces = folder / "appa-real-release", list(_faces(seed=6))
    columns = ["file_name", "num_ratings", "apparent_age_avg", "apparent_age_std", "real_age"]
    for part, members in {"train": faces[:72], "valid": faces[72:96], "test": faces[96:]}.items():
        rows = []
        for index, age, jpeg in members:
            name = f"{index:06d}.jpg"
            with_parents(release / part / name).write_bytes(jpeg)
            (release / part / f"{name}_face.jpg").write_bytes(jpeg)
            rows.append((name, 30, age + 0.25 + index % 3, 3.5, age))
        write_csv(pd.DataFrame(rows, columns=columns), release / f"gt_avg_{part}.csv")


def write_clap2016_copy(folder: Path) -> None:
    faces = list(_faces(seed=8))
    for part, members in {"train": faces[:72], "valid": faces[72:96], "test": faces[96:]}.items():
        rows = [(f"{number:06d}", age + 0.25) for number, (_, age, _) in enumerate(members, 1)]
        for (name, _), (_, _, jpeg) in zip(rows, members, strict=True):
            with_parents(folder / f"{part}_data" / f"{name}.jpg").write_bytes(jpeg)
        labels = pd.DataFrame(rows, columns=["imageId", "age"])
        write_csv(labels, folder / f"labels_metadata_{part}.csv")


def write_utkface(folder: Path) -> None:
    with tarfile.open(with_parents(folder / "utkface_sample.tar"), "w") as archive:
        for index, age, jpeg in _faces(seed=7):
            member = tarfile.TarInfo(f"{age}_{index % 2}_0_20170101{index:09d}.jpg.chip.jpg")
            member.size = len(jpeg)
            archive.addfile(member, io.BytesIO(jpeg))


def _faces(seed: int) -> Iterator[tuple[int, int, bytes]]:
    rng = np.random.default_rng(seed)
    distance = np.hypot(*(np.indices((_FACE_SIZE, _FACE_SIZE)) - _FACE_SIZE / 2))[..., None]
    for index, age in enumerate(rng.integers(1, 91, _FACES).tolist()):
        disc = np.where(distance < 7 + age / 12, 70 + 2 * age, 30)
        noise = rng.normal(0, 8, (_FACE_SIZE, _FACE_SIZE, 3))
        pixels = np.clip(disc + noise, 0, 255).astype(np.uint8)
        jpeg = io.BytesIO()
        Image.fromarray(pixels).save(jpeg, "JPEG")
        yield index, age, jpeg.getvalue()


# Texts: harmless words, scored by the share of grumpy ones.

_TEXTS = 300
_CALM = ["thanks", "lovely", "helpful", "article", "weather", "agree", "today", "source"]
_GRUMPY = ["awful", "nonsense", "rubbish", "dreadful"]


def write_jigsaw(folder: Path) -> None:
    texts, share = _texts(np.random.default_rng(8))
    table = pd.DataFrame({"text": texts, "y": (3 * share).round(3)})
    write_csv(table, folder / "train_data_version2.csv")


def write_davidson(folder: Path) -> None:
    rng = np.random.default_rng(9)
    texts, share = _texts(rng)
    flagged = rng.binomial(6, share)
    hate = rng.binomial(flagged, share)
    votes = np.column_stack([hate, flagged - hate, 6 - flagged])
    table = pd.DataFrame(votes, columns=["hate_speech", "offensive_language", "neither"])
    table.insert(0, "count", 6)
    table["class"], table["tweet"] = votes.argmax(axis=1), texts
    write_csv(table, folder / "labeled_data.csv", index=True)


def _texts(rng: np.random.Generator) -> tuple[list[str], np.ndarray]:
    texts, shares = [], []
    for index in range(_TEXTS):
        is_grumpy = rng.random(rng.integers(4, 20)) < rng.random()
        words = [str(rng.choice(_GRUMPY if grumpy else _CALM)) for grumpy in is_grumpy]
        texts.append((",\n" if index % 25 == 0 else " ").join(words))
        shares.append(is_grumpy.mean())
    return texts, np.array(shares)


# Markets, far easier to predict than any real one.

DAYS = range(490, 621)
_DISCRETE = {"feature_09": np.int8, "feature_10": np.int8, "feature_11": np.int16}


def write_janestreet(features: list[str], folder: Path, rows_per_day: int = 60) -> None:
    rng = np.random.default_rng(10)
    for part, days in enumerate(np.array_split(DAYS, 10)):
        time, symbol = np.divmod(np.tile(np.arange(rows_per_day), len(days)), 3)
        keys = {
            "date_id": np.repeat(days, rows_per_day).astype(np.int16),
            "time_id": time.astype(np.int16),
            "symbol_id": symbol.astype(np.int8),
        }
        path = folder / "train.parquet" / f"partition_id={part}" / "part-0.parquet"
        table = pa.table(keys | _market_columns(features, rng, len(time)))
        pq.write_table(table, with_parents(path), use_dictionary=False)


def _market_columns(
    features: list[str], rng: np.random.Generator, rows: int
) -> dict[str, pa.Array]:
    values = {"weight": rng.uniform(0.5, 4, rows).astype(np.float32)}
    for name in features:
        if name in _DISCRETE:
            values[name] = rng.integers(0, 12, rows).astype(_DISCRETE[name])
        else:
            values[name] = rng.standard_normal(rows, dtype=np.float32)
    signal = 0.6 * values["feature_05"] - 0.4 * values["feature_06"]
    for index in range(9):
        noise = 0.6 * rng.standard_normal(rows, dtype=np.float32)
        values[f"responder_{index}"] = np.clip(signal + noise, -5, 5)
    for name in features[:4]:
        values[name][rng.random(rows) < 0.05] = np.nan
    # from_pandas stores NaN as null, as the real files do.
    return {name: pa.array(column, from_pandas=True) for name, column in values.items()}


def write_stocknet(folder: Path, stocks: int = 6, days: int = 500) -> None:
    rng = np.random.default_rng(11)
    for stock in range(stocks):
        # Each shock echoes the next day, so today's return says something of tomorrow's.
        returns = np.convolve(rng.normal(0, 0.01, days + 1), [1, 0.7], mode="valid")
        close = 50 * np.exp(np.cumsum(returns))
        opening = close * np.exp(rng.normal(0, 0.003, days) - returns)
        spread = 1 + rng.uniform(0, 0.01, days)
        table = pd.DataFrame(
            {
                "Date": pd.bdate_range("2015-01-01", periods=days),
                "Open": opening,
                "High": np.maximum(opening, close) * spread,
                "Low": np.minimum(opening, close) / spread,
                "Close": close,
                "Adj Close": 0.9 * close,
                "Volume": rng.lognormal(12 + stock, 0.3, days).astype(np.int64),
            }
        )
        write_csv(table, folder / f"STOCK{stock}.csv", float_format="%.6f")
