"""Turn delimited text or a worksheet into a grid of text cells, with their line numbers."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from data_prep.errors import DataError
from data_prep.user_files import names
from data_prep.user_files.options import ReadOptions, check_shape

# On a tie the earlier wins: commas also occur inside numbers and names.
_SEPARATORS = "\t;|,"
_PADDING = " \t\r\n\0\u00a0\u202f\u200b\u3000\ufeff"
_CHUNK_ROWS = 2_000
HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class Grid:
    """Rows of any length, stored end to end in `cells`. The arrays have one entry per row."""

    cells: pa.Array
    starts: np.ndarray
    lengths: np.ndarray
    filled: np.ndarray
    lines: np.ndarray
    separator: str | None

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.lengths[index]).to_pylist()

    def column(self, position: int) -> pa.Array:
        indices = pa.array(self.starts + position, mask=self.lengths <= position)
        return self.cells.take(indices).fill_null("")

    def select(self, rows: np.ndarray | slice) -> "Grid":
        per_row = (self.starts, self.lengths, self.filled, self.lines)
        starts, lengths, filled, lines = (array[rows] for array in per_row)
        return Grid(self.cells, starts, lengths, filled, lines, self.separator)


def from_text(data: bytes, options: ReadOptions) -> Grid:
    text = _decode(data, options.encoding)
    check_shape(rows=max(text.count("\n"), text.count("\r")) - 1, columns=0)
    declared = re.match(r'"?sep=([^"\r\n])"?[\r\n]', text, re.IGNORECASE)
    separator = options.separator or (declared[1] if declared else _find_separator(text[:500_000]))
    quoting = csv.QUOTE_NONE if options.quotes == "ignore" else csv.QUOTE_MINIMAL
    grid = _build(_records(text, separator, quoting=quoting), separator)
    # An unclosed quote swallows the lines after it, and only strict parsing tells that from a
    # cell with a line break. It is not the default, since it also rejects `"a" , "b"`.
    if pc.any(pc.match_substring_regex(grid.cells, "[\r\n]")).as_py():
        for _ in _records(text, separator, strict=True):
            pass
        if options.quotes is None:
            _refuse_swallowed_rows(text, grid, separator)
    return grid


def _refuse_swallowed_rows(text: str, grid: Grid, separator: str) -> None:
    """Two stray quotes make one valid cell of the rows between them, which still look like rows."""
    separators = int(np.bincount(grid.lengths).argmax()) - 1
    lines = re.split(r"\r\n|[\r\n]", text.rstrip("\r\n"))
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


def from_workbook(path: Path, columns: Collection[str], options: ReadOptions) -> Grid:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = workbook.get_sheet_by_name(_choose_sheet(workbook, options.sheet, columns))
            check_shape(sheet.height - 1, sheet.width)
            rows = sheet.to_python()
    except CalamineError as error:
        raise DataError(
            f"The file cannot be opened as a workbook ({error}). Save it again as .xlsx or CSV, "
            "with no password. A zip archive has to be unpacked first."
        ) from error
    first_line = sheet.start[0] + 1 if sheet.start else 1
    decimal = options.decimal or "."
    texts = ([_cell_text(cell, decimal) for cell in row] for row in rows)
    return _build(enumerate(texts, first_line), separator=None)


def trim(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, _PADDING)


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
    lines = [line[:100_000] for line in re.split(r"[\r\n]+", sample, maxsplit=200)[:200]]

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
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"The row that starts on line {line} has a stray or unclosed quote, or a cell of over "
            f"{csv.field_size_limit():,} characters ({error}). Correct that row."
        ) from error


def _build(records: Iterable[tuple[int, list[str]]], separator: str | None) -> Grid:
    cells, lengths, lines = [], [], []
    records, row_count = iter(records), 0
    while chunk := list(itertools.islice(records, _CHUNK_ROWS)):
        chunk_lines, rows = zip(*chunk, strict=True)
        lists = pa.array(rows, pa.list_(pa.string()))
        cells.append(trim(lists.flatten()))
        lengths.append(lists.value_lengths().to_numpy())
        lines.append(np.array(chunk_lines))
        row_count += len(rows)
        check_shape(row_count - 1, int(lengths[-1].max()))
    if not row_count:
        raise DataError("The file is empty.")
    all_cells, all_lengths = pa.concat_arrays(cells), np.concatenate(lengths)
    ends = np.cumsum(all_lengths)
    starts = ends - all_lengths
    blanks = np.flatnonzero(pc.equal(all_cells, "").to_numpy(zero_copy_only=False))
    filled = all_lengths - (np.searchsorted(blanks, ends) - np.searchsorted(blanks, starts))
    return Grid(all_cells, starts, all_lengths, filled, np.concatenate(lines), separator)


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None, columns: Collection[str]) -> str:
    if wanted is not None:
        return workbook.sheet_names[names.find(wanted, workbook.sheet_names, "sheet")]
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(visible) > 1:
        visible = [name for name in visible if workbook.get_sheet_by_name(name).height]
    if not visible:
        raise DataError("The workbook's visible sheets are empty.")
    if len(visible) > 1 and columns:
        visible = [name for name in visible if _has_columns(workbook, name, columns)] or visible
    if len(visible) > 1:
        raise DataError(
            f"The workbook has several sheets: {names.listing(visible)}. Choose one with --sheet."
        )
    return visible[0]


def _has_columns(workbook: CalamineWorkbook, sheet: str, columns: Collection[str]) -> bool:
    keys = {names.name_key(column) for column in columns}
    rows = workbook.get_sheet_by_name(sheet).to_python(nrows=HEADER_SEARCH_ROWS)
    return any(keys <= {names.name_key(str(cell)) for cell in row} for row in rows)


def _cell_text(cell: object, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    # A stored 1.234 is certainly a fraction; as 1.2340 it cannot be taken for thousands.
    return re.sub(r"(?<=\.\d{3})$", "0", repr(cell)).replace(".", decimal)
