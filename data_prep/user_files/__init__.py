"""The one reader for users' own CSV, TSV, Parquet and Excel files."""

from data_prep.user_files.options import Kind, ReadOptions
from data_prep.user_files.series import TimeSeries, to_series
from data_prep.user_files.table import UserTable, read_cells, read_table

__all__ = [
    "Kind",
    "ReadOptions",
    "TimeSeries",
    "UserTable",
    "read_cells",
    "read_table",
    "to_series",
]
