"""A table's rows with their targets and weights, and the batch size that suits their number."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None

    @classmethod
    def checked(cls, X: pd.DataFrame, y: Any, weight: Any) -> "Rows":
        """Check the input, drop the rows of weight 0, and scale the largest weight to 1."""
        from sklearn.utils.validation import check_array, check_consistent_length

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
        """Return training and validation rows; all rows twice if ``fraction`` is under one."""
        held_out = int(fraction * len(self.y))
        if not held_out:
            return self, self
        order = np.random.default_rng(seed).permutation(len(self.y))
        return self.take(order[held_out:]), self.take(order[:held_out])


def auto_batch_size(rows: int) -> int:
    """Return the power of two from 32 to 512 that gives 16 to 32 steps an epoch."""
    return min(512, max(32, 2 ** (rows // 32).bit_length()))
