"""Checked reading of delimited files. No message quotes a cell, since texts can be abusive."""

import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from data_prep.source import Source

# Before 3.1, pandas' default parser can be wrong in the last digit, which changes a data set's
# fingerprint. From 3.1 on the default is exact, and this option is deprecated.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


def read_table(
    source: Source,
    path: Path,
    columns: Iterable[str] = (),
    *,
    stream: IO[bytes] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read `path`, or its contents in `stream`. It must have rows, and all of `columns`."""
    try:
        with warnings.catch_warnings():
            # A column of mixed types is reported by `numbers`, with its row.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            table = pd.read_csv(stream or path, **{"encoding": "utf-8", **EXACT_FLOATS, **options})
    except (ValueError, OSError, EOFError, zlib.error) as error:
        cause = f"it is cut short or in another format ({str(error).strip()})"
        raise source.damaged(path, cause) from error
    if absent := [name for name in columns if name not in table.columns]:
        raise source.damaged(path, f"it lacks the column(s) {', '.join(absent)}")
    if table.empty:
        raise source.damaged(path, "it has no rows")
    return table


def numbers(
    source: Source,
    path: Path,
    table: pd.DataFrame,
    dtype: str = "float64",
    *,
    allow_missing: bool = False,
) -> pd.DataFrame:
    """Convert `table` to `dtype`. Every cell must be a finite number that the type can hold."""
    converted = {}
    for name, column in table.items():
        # Python parses text exactly, which `pd.to_numeric` does not in every version.
        parsed = column if is_numeric_dtype(column) else column.map(_float_or_nan)
        values = parsed.to_numpy(dtype="float64", na_value=np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            converted[name] = cast = values.astype(dtype)
        valid = cast == values if cast.dtype.kind == "i" else np.isfinite(cast)
        if allow_missing:
            valid |= column.isna().to_numpy()
        if not valid.all():
            row = table.index[valid.argmin()] + 1
            cause = f"column {name} has no valid number in data row {row} (cut short, or edited)"
            raise source.damaged(path, cause)
    return pd.DataFrame(converted, index=table.index)


def _float_or_nan(cell: Any) -> float:
    try:
        return float(cell)
    except (ValueError, TypeError):
        return np.nan


def dates(source: Source, path: Path, column: pd.Series) -> pd.DatetimeIndex:
    """Parse distinct dates that are written year first, with dashes or slashes."""
    text = column.astype(str).str.replace("/", "-")
    parsed = pd.DatetimeIndex(pd.to_datetime(text, format="ISO8601", errors="coerce"), name="date")
    if parsed.hasnans:
        row = column.index[parsed.isna().argmax()] + 1
        raise source.damaged(path, f"data row {row} has no date in the order year, month, day")
    if parsed.has_duplicates:
        raise source.damaged(path, f"the date {parsed[parsed.duplicated()][0]} occurs twice")
    return parsed.as_unit("ns")


def read_series(source: Source, path: Path, channels: Iterable[str] = ()) -> pd.DataFrame:
    """Read a CSV of a `date` column and numeric channels, as floats on an evenly spaced index."""
    table = read_table(source, path, ["date", *channels])
    series = numbers(source, path, table.drop(columns="date"))
    series = series.set_axis(dates(source, path, table["date"])).sort_index()
    steps = np.diff(series.index.to_numpy())
    if len(steps) and steps.min() != steps.max():
        raise source.damaged(path, f"rows are missing after {series.index[steps.argmax()]}")
    return series


def indexed(source: Source, path: Path, table: pd.DataFrame, key: str) -> pd.DataFrame:
    """Index and sort `table` by the whole numbers in `key`, which must not repeat."""
    ids = pd.Index(numbers(source, path, table[[key]], "int32")[key])
    if ids.has_duplicates:
        raise source.damaged(path, f"{key} {ids[ids.duplicated()][0]} occurs twice")
    return table.drop(columns=key).set_axis(ids).sort_index()


def require_ids(source: Source, path: Path, table: pd.DataFrame, ids: pd.Series) -> None:
    """Raise an error unless `table`, read from `path`, has a row for each of `ids`."""
    unknown = pd.Index(ids.unique()).difference(table.index)
    if len(unknown):
        cause = f"it lacks {len(unknown):,} of the {ids.name} values in use, such as {unknown[0]}"
        raise source.damaged(path, cause)
