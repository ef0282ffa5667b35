"""Read a data frame's columns as the commands read those of a file, or refuse them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

_MISSING = re.compile(r"(?i)|na|n/a|#n/a|#nv|-?nan|nat|<na>|null|\\N|#\S+[!?]")
_FLAGS = {"yes": 1, "true": 1, "no": 0, "false": 0}
_DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_YEAR_FIRST = {"dmy": r"\3-\2-\1", "mdy": r"\3-\1-\2"}


def read_column(
    column: pd.Series, kind: str, written: Mapping[str, Any], categories: Sequence[str]
) -> pd.Series:
    """Convert a column from `pd.read_csv` to its kind, as the training file had it `written`."""
    if kind == "text":
        _check_no_label_was_lost(column, categories)
    if codes := written.get("missing"):
        numbers = pd.to_numeric(
            pd.Series(codes).str.replace(r",(?!\d{3}$)", ".", regex=True), "coerce"
        )
        is_code = column.astype(str).str.strip().isin(codes)
        if kind == "number" or is_numeric_dtype(column):
            is_code |= pd.to_numeric(column, "coerce").isin([*numbers, *numbers.astype("float32")])
        column = column.mask(is_code)
    if kind == "text":
        return _as_labels(column, categories)
    if kind == "date":
        return as_dates(column, written.get("date_order"), written.get("date_format"))
    if kind == "boolean" and not is_numeric_dtype(column):
        column = column.astype(object).map(lambda x: _FLAGS.get(str(x).strip().lower(), x))
    try:
        values = pd.Series(column.to_numpy(np.float64, na_value=np.nan), column.index)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} must hold {kind}s: {error}") from error
    if written.get("decimal") == "," and written.get("whole") and (values % 1 > 0).any():
        raise ValueError(
            f"Column {column.name!r} has fractions, where training read 1.234 as 1234. Give "
            "pd.read_csv thousands='.' and decimal=','."
        )
    return values


def as_dates(column: pd.Series, order: str | None = None, spelling: str | None = None) -> pd.Series:
    """Convert to times in UTC. `order`, "dmy" or "mdy", settles dates that could be either."""
    if column.isna().all() or infer_dtype(column) in ("date", "datetime", "datetime64"):
        return pd.to_datetime(column, utc=True)
    advice = f"Column {column.name!r} must hold dates: convert it with pd.to_datetime."
    if is_numeric_dtype(column):
        raise ValueError(f"{advice} It holds numbers.")
    if spelling:
        with suppress(ValueError):
            return pd.to_datetime(column, format=spelling, utc=True)
    codes, distinct = pd.factorize(column.astype(object))
    texts = pd.Series(distinct).astype(str).str.strip()
    # A month's name beside a full year leaves nothing to guess.
    named = (texts.str.contains("[A-Za-z]{3}") & texts.str.contains(r"\d{4}")).all()
    readings = {}
    for candidate, year_first in _YEAR_FIRST.items():
        with suppress(ValueError):
            rewritten = texts.str.replace(_DAY_AND_MONTH, year_first, regex=True)
            times = pd.to_datetime(rewritten, format="mixed" if named else "ISO8601", utc=True)
            readings[candidate] = times
    if not readings:
        raise ValueError(f"{advice} It holds texts such as {texts[0]!r}.")
    first, *others = readings.values()
    if others and not first.equals(others[0]):
        order = order or ("dmy" if texts.str.match(r"\d+\.").all() else None)
        if order not in readings:
            raise ValueError(f"{advice} Its dates could have the day or the month first.")
        first = readings[order]
    return first.reindex(codes).set_axis(column.index)


def unify(
    column: pd.Series,
    known: Sequence[str] = (),
    differ: Callable[[str, str], bool] = lambda first, second: False,
) -> tuple[pd.Series, dict[str, str]]:
    """Treat `Pro`, `pro` and `pro.` as one label, unless they `differ`. Return the changes too.

    A label gets its known spelling, or else its commonest. One that could be either of two labels
    stays as it is.
    """
    labels, exact, changes = defaultdict(list), set(known), {}
    for text in known:
        labels[_key(text)].append(text)
    found = column.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    for text in (text for text in found if text not in exact):
        alike = labels[_key(text)]
        same = [label for label in alike if not differ(text, label)]
        if len(same) == 1:
            changes[text] = same[0]
        elif not same:
            alike.append(text)
    return respell(column, changes), changes


def respell(column: pd.Series, changes: Mapping[str, str]) -> pd.Series:
    return column.map(changes).astype(object).fillna(column) if changes else column


def describe_changes(name: str, changes: Mapping[str, str]) -> list[str]:
    """Return a note on what `unify` changed, if anything."""
    others = f", and likewise {len(changes) - 1:,} more" if len(changes) > 1 else ""
    return [f"Column {name!r}: read {a!r} as {b!r}{others}." for a, b in [*changes.items()][:1]]


def _key(text: str) -> str:
    # A spreadsheet or pandas may have saved the code 01 as 1 or as 1.0.
    key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
    return re.sub(r"^(-?)0*(\d+)([.,]0)?$", r"\1\2", key)


def _as_labels(column: pd.Series, categories: Sequence[str]) -> pd.Series:
    """Turn values into the file's texts; pandas reads the codes 01067 and 1.10 as 1067 and 1.1."""
    column, known = column.astype(object), set(categories)
    by_number = defaultdict(list)
    for label in categories:
        with suppress(ValueError):
            by_number[float(label)].append(label)

    def as_label(value: Any) -> str | None:
        if isinstance(value, bool) or not isinstance(value, Real):
            text = " ".join(unicodedata.normalize("NFC", str(value)).split())
            return None if text not in known and _MISSING.fullmatch(text) else text
        labels = by_number.get(float(value), [])
        if isinstance(value, Integral):  # exact, where a float rounds a long code
            labels = [x for x in labels if not x.isdigit() or int(x) == value]
        if len(labels) > 1:
            raise ValueError(
                f"Column {column.name!r} holds the number {value}, which could be {labels[0]!r} or "
                f"{labels[1]!r}. Read it with dtype=str."
            )
        return labels[0] if labels else str(value).removesuffix(".0")

    return column.map({value: as_label(value) for value in column.dropna().unique()}).astype(object)


def _check_no_label_was_lost(column: pd.Series, categories: Sequence[str]) -> None:
    for label in {"NA", "None"}.intersection(categories):
        if column.isna().any() and not column.isin([label]).any():
            raise ValueError(
                f"Column {column.name!r} has missing values, and pandas reads its label {label!r} "
                "as one. Give pd.read_csv keep_default_na=False and na_values=['']; where no row "
                "has that label, fill the missing values with ''."
            )
