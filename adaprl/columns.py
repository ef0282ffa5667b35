"""Turn a table's numbers, text, dates and missing values into what a model can read."""

from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_datetime64_any_dtype, is_numeric_dtype
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from adaprl.reading import as_dates

UNKNOWN, MISSING, FIRST_CATEGORY = range(3)
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_CYCLES_IN_DAYS = (1.0, 7.0, 365.25)
# Beyond this many standard deviations, a value grows only with its logarithm.
_LINEAR_RANGE = 3.0
# A value is an outlier if the gap before it is this many times the range of the other values.
# Numbers get more room, since they often have long tails.
_OUTLIER_GAP = {"number": 40, "date": 10}


class ColumnEncoder(TransformerMixin, BaseEstimator):
    """Encodes each column by its kind.

    A number is standardised, with its tails drawn in. A date is a number that stops at the ends
    of the training range, plus its place in the day, week and year. Both are 0 where missing, with
    a flag if training had missing values. A text or category is an integer code, the commonest
    first; values seen only once share the code of values never seen, so that it gets trained.
    Values far from all others, such as the placeholder 9999-12-31, do not count in the scale.

    Attributes
    ----------
    columns_ : list of dict
        Each column's kind and statistics, as plain values.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        return self.fit_frame(as_frame(self, X, reset=True))

    def transform(self, X: Any) -> np.ndarray:
        """Encode X as one array: the text columns' codes, then the numbers."""
        check_is_fitted(self)
        frame = as_frame(self, X, reset=False, numeric=not self.cardinalities)
        return np.hstack(self.encode(frame))

    def fit_frame(self, frame: pd.DataFrame) -> Self:
        """Fit to a data frame, for a caller that checks the columns' names and number itself."""
        self.columns_ = [_describe(column) for _, column in frame.items()]
        return self

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return integer codes (rows, text columns) and numbers (rows, ``n_numbers``)."""
        codes, numbers = [], []
        for (_, column), known in zip(frame.items(), self.columns_, strict=True):
            if known["kind"] == "text":
                codes.append(_codes(column, known))
            else:
                numbers += _features(_values(column, known["kind"]), known)
        return _side_by_side(codes, len(frame), np.int64), _side_by_side(numbers, len(frame), float)

    @property
    def cardinalities(self) -> list[int]:
        texts = [known for known in self.columns_ if known["kind"] == "text"]
        return [FIRST_CATEGORY + len(known["categories"]) for known in texts]

    @property
    def n_numbers(self) -> int:
        others = [known for known in self.columns_ if known["kind"] != "text"]
        return sum(len(_features(np.zeros(0), known)) for known in others)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def as_frame(model: BaseEstimator, X: Any, *, reset: bool, numeric: bool = True) -> pd.DataFrame:
    """Return X as a frame, checking or recording its columns. ``numeric`` applies to arrays."""
    if hasattr(X, "to_pandas"):  # as polars and Arrow have
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        X, dtype = X.toarray() if issparse(X) else X, np.float64 if numeric else object
        array = validate_data(model, X, reset=reset, dtype=dtype, ensure_all_finite="allow-nan")
        return pd.DataFrame(array)
    if X.empty:
        raise ValueError(f"X must have at least one row and one column; got shape {X.shape}")
    validate_data(model, X, reset=reset, skip_check_array=True)
    return X


def mean_and_deviation(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation along axis 0, without overflow; a constant's is 0."""
    # A power of two, so that dividing by it rounds nothing.
    unit = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=0))[1])
    scaled = values / unit
    return scaled.mean(axis=0) * unit, scaled.std(axis=0) * unit * (np.ptp(scaled, axis=0) > 0)


def _describe(column: pd.Series) -> dict[str, Any]:
    kind = _kind(column)
    if kind == "text":
        codes, distinct = pd.factorize(column.astype(object))
        counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
        return {"kind": kind, "categories": distinct[order].tolist()}
    values = _values(column, kind)
    missing = np.isnan(values)
    present = np.zeros(1) if missing.all() else values[~missing]
    usual = _without_outliers(present, _OUTLIER_GAP[kind])
    mean, deviation = mean_and_deviation(usual)
    known = {"kind": kind, "mean": float(mean), "deviation": float(deviation)}
    if len(usual) < len(present):
        known["outliers"] = True
    if kind == "date":
        known |= {"first": float(present.min()), "last": float(present.max())}
        # A cycle that training never completed would meet values that it has not seen.
        known["cycles"] = [days for days in _CYCLES_IN_DAYS if np.ptp(usual) >= days]
    return known | {"flag": bool(missing.any())}


def _without_outliers(values: np.ndarray, gap: float) -> np.ndarray:
    """Drop the values that a wide empty gap sets apart from the middle half.

    The middle is that of the distinct values, so a placeholder is found however many rows have it.
    """

    def largest_usual(rising: np.ndarray) -> float:
        last = len(rising) - 1
        upper = rising[3 * last // 4 :]
        spans = upper[:-1] - rising[last // 4]
        before_gap = upper[:-1][(spans > 0) & (np.diff(upper) / gap > spans)]
        return before_gap[0] if len(before_gap) else rising[-1]

    distinct = np.unique(values)
    if len(distinct) < 4:  # too few to show what is usual
        return values
    return values[(values >= -largest_usual(-distinct[::-1])) & (values <= largest_usual(distinct))]


def _kind(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    inferred = infer_dtype(column, skipna=True)
    if is_datetime64_any_dtype(column) or inferred in ("date", "datetime"):
        return "date"
    if inferred in ("complex", "timedelta", "timedelta64"):
        raise ValueError(
            f"Column {column.name!r} of X holds {inferred} values; convert it to floats"
        )
    return "number" if is_numeric_dtype(column) or inferred in _NUMBERS else "text"


def _values(column: pd.Series, kind: str) -> np.ndarray:
    """Return a column as floats, with NaN where missing; a date counts days from 1970."""
    if kind == "date":
        column = (as_dates(column) - pd.Timestamp("1970-01-01", tz="UTC")) / pd.Timedelta(days=1)
    try:
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} of X must hold {kind}s: {error}") from error
    if np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} of X contains infinity")
    return values


def _features(values: np.ndarray, known: dict[str, Any]) -> list[np.ndarray]:
    angles = [2 * np.pi * (values % days) / days for days in known.get("cycles", ())]
    features = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
    if known["kind"] == "date":
        values = values.clip(known["first"], known["last"])
    # A column that never varied has taught nothing, so it reads as 0 whatever it holds later.
    standard = (values - known["mean"]) / (known["deviation"] or np.inf)
    features.append(_LINEAR_RANGE * np.arcsinh(standard / _LINEAR_RANGE))
    flag = [np.isnan(values).astype(float)] if known["flag"] else []
    return [np.nan_to_num(feature) for feature in features] + flag


def _codes(column: pd.Series, known: dict[str, Any]) -> np.ndarray:
    positions = pd.Index(known["categories"], dtype=object).get_indexer(column.astype(object))
    codes = np.where(positions < 0, UNKNOWN, FIRST_CATEGORY + positions)
    return np.where(column.isna(), MISSING, codes)


def _side_by_side(columns: list[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    return np.column_stack(columns).astype(dtype) if columns else np.empty((rows, 0), dtype)
