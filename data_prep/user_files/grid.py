"""Turn delimited text into a grid of text cells, with their line numbers."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_prep.errors import DataError
from data_prep.user_files.options import MAX_CELL, MAX_COLUMNS, MAX_LINE, ReadOptions, check_shape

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
    ends_in_mid_line: bool = False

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
        return replace(self, starts=starts, lengths=lengths, filled=filled, lines=lines)


def from_text(data: bytes, options: ReadOptions) -> Grid:
    text = _decode(data, options.encoding)
    check_shape(rows=max(text.count("\n"), text.count("\r")) - 1, columns=0)
    declared = re.match(r'"?sep=([^"\r\n])"?[\r\n]', text, re.IGNORECASE)
    separator = options.separator or (declared[1] if declared else _find_separator(text[:500_000]))
    quoting = csv.QUOTE_NONE if options.quotes == "ignore" else csv.QUOTE_MINIMAL
    ends_in_mid_line = not text.endswith(("\r", "\n"))
    if '"' not in text and separator != " " and (grid := _split_plainly(text, separator)):
        return replace(grid, ends_in_mid_line=ends_in_mid_line)
    grid = build(_records(text, separator, quoting=quoting), separator)
    # An unclosed quote swallows the lines after it, and only strict parsing tells that from a
    # cell with a line break. It is not the default, since it also rejects `"a" , "b"`.
    if pc.any(pc.match_substring_regex(grid.cells, "[\r\n]")).as_py():
        for _ in _records(text, separator, strict=True):
            pass
        if options.quotes is None:
            _refuse_swallowed_rows(text, grid, separator)
    return replace(grid, ends_in_mid_line=ends_in_mid_line)


def _split_plainly(text: str, separator: str) -> Grid | None:
    """Split a text without quotes in compiled code, unless a line may be past a limit."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    lines = pc.split_pattern(pa.array([text]), "\n").flatten()
    sizes = pc.binary_length(lines).to_numpy()
    if sizes.max() > MAX_CELL:
        return None
    lengths = pc.count_substring(lines, separator).to_numpy() + 1
    check_shape(len(lines) - 1, int(lengths.max()))
    cells = trim(pc.split_pattern(lines, separator).flatten())
    grid = _from_cells(cells, lengths, np.arange(1, len(lines) + 1), separator)
    return replace(grid, lengths=np.where(sizes, lengths, 0))


def from_columns(columns: list[pa.Array], lines: np.ndarray, separator: str | None) -> Grid:
    rows, width = len(lines), len(columns)
    cells = pa.concat_arrays(columns).take(np.arange(rows * width).reshape(width, rows).T.ravel())
    return _from_cells(cells, np.full(rows, width), lines, separator)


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
    reader = csv.reader(_short_lines(stream), delimiter=separator, skipinitialspace=True, **dialect)
    line = 1
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                check_shape(0, len(row))
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"The row that starts on line {line} has a stray or unclosed quote, or a cell of over "
            f"{csv.field_size_limit():,} characters ({error}). Correct that row."
        ) from error


def _short_lines(stream: io.TextIOWrapper) -> Iterator[str]:
    """A line is refused before it is split, which would take many times its size."""
    for number, line in enumerate(iter(partial(stream.readline, MAX_LINE + 1), ""), start=1):
        if len(line) > MAX_LINE:
            raise DataError(
                f"Line {number} is past the limit of {MAX_LINE:,} characters. It has too many "
                "columns, or an enormous cell."
            )
        yield line


def build(records: Iterable[tuple[int, list[str]]], separator: str | None) -> Grid:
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
    return _from_cells(
        pa.concat_arrays(cells), np.concatenate(lengths), np.concatenate(lines), separator
    )


def _from_cells(
    cells: pa.Array, lengths: np.ndarray, lines: np.ndarray, separator: str | None
) -> Grid:
    ends = np.cumsum(lengths)
    starts = ends - lengths
    blanks = np.flatnonzero(pc.equal(cells, "").to_numpy(zero_copy_only=False))
    filled = lengths - (np.searchsorted(blanks, ends) - np.searchsorted(blanks, starts))
    return Grid(cells, starts, lengths, filled, lines, separator)
