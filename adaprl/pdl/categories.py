"""Ordinal codes for the string and category columns of a data frame."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


def find_categories(X: Any) -> list[list | None]:
    """Each column's categories, with None for a numeric one. Empty unless X is a data frame."""
    if not isinstance(X, pd.DataFrame):
        return []
    return [_column_categories(column) for _, column in X.items()]


def _column_categories(column: pd.Series) -> list | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.categories.tolist()
    kind = infer_dtype(column, skipna=True)
    if is_numeric_dtype(column) or kind in _NUMBERS:
        return None
    if kind == "string":
        return sorted(column.dropna().unique())
    raise ValueError(
        f"Column {column.name!r} of X holds {kind} values; expected numbers, strings or categories."
    )


def encode(X: Any, categories: list[list | None]) -> Any:
    """Replace categories by their positions; an unseen or missing one becomes -1."""
    if not isinstance(X, pd.DataFrame) and all(known is None for known in categories):
        return X
    frame = pd.DataFrame(X)
    encoded = np.empty(frame.shape)
    for position, (name, column) in enumerate(frame.items()):
        known = categories[position] if categories else None
        if known is not None:
            encoded[:, position] = pd.Index(known).get_indexer(column)
            continue
        try:
            encoded[:, position] = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {name!r} of X must hold numbers: {error}") from error
    return encoded
