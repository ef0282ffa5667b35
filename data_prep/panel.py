"""Market data: rows of features for several symbols over time."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Panel:
    """One row per symbol and time, sorted by symbol and then by time."""

    symbol: np.ndarray  # int32 (rows,)
    day: np.ndarray  # int32 (rows,)
    features: np.ndarray  # float32 (rows, features); writable, and NaN where unknown
    target: np.ndarray  # float32 (rows,)
    weight: np.ndarray  # float32 (rows,)

    def __len__(self) -> int:
        return len(self.target)
