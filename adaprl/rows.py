"""The labelled, weighted rows that the estimator is given."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, check_consistent_length


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None

    @classmethod
    def checked(cls, X: pd.DataFrame, y: Any, weight: Any) -> "Rows":
        """The rows that have weight, with the largest weight scaled to 1."""
        if y is None:
            raise ValueError("AdaPRLRegressor requires y to be passed, but the target y is None")
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        check_consistent_length(X, y)
        if weight is None:
            return cls(X, y, None)
        weight = check_array(weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
        if weight.shape != (len(y),):
            raise ValueError(f"sample_weight must be shaped ({len(y)},); got {weight.shape}")
        if weight.min() < 0 or not weight.any():
            raise ValueError("sample_weight must have no negative weight, and not be all zero")
        return cls(X, y, weight / weight.max()).take(np.flatnonzero(weight))

    def take(self, positions: np.ndarray) -> "Rows":
        weight = None if self.weight is None else self.weight[positions]
        return Rows(self.X.iloc[positions], self.y[positions], weight)

    def split(self, fraction: float, seed: int) -> tuple["Rows", "Rows"]:
        """Training and validation rows; the same rows twice if ``fraction`` is under one row."""
        held_out = int(fraction * len(self.y))
        if not held_out:
            return self, self
        order = np.random.default_rng(seed).permutation(len(self.y))
        return self.take(order[held_out:]), self.take(order[:held_out])
