"""Find the table in a grid of text cells: its header, and which rows below it are data."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_prep import DataError
from data_prep.user_files.names import name_key, quoted
from data_prep.user_files.spellings import Numbers, Spellings, matches

HEADER_SEARCH_ROWS = 50
_FOOTER_SEARCH_ROWS = 10
_MOST_LEVELS = 3
_TOTAL = r"(?i)^((grand |sub-? ?)?totals?|sum|summe|gesamt(summe|ergebnis)?|totaal|totale|合计):?$"
_NUMBER_OR_DATE = re.compile(r"[-+−(]?[$€£]?[.,]?\d[\d\s.,:/TZeE+-]*[%)]?")
_DATE = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([ T].*)?"
_NO_UNIT = re.compile(r"(?i)[-–—]*|[\[(][-–—1 ]*[\])]|units?:?|einheit|text|string")
_NO_VALUE = r"(?i)|n/?a|nan|null|none|\?|-"
_SAMPLE_ROWS = 1000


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


@dataclass
class TableLayout:
    """A table's header and rows, as found in a grid. A column with no name has ""."""

    header: list[str]
    body: Grid  # the rows of data
    rows: Grid  # those and the rows in `not_data`
    not_data: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def leave_out(self, rows: np.ndarray, reason: str) -> None:
        if rows.any():
            self.not_data |= dict.fromkeys(self.body.lines[rows].tolist(), reason)
            self.notes.append(f"Left out as {reason}: {self.describe(rows)}.")
            self.body = self.body.select(~rows)

    def describe(self, rows: np.ndarray) -> str:
        first, more = int(rows.argmax()), int(rows.sum()) - 1
        return _show(self.body, first) + (f" and {more:,} more" if more else "")


def find_layout(grid: Grid, wanted: Collection[str], header_line: int | None) -> TableLayout:
    """Find the header, with the `wanted` column names as a hint, and the data rows below it."""
    whole, grid = grid, grid.select(grid.filled > 0)
    if not len(grid):
        raise DataError("The file is empty.")
    keys = {name_key(name) for name in wanted}
    if header_line == 0:
        numbered = [str(number + 1) for number in range(np.bincount(grid.lengths).argmax())]
        layout = _start_layout(numbered, whole, 0)
        _check_lengths(layout)
        return layout
    stacked = None if header_line else _stacked_header(grid, keys)
    if stacked:
        top = stacked[0]
    elif header_line is None:
        top = _find_header(grid, keys)
    elif header_line in grid.lines:
        top = int(np.searchsorted(grid.lines, header_line))
    else:
        raise DataError(f"--header-line {header_line}: that line is empty or past the file's end.")

    cells = stacked[1] if stacked else grid.row(top)
    header = [" ".join(unicodedata.normalize("NFC", name).split()) for name in cells]
    layout = _start_layout(header, whole, grid.lines[top])
    if stacked:
        layout.notes.append(f"Took the column names from the lines up to {grid.lines[top]}.")
    elif top:
        layout.notes.append(f"Took line {grid.lines[top]} as the header, and skipped those above.")
    if not len(layout.body):
        raise DataError(f"There are no rows below the header, {_show(grid, top)}.")
    layout.leave_out(_is_repeated_header(layout.body, grid.row(top)), "a repeated header")
    layout.leave_out(_is_footnote(layout.body, header), "a note below the table")
    while _starts_with_units(layout.body, len(header)):
        layout.leave_out(np.arange(len(layout.body)) == 0, "units")
    _leave_out_totals(layout, keys)
    if not len(layout.body):
        raise DataError(f"There are no data rows below the header, {_show(grid, top)}.")
    _check_lengths(layout)
    return layout


def _start_layout(header: list[str], grid: Grid, header_line: int) -> TableLayout:
    """Take the rows below the header. One of separators alone counts if data follows it."""
    below, filled = grid.lines > header_line, grid.filled > 0
    empty = below & ~filled & ((grid.lengths > 1) | (len(header) == 1))
    empty &= grid.lines < grid.lines[filled][-1]
    not_data = dict.fromkeys(grid.lines[empty].tolist(), "empty")
    return TableLayout(
        header, grid.select(below & filled), grid.select(below & filled | empty), not_data
    )


def _stacked_header(grid: Grid, wanted: set[str]) -> tuple[int, list[str]] | None:
    """Return the last row and the names of a header of several rows, as pandas saves one."""
    rows = [grid.row(index) for index in range(min(len(grid), _MOST_LEVELS + 1))]
    for last, row in enumerate(rows[1:], start=1):
        levels = [above[1:] for above in rows[:last]]
        alone = name_key(row[0]) in wanted and len(row) > 1 and not any(row[1:])
        if alone and all(len(level) == len(row) - 1 and all(level) for level in levels):
            telling = [level for level in levels if len(set(level)) > 1] or levels[:1]
            return last, [row[0], *map(" ".join, zip(*telling, strict=True))]
    return None


def _find_header(grid: Grid, wanted: set[str]) -> int:
    rows = [grid.row(index) for index in range(min(len(grid), HEADER_SEARCH_ROWS + 1))]
    usual = np.sort(grid.filled)[len(grid) // 2]
    wide = [i for i in range(len(rows)) if grid.filled[i] >= min(2, usual)]
    # The first column may have no name, as when pandas or R writes its row labels.
    full = [i for i in range(len(rows)) if _is_full(rows[i], usual, grid.filled[: len(rows)].max())]
    for index in full + wide:
        if wanted and wanted <= {name_key(cell) for cell in rows[index]}:
            return index

    top = (full or wide or [0])[0]
    patterns = [[bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in row] for row in rows]
    # Export details can be as wide as the table. An empty line then sets the two apart.
    for index in full[1:]:
        after_gap = grid.lines[index] > grid.lines[index - 1] + 1
        above_numbers = index + 1 < len(rows) and any(patterns[index + 1])
        if index <= 10 and after_gap and above_numbers and not any(patterns[index]):
            return index
    if top + 1 < len(rows) and any(patterns[top]) and patterns[top] == patterns[top + 1]:
        raise DataError(
            f"No header found: {_show(grid, top)} looks like data. Say which line has the column "
            "names with --header-line, or number the columns from 1 with --header-line 0."
        )
    return top


def _is_full(row: list[str], usual: int, widest: int) -> bool:
    filled = sum(map(bool, row))
    unnamed_first = not row[0] and all(row[1:])
    return filled + unnamed_first >= max(usual, min(2, widest))


def _is_repeated_header(body: Grid, header: list[str]) -> np.ndarray:
    repeated = body.lengths == len(header)
    for position, name in enumerate(header):
        rows = np.flatnonzero(repeated)
        repeated[rows] = np.asarray(pc.equal(body.select(rows).column(position), name))
    return repeated


def _is_footnote(body: Grid, header: list[str]) -> np.ndarray:
    """Mark the last rows if each is a lone cell, with no separators or after an empty line."""
    notes = np.zeros(len(body), dtype=bool)
    if sum(map(bool, header)) < 2:
        return notes
    for index in range(len(body) - 1, max(len(body) - _FOOTER_SEARCH_ROWS, 0), -1):
        if body.filled[index] > 1 or _NUMBER_OR_DATE.fullmatch("".join(body.row(index))):
            break
        if body.lengths[index] == 1 or body.lines[index] > body.lines[index - 1] + 1:
            notes[index:] = True
    return notes


def _starts_with_units(body: Grid, width: int) -> bool:
    """Whether the first row holds units, such as `kg` or `-`, above columns of numbers."""
    if len(body) < 3 or width < 2:
        return False
    first, below = body.row(0), body.select(slice(1, _SAMPLE_ROWS))
    if any(_NUMBER_OR_DATE.fullmatch(cell) for cell in first):
        return False
    above_numbers = False
    for position, cell in enumerate(first):
        cells = [each for each in below.column(position).to_pylist() if each]
        numbers = sum(bool(_NUMBER_OR_DATE.fullmatch(each)) for each in cells) > len(cells) / 2
        is_unit = numbers and cell not in cells and not re.fullmatch(_NO_VALUE, cell)
        if not is_unit and not _NO_UNIT.fullmatch(cell):
            return False
        above_numbers |= numbers and bool(cell)
    return above_numbers


def _leave_out_totals(layout: TableLayout, wanted: set[str]) -> None:
    """Leave out the rows labelled like totals, unless "Total" is a value such as a brand."""
    body, positions = layout.body, range(len(layout.header))
    if not len(body):
        return
    labelled, among_numbers, asked_for = np.zeros((3, len(body)), dtype=bool)
    in_last_row = [i for i, cell in enumerate(body.row(-1)) if re.match(_TOTAL, cell)]
    for position in {0, 1, *in_last_row}:
        cells = body.column(position)
        if (found := matches(cells, _TOTAL)).any():
            labelled |= found
            among_numbers |= found & matches(cells, r".*\d.*")[~found].all()
            asked_for |= found & (name_key("".join(layout.header[position:][:1])) in wanted)
    if not labelled.any():
        return
    rows = body.select(labelled)
    has_gap = rows.filled < body.filled[~labelled].min(initial=len(layout.header))
    has_date = np.any([matches(rows.column(each), _DATE) for each in positions], axis=0)
    add_up = any(_are_sums(body, position, labelled) for position in positions)
    totals = labelled.copy()
    # A total for each date is a series of its own if the command tells series apart by its label.
    if_dated = add_up & (has_gap | (len(rows) > 1) & ~asked_for[labelled])
    totals[labelled] = np.where(has_date, if_dated, has_gap | add_up | among_numbers[labelled])
    if (kept := labelled & ~totals).any():
        layout.notes.append(f"Kept as data, though labelled like totals: {layout.describe(kept)}.")
    layout.leave_out(totals, "totals")


def _are_sums(body: Grid, position: int, labelled: np.ndarray) -> bool:
    """Whether the labelled rows sum this column: the rows before each, after it, or all."""
    numbers = Numbers(Spellings.of(body.column(position)))
    blocks = np.cumsum(labelled)[~labelled]
    if np.bincount(blocks).max(initial=0) < 2:
        return False
    for decimal in ".,":
        values = np.nan_to_num(numbers.parse(decimal), posinf=0, neginf=0)
        sums, own = np.bincount(blocks, values[~labelled], labelled.sum() + 1), values[labelled]
        # The terms may have been rounded for display.
        fits = [
            np.isclose(own, each, rtol=0.005, atol=0) for each in (sums[:-1], sums[1:], sums.sum())
        ]
        if (np.any(fits, axis=0) & (own != 0)).mean() > 0.8:
            return True
    return False


def _check_lengths(layout: TableLayout) -> None:
    """Refuse a row whose cells may be in the wrong place. It may omit empty last fields."""
    body, header = layout.body, layout.header
    named = max(position for position, name in enumerate(header) if name) + 1
    usual = int(np.bincount(body.lengths).argmax())
    short = body.lengths < named
    ragged = (body.lengths > len(header)) & (body.lengths != usual)
    ragged |= _lack_inner_fields(body, short)
    for position in range(len(header), usual):
        ragged |= ~matches(body.column(position), "")
    if ragged.any():
        first = int(ragged.argmax())
        raise DataError(
            f"The header has {len(header)} fields, but {_show(body, first)} has "
            f"{body.lengths[first]}. Complete the row, or put quotes around a value that holds "
            f"{body.separator!r}. If the separator or the header is another, use --separator or "
            "--header-line."
        )
    if short.any():
        layout.notes.append(f"Read the absent last fields as empty: {layout.describe(short)}.")


def _lack_inner_fields(body: Grid, short: np.ndarray) -> np.ndarray:
    """Mark the short rows that seem shifted, cut off or no rows at all."""
    if short.all():  # nothing shows which of the header's columns is absent
        return short
    marked = np.zeros(len(body), dtype=bool)
    marked[-1] = body.ends_in_mid_line and short[-1] and short.sum() == 1
    for length in np.unique(body.lengths[short]):
        # A lost field moves the last cell into a column of another kind.
        cells, rows = body.column(length - 1), body.lengths == length
        has_value = ~matches(cells, _NO_VALUE)
        is_number = matches(cells, _NUMBER_OR_DATE.pattern)
        if len(usual := is_number[has_value & (body.lengths > length)]):
            marked |= rows & has_value & ~np.isin(is_number, usual)
        if length == 1 and body.lengths.max() > 2:
            marked |= rows & ~matches(cells, r".*\d.*")  # a heading inside the table
            marked |= rows & matches(cells, r".*[,;\t|].*[,;\t|].*")  # another separator
    return marked


def _show(grid: Grid, index: int) -> str:
    return f"line {grid.lines[index]} ({quoted((grid.separator or ',').join(grid.row(index)))})"
