"""Prepare a table of mixed columns for the pairwise estimators."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils.validation import check_is_fitted

from adaprl.pdl.inputs import as_pandas

_KINDS = ("numeric", "string", "ordinal")


def _encoder(kind: str, for_target: bool = False) -> Any:
    if kind == "numeric":
        return StandardScaler()
    if kind == "string":
        return OneHotEncoder(
            sparse_output=False, handle_unknown="error" if for_target else "ignore"
        )
    if for_target:
        return OrdinalEncoder()
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)


def _kind(dtype: Any) -> str:
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return "ordinal"
    return "numeric" if is_numeric_dtype(dtype) and not is_bool_dtype(dtype) else "string"


class PDCDataTransformer(TransformerMixin, BaseEstimator):
    """Standardise numeric columns, one-hot encode string ones and number ordinal ones.

    The output is float32, in that order, followed by any columns that no group names.

    Parameters
    ----------
    numeric_features, ordinal_features, string_features : iterable of column names, default=None
        If all are None, the groups follow the dtypes: numbers; ordered categories; the rest.
        Ordinal values are numbered in sorted order, and unseen ones are -1.
    y_type : "numeric", "ordinal", "string" or None, default=None
        How `transform(X, y)` encodes y. None leaves it as it is.
    """

    def __init__(
        self,
        numeric_features: Iterable | None = None,
        ordinal_features: Iterable | None = None,
        string_features: Iterable | None = None,
        y_type: str | None = None,
    ) -> None:
        self.numeric_features = numeric_features
        self.ordinal_features = ordinal_features
        self.string_features = string_features
        self.y_type = y_type

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scales and categories."""
        if self.y_type not in (*_KINDS, None):
            raise ValueError(f"y_type must be one of {_KINDS} or None; got {self.y_type!r}.")
        frame = pd.DataFrame(as_pandas(X))
        groups = self._column_groups(frame)
        self.numeric_features_, self.string_features_, self.ordinal_features_ = groups.values()
        self.preprocessing_ = ColumnTransformer(
            [(kind, _encoder(kind), columns) for kind, columns in groups.items()],
            remainder="passthrough",
            sparse_threshold=0,
        ).fit(frame)
        self.n_features_in_ = frame.shape[1]
        self.preprocessing_y_ = None
        if self.y_type is not None and y is not None:
            self.preprocessing_y_ = _encoder(self.y_type, for_target=True).fit(_column(y))
        return self

    def _column_groups(self, frame: pd.DataFrame) -> dict[str, list]:
        named = {kind: getattr(self, f"{kind}_features") for kind in _KINDS}
        if any(columns is not None for columns in named.values()):
            return {kind: [] if named[kind] is None else list(named[kind]) for kind in _KINDS}
        return {
            kind: [name for name, dtype in frame.dtypes.items() if _kind(dtype) == kind]
            for kind in _KINDS
        }

    def transform(self, X: Any, y: Any = None) -> Any:
        """Return the encoded X or, given y, the encoded pair (X, y)."""
        check_is_fitted(self)
        encoded = np.asarray(
            self.preprocessing_.transform(pd.DataFrame(as_pandas(X))), dtype=np.float32
        )
        if y is None:
            return encoded
        if self.preprocessing_y_ is None:
            return encoded, np.asarray(y)
        return encoded, self.preprocessing_y_.transform(_column(y))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns."""
        check_is_fitted(self)
        return self.preprocessing_.get_feature_names_out(input_features)


def _column(y: Any) -> np.ndarray:
    return np.asarray(y).reshape(-1, 1)
