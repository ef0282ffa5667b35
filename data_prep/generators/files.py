"""Writing generated files."""

from pathlib import Path
from typing import Any

import pandas as pd


def new_file(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_csv(table: pd.DataFrame, path: Path, **options: Any) -> None:
    """The same bytes on every platform and at any time."""
    compression = {"method": "gzip", "mtime": 0} if path.suffix == ".gz" else "infer"
    defaults = {"index": False, "encoding": "utf-8", "lineterminator": "\n"}
    table.to_csv(new_file(path), compression=compression, **(defaults | options))
