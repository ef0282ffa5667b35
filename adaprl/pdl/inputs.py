"""Check what users pass to the pairwise estimators, and turn it into float arrays."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from sklearn.base import is_regressor
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

# Floats, because differences of unsigned integers wrap. NaN is the base learner's to judge.
_AS_FLOATS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


def as_pandas(X: Any) -> Any:
    """Convert a polars or Arrow table to pandas, and leave anything else as it is."""
    return X.to_pandas() if hasattr(X, "to_pandas") else X


def training_data(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Record X's columns on the model, and return X, y and the weights of the rows with weight."""
    X = as_pandas(X)
    categories = find_categories(X)
    rows, y = _checked_X_y(model, encode(X, categories), y)
    weight = check_weights(sample_weight, len(y), "row")
    validate_data(model, X, skip_check_array=True)
    model.categories_ = categories
    if weight is None:
        return rows, y, None
    return rows[weight > 0], y[weight > 0], weight[weight > 0]


def rows(model: Any, X: Any) -> np.ndarray:
    """Encode X as it was encoded in `fit`."""
    check_is_fitted(model)
    X = as_pandas(X)
    if not hasattr(X, "columns") and all(known is None for known in model.categories_):
        return validate_data(model, X, reset=False, **_AS_FLOATS)
    validate_data(model, X, reset=False, skip_check_array=True)
    return check_array(encode(X, model.categories_), input_name="X", **_AS_FLOATS)


def labelled_rows(model: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Encode X as it was encoded in `fit`, and check that y matches it."""
    return _checked_X_y(model, rows(model, X), y)


def _checked_X_y(model: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    X, y = check_X_y(X, y, estimator=model, **_AS_FLOATS)
    if is_regressor(model):
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    return X, y


def check_weights(sample_weight: Any, count: int, unit: str) -> np.ndarray | None:
    """Check and copy `count` non-negative weights, some of them positive. None stays None."""
    if sample_weight is None:
        return None
    weight = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, copy=True, input_name="sample_weight"
    )
    if weight.shape != (count,):
        raise ValueError(
            f"sample_weight must hold one value per {unit}, shape ({count},); got {weight.shape}."
        )
    if weight.min() < 0 or not weight.any():
        raise ValueError("sample_weight must have no negative weight, and not be all zero.")
    return weight


def take(weight: np.ndarray | None, mask: np.ndarray) -> np.ndarray | None:
    """Return the weights of some rows, if there are weights."""
    return None if weight is None else weight[mask]


def find_categories(X: Any) -> list[list | None]:
    """List each column's categories, or None for a numeric one. Empty unless X is a data frame."""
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
