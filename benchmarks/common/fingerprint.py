"""The hash that tells whether two runs read the same data."""

import hashlib

import numpy as np
import pandas as pd


def fingerprint(*parts: pd.DataFrame | np.ndarray | str) -> str:
    """Hash parsed values, so that two copies of a data set match however they were saved."""
    digest = hashlib.sha256()
    for part in parts:
        columns = [part[name] for name in part] if isinstance(part, pd.DataFrame) else [part]
        for column in columns:
            if isinstance(column, str):
                digest.update(column.encode())
            elif isinstance(column, np.ndarray):
                digest.update(np.ascontiguousarray(column).data)
            elif pd.api.types.is_numeric_dtype(column):
                digest.update(np.ascontiguousarray(column, dtype=np.float32).data)
            else:
                digest.update("\0".join(map(str, column.tolist())).encode())
    return digest.hexdigest()[:16]
