"""Open a text file, a workbook or a Parquet file as named columns of text."""

import csv
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from data_prep import DataError
from data_prep.user_files import names
from data_prep.user_files import options as limits
from data_prep.user_files.layout import HEADER_SEARCH_ROWS, Grid, find_layout
from data_prep.user_files.options import MAX_CELL, MAX_COLUMNS, MAX_LINE, ReadOptions, check_shape
from data_prep.user_files.spellings import Numbers, Spellings, matches

# On a tie the earlier wins: commas also occur inside numbers and names.
_SEPARATORS = "\t;|,"
_PADDING = " \t\r\n\0\u00a0\u202f\u200b\u3000\ufeff"
_CHUNK_ROWS = 2_000
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DECIMAL_SAMPLE_ROWS = 1000
_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
_DAMAGED = (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError)


@dataclass
class Source:
    """A file's columns, which are fetched by position and only when they are needed."""

    header: list[str]  # "" for a column with no name
    all_lines: np.ndarray
    all_cells: Callable[[int], pa.Array]
    separator: str | None = None
    place: str = "line"  # what messages call a row
    stored: Callable[[int], pa.ChunkedArray] | None = None  # a Parquet file's typed values
    not_data: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    last_row_has_gap: bool = False

    @cached_property
    def titles(self) -> list[str]:
        """A distinct name for every column."""
        return names.distinct([name or f"column {k}" for k, name in enumerate(self.header, 1)])

    @cached_property
    def _is_data(self) -> np.ndarray:
        return ~np.isin(self.all_lines, list(self.not_data))

    @cached_property
    def lines(self) -> np.ndarray:
        return self.all_lines[self._is_data]

    def cells(self, position: int) -> pa.Array:
        return self.all_cells(position).filter(self._is_data)

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that the columns of numbers prove, if they agree."""
        positions = () if self.stored else range(len(self.header))
        samples = (Numbers(Spellings.of(self.cells(k)[:_DECIMAL_SAMPLE_ROWS])) for k in positions)
        marks = {each.proven_decimal() for each in samples if each.valid.mean() > 0.5} - {None}
        return marks.pop() if len(marks) == 1 else None


def open_source(path: Path, wanted: Collection[str], options: ReadOptions) -> Source:
    """Open a file. Its first bytes tell the format, since exports are often misnamed."""
    if not path.is_file():
        raise DataError("This is a folder, not a file." if path.is_dir() else "No such file.")
    with path.open("rb") as file:
        signature = file.read(4)
    limits.check_bytes(path.stat().st_size, workbook=signature in _WORKBOOK_SIGNATURES)
    if signature == b"PAR1":
        return _open_parquet(path)
    if signature in _WORKBOOK_SIGNATURES:
        grid = _read_sheet(path, wanted, options)
    else:
        data = _unzip(path) if signature.startswith(b"\x1f\x8b") else path.read_bytes()
        grid = _read_text(data, options)
    layout = find_layout(grid, wanted, options.header_line)
    source = Source(layout.header, layout.rows.lines, layout.rows.column, grid.separator)
    has_gap = bool(layout.body.filled[-1] < layout.body.filled[:-1].min(initial=99))
    return replace(source, not_data=layout.not_data, notes=layout.notes, last_row_has_gap=has_gap)


def _open_parquet(path: Path) -> Source:
    file = pq.ParquetFile(pa.BufferReader(path.read_bytes()))
    header, rows = file.schema_arrow.names, file.metadata.num_rows
    check_shape(rows, len(header))
    if not rows:
        raise DataError("The file has no rows.")

    def stored(position: int) -> pa.ChunkedArray:
        return file.read([header[position]], use_threads=False).column(0)

    def cells(position: int) -> pa.Array:
        values, column = stored(position), f"Column {header[position]!r}"
        try:
            texts = values.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise DataError(
                f"{column} holds {values.type}, which is not numbers, text, dates or booleans. "
                "Leave it out."
            ) from error
        if (pc.max(pc.utf8_length(texts)).as_py() or 0) > MAX_CELL:
            raise DataError(f"{column} has a cell of over {MAX_CELL:,} characters. Leave it out.")
        return pc.utf8_trim(texts.combine_chunks().fill_null(""), _PADDING)

    shown = ["" if name.startswith("__index_level") else name for name in header]
    return Source(shown, np.arange(1, rows + 1), cells, place="row", stored=stored)


def _unzip(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            data = file.read(limits.MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"The gzip file is damaged or cut short ({error}).") from error
    limits.check_bytes(len(data))
    return data


def _read_text(data: bytes, options: ReadOptions) -> Grid:
    text = _decode(data, options.encoding).replace("\r\n", "\n").replace("\r", "\n")
    check_shape(rows=text.count("\n") - 1, columns=0)
    lines = pc.split_pattern(pa.array([text.removesuffix("\n")]), "\n").flatten()
    # Split into cells, a long line would take many times its size.
    if (sizes := pc.utf8_length(lines).to_numpy()).max() > MAX_LINE:
        raise DataError(
            f"Line {sizes.argmax() + 1} is past the limit of {MAX_LINE:,} characters. It has too "
            "many columns, or an enormous cell."
        )
    declared = re.match(r'"?sep=([^"\n])"?\n', text, re.IGNORECASE)
    separator = options.separator or (declared[1] if declared else _find_separator(text[:500_000]))
    quoting = csv.QUOTE_NONE if options.quotes == "ignore" else csv.QUOTE_MINIMAL
    is_plain = separator != " " and sizes.max() <= MAX_CELL and not options.quotes
    if not (is_plain and (grid := _split_plainly(lines, separator))):
        grid = _from_records(_records(text, separator, quoting=quoting), separator)
        # An unclosed quote swallows the lines after it, and only strict parsing tells that from a
        # cell with a line break. It is not the default, since it also rejects `"a" , "b"`.
        if pc.any(pc.match_substring(grid.cells, "\n")).as_py():
            for _ in _records(text, separator, strict=True):
                pass
            if options.quotes is None:
                _refuse_swallowed_rows(lines.to_pylist(), grid, separator)
    return replace(grid, ends_in_mid_line=not text.endswith("\n"))


def _split_plainly(lines: pa.Array, separator: str) -> Grid | None:
    """Split the lines in compiled code, unless quotes do more than enclose a plain cell."""
    lengths = pc.count_substring(lines, separator).to_numpy() + 1
    if lengths.max() > MAX_COLUMNS or len(lines) * int(lengths.max()) > limits.MAX_CELLS:
        return None
    cells = pc.split_pattern(lines, separator).flatten()
    if not matches(cells.filter(pc.match_substring(cells, '"')), '"[^"]*"').all():
        return None
    check_shape(len(lines) - 1, int(lengths.max()))
    return _from_cells(pc.ascii_trim(cells, '"'), lengths, np.arange(1, len(lines) + 1), separator)


def _refuse_swallowed_rows(lines: list[str], grid: Grid, separator: str) -> None:
    """Refuse a cell whose lines look like rows, as two stray quotes make one."""
    separators = int(np.bincount(grid.lengths).argmax()) - 1
    ends = np.append(grid.lines[1:], len(lines) + 1)
    spans = ends - grid.lines > 1
    for start, end in zip(grid.lines[spans], ends[spans], strict=True):
        alike = [line.count(separator) == separators for line in lines[start - 1 : end - 1] if line]
        if separators and len(alike) > 1 and np.mean(alike) > 0.8:
            raise DataError(
                f"A quote opens on line {start} and closes on line {end - 1}, and the lines "
                "between look like rows. Correct the quotes, or read them as plain text with "
                "--quotes ignore. If that is truly one cell, use --quotes multiline."
            )


def _decode(data: bytes, encoding: str | None) -> str:
    advice = (
        "Save it as UTF-8, or name its encoding with --encoding: cp1252 for Western Windows, "
        "utf-16 for Excel's Unicode text."
    )
    try:
        text = data.decode(encoding or "utf-8-sig")
    except LookupError as error:
        raise DataError(f"--encoding {encoding!r} is unknown. Try cp1252 or utf-16.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"The file is not {encoding or 'UTF-8'} text: line {line} has the byte "
            f"0x{error.object[error.start]:02x}. {advice}"
        ) from error
    if "\0" in text[:4]:
        raise DataError(f"The file is not {encoding or 'UTF-8'} text: line 1 has a NUL. {advice}")
    return text


def _find_separator(sample: str) -> str:
    """Choose the separator that cuts the most lines into the same number of fields."""
    lines = [line[:100_000] for line in re.split(r"\n+", sample, maxsplit=200)[:200]]

    def regularity(separator: str) -> int:
        rows = (next(csv.reader([line], delimiter=separator), []) for line in lines)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    best = max(_SEPARATORS, key=regularity)
    return best if regularity(best) else ","


def _records(text: str, separator: str, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
    # A StringIO would hold four bytes per character.
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8-sig", newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, **dialect)
    line = 1
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:  # before a whole chunk of such rows is held
                check_shape(0, len(row))
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"The row that starts on line {line} has a stray or unclosed quote, or a cell of over "
            f"{csv.field_size_limit():,} characters ({error}). Correct that row."
        ) from error


def _from_records(records: Iterable[tuple[int, list[str]]], separator: str | None) -> Grid:
    cells, lengths, lines = [], [], []
    records, row_count = iter(records), 0
    while chunk := list(itertools.islice(records, _CHUNK_ROWS)):
        chunk_lines, rows = zip(*chunk, strict=True)
        lists = pa.array(rows, pa.list_(pa.string()))
        cells.append(lists.flatten())
        lengths.append(lists.value_lengths().to_numpy())
        lines.append(np.array(chunk_lines))
        row_count += len(rows)
        check_shape(row_count - 1, int(lengths[-1].max()))
    if not row_count:
        raise DataError("The file is empty.")
    return _from_cells(
        pa.concat_arrays(cells), np.concatenate(lengths), np.concatenate(lines), separator
    )


def _from_cells(
    cells: pa.Array, lengths: np.ndarray, lines: np.ndarray, separator: str | None
) -> Grid:
    cells, ends = pc.utf8_trim(cells, _PADDING), np.cumsum(lengths)
    starts = ends - lengths
    blanks = np.flatnonzero(pc.equal(cells, "").to_numpy(zero_copy_only=False))
    filled = lengths - (np.searchsorted(blanks, ends) - np.searchsorted(blanks, starts))
    return Grid(cells, starts, lengths, filled, lines, separator)


def _read_sheet(path: Path, columns: Collection[str], options: ReadOptions) -> Grid:
    try:
        members = _sheet_members(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:

            @cache
            def sheets(name: str) -> Any:
                if name in members:
                    _check_extent(path, members[name], name)
                return workbook.get_sheet_by_name(name)

            sheet = sheets(_choose_sheet(workbook, sheets, options.sheet, columns))
            check_shape(sheet.height - 1, sheet.width)
            rows = sheet.to_python()
    except _DAMAGED as error:
        raise DataError(
            f"The file cannot be opened as a workbook ({error}). Save it again as .xlsx or CSV, "
            "with no password. A zip archive has to be unpacked first."
        ) from error
    first_line = sheet.start[0] + 1 if sheet.start else 1
    decimal = options.decimal or "."
    texts = ([_cell_text(cell, decimal) for cell in row] for row in rows)
    return _from_records(enumerate(texts, first_line), separator=None)


def _sheet_members(path: Path) -> dict[str, str]:
    """Return each sheet's path in an .xlsx archive, or nothing for another format."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        book, links = (
            ElementTree.fromstring(archive.read(name))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        sheet.get("name", ""): "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
        for sheet in book.iterfind("{*}sheets/{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _check_extent(path: Path, member: str, name: str) -> None:
    """Refuse a sheet with far-off cells, since calamine fills the whole rectangle around them."""
    row, column, tail = 0, b"A", b""
    with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        while chunk := stream.read(1 << 20):
            if found := _CELL.findall(tail + chunk):
                letters, numbers = zip(*found, strict=True)
                row = max(row, *map(int, set(numbers)))
                column = max({column, *letters}, key=lambda each: (len(each), each))
            tail = chunk[-500:]
    width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(column[::-1]))
    if width > limits.MAX_COLUMNS or row * width > limits.MAX_SHEET_CELLS:
        raise DataError(
            f"Sheet {name!r} reaches row {row:,} and column {column.decode()}, past the limit of "
            f"{limits.MAX_COLUMNS:,} columns or {limits.MAX_SHEET_CELLS:,} cells. Delete any stray "
            "cells out there, or save the sheet as CSV."
        )


def _choose_sheet(
    workbook: CalamineWorkbook,
    sheets: Callable[[str], Any],
    wanted: str | None,
    columns: Collection[str],
) -> str:
    if wanted is not None:
        return workbook.sheet_names[names.find(wanted, workbook.sheet_names, "sheet")]
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(visible) > 1:
        visible = [name for name in visible if sheets(name).height]
    if not visible:
        raise DataError("The workbook's visible sheets are empty.")
    if len(visible) > 1 and columns:
        visible = [name for name in visible if _has_columns(sheets(name), columns)] or visible
    if len(visible) > 1:
        raise DataError(
            f"The workbook has several sheets: {names.listing(visible)}. Choose one with --sheet."
        )
    return visible[0]


def _has_columns(sheet: Any, columns: Collection[str]) -> bool:
    keys = {names.name_key(column) for column in columns}
    rows = sheet.to_python(nrows=HEADER_SEARCH_ROWS)
    return any(keys <= {names.name_key(str(cell)) for cell in row} for row in rows)


def _cell_text(cell: object, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    # A stored 1.234 is certainly a fraction; as 1.2340 it cannot be taken for thousands.
    return re.sub(r"(?<=\.\d{3})$", "0", repr(cell)).replace(".", decimal)
