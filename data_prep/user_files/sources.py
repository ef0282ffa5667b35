"""Open a file of any supported format as named columns, converted only on request."""

import dataclasses
import functools
import gzip
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from data_prep.errors import DataError
from data_prep.user_files import grid, names, workbook
from data_prep.user_files import options as limits
from data_prep.user_files.columns import Column, ColumnReader, infinite_value
from data_prep.user_files.dates import are_dates, utc_note
from data_prep.user_files.layout import Layout, find_layout
from data_prep.user_files.numbers import Numbers
from data_prep.user_files.options import Kind, ReadOptions
from data_prep.user_files.spellings import Spellings

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DECIMAL_SAMPLE_ROWS = 1000


class GridSource:
    """Delimited text or a worksheet."""

    place = "line"

    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        self.body, self.left_out, self.notes = layout.body, layout.left_out, layout.notes
        self.lines, self.not_data, self.rows = self.body.lines, layout.not_data, layout.rows
        self.header = [name or f"column {i}" for i, name in enumerate(layout.header, 1)]
        self.unnamed = {i for i, name in enumerate(layout.header) if not name}
        self.last_row_has_gap = bool(self.body.filled[-1] < self.body.filled[:-1].min(initial=99))
        file_decimal = functools.cache(self._proven_decimal)
        self.reader = ColumnReader(
            self.lines, self.place, options, file_decimal, self.body.separator
        )

    def read(self, position: int, name: str, kind: Kind | None, reader: ColumnReader) -> Column:
        return reader.read(name, self.cells(position), kind)

    def all_cells(self, position: int) -> pd.Series:
        """Return a column's texts by line, in the rows that are no data too."""
        return pd.Series(self.rows.column(position).to_pylist(), self.rows.lines, dtype=object)

    def cells(self, position: int) -> pa.Array:
        return self.body.column(position)

    def _proven_decimal(self) -> str | None:
        sample = self.body.select(slice(_DECIMAL_SAMPLE_ROWS))
        marks = set()
        for position in range(len(self.header)):
            cells = sample.column(position)
            numbers = Numbers(Spellings("", cells, np.ones(len(sample)), sample.lines))
            if numbers.valid.mean() > 0.5:
                marks.add(numbers.proven_decimal())
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None


class ParquetSource:
    """Stored numbers, dates and booleans are taken as they are; strings are read as in a CSV."""

    place = "row"
    last_row_has_gap = False

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._file = pq.ParquetFile(pa.BufferReader(path.read_bytes()))
        self.header = self._file.schema_arrow.names
        rows = self._file.metadata.num_rows
        limits.check_shape(rows, len(self.header))
        if not rows:
            raise DataError("The file has no rows.")
        self.lines = np.arange(1, rows + 1)
        self.unnamed = {i for i, name in enumerate(self.header) if name.startswith("__index_level")}
        self.left_out: dict[str, int] = {}
        self.notes: list[str] = []
        self.not_data: dict[int, str] = {}
        self.reader = ColumnReader(self.lines, self.place, options, lambda: None, None)

    def all_cells(self, position: int) -> pd.Series:
        return pd.Series(self.cells(position).to_pylist(), self.lines, dtype=object)

    def read(self, position: int, name: str, kind: Kind | None, reader: ColumnReader) -> Column:
        stored = self._stored(position)
        if column := self._as_stored(stored, name, kind):
            return column
        if _is_number(stored.type):
            reader = dataclasses.replace(reader, options=ReadOptions(decimal="."))
        return reader.read(name, self.cells(position), kind)

    def _stored(self, position: int) -> pa.ChunkedArray:
        return self._file.read([self.header[position]], use_threads=False).column(0)

    def cells(self, position: int) -> pa.Array:
        stored, name = self._stored(position), self.header[position]
        try:
            texts = stored.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise DataError(
                f"Column {name!r} holds {stored.type}, which is not numbers, text, dates or "
                "booleans. Leave it out."
            ) from error
        if (pc.max(pc.utf8_length(texts)).as_py() or 0) > limits.MAX_CELL:
            raise DataError(
                f"Column {name!r} has a cell past the limit of {limits.MAX_CELL:,} characters. "
                "Leave it out."
            )
        return grid.trim(texts.combine_chunks().fill_null(""))

    def _as_stored(self, stored: pa.ChunkedArray, name: str, kind: Kind | None) -> Column | None:
        if pa.types.is_floating(stored.type) and kind in (None, "number"):
            values = pd.Series(stored.cast(pa.float64()).to_numpy(), self.lines)
            if (infinite := np.isinf(values)).any():
                raise infinite_value(name, f"the value in row {infinite.idxmax()}")
            return Column("number", values)
        if pa.types.is_timestamp(stored.type) and kind in (None, "date"):
            notes = [utc_note(name)] if stored.type.tz else []
            times = stored.cast(pa.timestamp("us"), safe=False).to_numpy()
            column = Column("date", pd.Series(times, self.lines), notes)
            if stored.type.tz:
                local = stored.to_pandas().dt.tz_localize(None).set_axis(self.lines)
                column.offsets = (local - column.values).dt.round("s")
            return column
        return None


Source = GridSource | ParquetSource


def open_source(path: Path, wanted: Collection[str], options: ReadOptions) -> Source:
    """Tell the format by the file's first bytes, since exports are often misnamed."""
    if not path.is_file():
        raise DataError("This is a folder, not a file." if path.is_dir() else "No such file.")
    size = path.stat().st_size
    limits.check_bytes(size)
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PAR1":
        return ParquetSource(path, options)
    if signature in _WORKBOOK_SIGNATURES:
        limits.check_bytes(size, workbook=True)
        cells = workbook.read(path, wanted, options)
    else:
        data = _unzip(path) if signature.startswith(b"\x1f\x8b") else path.read_bytes()
        cells = grid.from_text(data, options)
    return GridSource(find_layout(cells, wanted, options.header_line), options)


def stack_dates(
    source: Source, kept: Collection[str], drop: Collection[str], stacked: tuple[str, str]
) -> Source:
    """Return the `kept` columns, with those named by dates stacked into a date and a value."""
    header, options = names.distinct(source.header), source.reader.options
    positions = [names.find(name, header) for name in kept]
    dropped = {position for name in drop for position in names.find_all(name, header)}
    others = [k for k in range(len(header)) if k not in dropped and k not in positions]
    is_date = are_dates(source.header, options)
    if len(dated := [k for k in others if is_date[k]]) < 2:
        raise DataError(
            f"Name the column of times with --date. The columns found: {names.listing(header)}."
        )
    notes = list(source.notes)
    if unused := [header[k] for k in others if not is_date[k] and k not in source.unnamed]:
        notes.append(f"Left out, since their names are no dates: {names.listing(unused)}.")

    rows, steps = np.divmod(np.arange(len(source.lines) * len(dated)), len(dated))
    columns = [source.cells(position).take(rows) for position in positions]
    columns.append(pa.array([source.header[k] for k in dated]).take(steps))
    values = pa.concat_arrays([source.cells(k) for k in dated])
    columns.append(values.take(steps * len(source.lines) + rows))
    separator = "," if isinstance(source, ParquetSource) else source.reader.separator
    body = grid.from_columns(columns, source.lines[rows], separator)
    layout = Layout([*kept, *stacked], body, body, source.not_data, source.left_out, notes)
    return GridSource(layout, options)


def _unzip(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            data = file.read(limits.MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"The gzip file is damaged or cut short ({error}).") from error
    limits.check_bytes(len(data))
    return data


def _is_number(stored: pa.DataType) -> bool:
    return pa.types.is_floating(stored) or pa.types.is_decimal(stored)
