"""A plugin's table or series in place of a file. It goes through the same reader and checks."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.catalog.index import Catalog
from benchmarks.core.dataset import Files
from benchmarks.errors import UserError
from benchmarks.tabular.runner import Table
from benchmarks.timeseries.runner import Series


@contextmanager
def as_file(
    file: Path, column: str | None, option: str, catalog: Catalog
) -> Iterator[tuple[Path, str]]:
    """The file to read, and its column for `option`: "target" or "date"."""
    dataset = None if file.is_file() else catalog.datasets.get(str(file))
    if dataset is None or not dataset.plugin:
        if column is None:
            raise UserError(f"Name a column of {file} with --{option}.")
        yield file, column
        return
    column, nowhere = column or option, Files(Path(), Path())
    if option == "target" and isinstance(dataset, Table):
        frame, values, _ = dataset.load(nowhere)
    elif option == "date" and isinstance(dataset, Series):
        frame = dataset.load(nowhere)
        values = frame.index
    else:
        raise UserError(f"`compare` takes a plugin's table, and `forecast` its series: not {file}.")
    if column in frame:
        raise UserError(f"{file} has a column {column!r} already. Give --{option} another name.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{file}.parquet"
        frame.rename(columns=str).assign(**{column: values}).to_parquet(path, index=False)
        yield path, column
