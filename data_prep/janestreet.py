"""Jane Street Real-Time Market Data Forecasting: 79 features, and `responder_6` as the target."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from data_prep import DataError
from data_prep.generators import write_janestreet
from data_prep.source import Source, find
from data_prep.transfer import KaggleResource

FEATURES = [f"feature_{index:02d}" for index in range(79)]
TARGET = "responder_6"
_KEYS = ["symbol_id", "date_id", "time_id"]
_VALUES = [*FEATURES, TARGET, "weight"]
_BATCH_ROWS = 32_768
_PARTITIONS = tuple(f"train.parquet/partition_id={part}/part-0.parquet" for part in range(10))
_COMPETITION = KaggleResource(
    "jane-street-real-time-market-data-forecasting",
    members=_PARTITIONS,
    paths=_PARTITIONS,
    competition=True,
)


@dataclass(frozen=True)
class Panel:
    """Market data with one row per symbol and time, sorted by symbol and then by time."""

    symbol: np.ndarray  # int32 (rows,)
    day: np.ndarray  # int32 (rows,)
    features: np.ndarray  # float32 (rows, features); writable, and NaN where unknown
    target: np.ndarray  # float32 (rows,)
    weight: np.ndarray  # float32 (rows,)

    def __len__(self) -> int:
        return len(self.target)


def load(data_dir: Path, first_day: int = 500, last_day: int | None = None) -> Panel:
    """Load the days from `first_day` to `last_day`, both included.

    A first pass over the keys finds each row's final place. The second puts batches straight
    there, so the features (316 bytes a row) are held only once.
    """
    paths = _partitions(data_dir)
    wanted, places, symbol, day = _plan(paths, first_day, last_day)
    rows = len(places)
    features = np.empty((rows, len(FEATURES)), np.float32)
    panel = Panel(symbol, day, features, np.empty(rows, np.float32), np.empty(rows, np.float32))
    filled = 0
    for path, mask in zip(paths, wanted, strict=True):
        for values in _wanted_values(path, mask):
            if not np.isfinite(values[:, -2:]).all():
                raise SOURCE.damaged(path, f"{TARGET} or weight has an empty cell")
            place = places[filled : filled + len(values)]
            panel.features[place] = values[:, :-2]
            panel.target[place] = values[:, -2]
            panel.weight[place] = values[:, -1]
            filled += len(values)
    return panel


def _plan(
    paths: list[Path], first_day: int, last_day: int | None
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
    """Return each file's mask of wanted rows, their final places, and the sorted symbol and day."""
    wanted, parts = [], []
    for path in paths:
        keys = _read_keys(path)
        mask = (keys[1] >= first_day) & (keys[1] <= (np.inf if last_day is None else last_day))
        wanted.append(mask)
        parts.append(keys[:, mask])
    keys = np.concatenate(parts, axis=1)
    _check_size(keys.shape[1], first_day, last_day)
    order = np.lexsort(keys[::-1])
    keys = keys[:, order]
    if (keys[:, 1:] == keys[:, :-1]).all(axis=0).any():
        raise SOURCE.damaged(paths[0].parents[1], "a symbol occurs twice at one date and time")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return wanted, places, keys[0].astype(np.int32), keys[1].astype(np.int32)


def _check_size(rows: int, first_day: int, last_day: int | None) -> None:
    span = f"from day {first_day} to {'the end' if last_day is None else f'day {last_day}'}"
    if rows == 0:
        raise DataError(f"{SOURCE.title} has no rows {span}. Check the days and the partitions.")
    needed, memory = rows * len(_VALUES) * 4, psutil.virtual_memory().total
    if needed > memory:
        raise DataError(
            f"{SOURCE.title} {span} needs {needed / 2**30:.1f} GiB, and this machine has "
            f"{memory / 2**30:.1f} GiB. Start from a later first day, or use a larger machine."
        )


def _read_keys(path: Path) -> np.ndarray:
    with _open(path) as file:
        table = file.read(_KEYS, use_threads=False)
        if any(table[key].null_count for key in _KEYS):
            raise SOURCE.damaged(path, "a row has no symbol, date or time")
        return np.stack([table[key].cast(pa.int16()).to_numpy() for key in _KEYS])


def _wanted_values(path: Path, mask: np.ndarray) -> Iterator[np.ndarray]:
    """Yield batches of the masked rows' `_VALUES`, in the file's order."""
    if not mask.any():
        return
    start = 0
    with _open(path) as file:
        for batch in file.iter_batches(_BATCH_ROWS, columns=_VALUES, use_threads=False):
            keep = mask[start : start + len(batch)]
            start += len(batch)
            if keep.any():
                columns = [batch[name].to_numpy(zero_copy_only=False) for name in _VALUES]
                yield np.array(columns, dtype=np.float32).T[keep]


@contextlib.contextmanager
def _open(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # Without a buffer size, Arrow reads each column of a row group into memory whole.
        with pq.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file:
            if absent := [name for name in _KEYS + _VALUES if name not in file.schema_arrow.names]:
                raise SOURCE.damaged(path, f"it lacks the column(s) {', '.join(absent[:5])}")
            yield file
    except (pa.ArrowException, OSError, ValueError) as error:
        raise SOURCE.damaged(path, f"it is cut short or malformed ({error})") from error


def _partitions(data_dir: Path) -> list[Path]:
    paths = SOURCE.require_files(data_dir, "train.parquet/partition_id=*/part-0.parquet")
    # Fewer partitions make a shorter history, but a gap would join distant days.
    present = {int(path.parent.name[-1]) for path in paths}
    if gaps := set(range(min(present), max(present))) - present:
        raise SOURCE.damaged(paths[0].parents[1], f"partition_id={min(gaps)} is missing")
    return paths


def _count(data_dir: Path) -> dict[str, int]:
    # Keys and schemas only, so that a small machine can check the files too.
    days = [_read_keys(path)[1].copy() for path in _partitions(data_dir)]
    return {"rows": sum(map(len, days)), "days": len(np.unique(np.concatenate(days)))}


SOURCE = Source(
    name="janestreet",
    title="Jane Street",
    licence="the rules of the Kaggle competition",
    credit="Jane Street, Real-Time Market Data Forecasting, Kaggle",
    access="needs a Kaggle account that has accepted the competition's rules",
    folder="janestreet",
    generate=lambda folder: write_janestreet(FEATURES, folder),
    manual=(
        f"Accept the rules at {_COMPETITION.url}/rules, download the data from "
        f"{_COMPETITION.url}/data, and put its folder train.parquet in {{folder}}."
    ),
    count=_count,
    locate=lambda folder: find(folder, "train.parquet/partition_id=[0-9]/*.parquet"),
    official_counts={"rows": 47_127_338},
    on_kaggle=_COMPETITION,
    download_mb=12_300,
)
