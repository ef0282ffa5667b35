"""Read the columns that a command asks for into a typed table."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from data_prep.errors import DataError
from data_prep.user_files import dates, names
from data_prep.user_files import options as limits
from data_prep.user_files.columns import Column, NoDatesError
from data_prep.user_files.options import Kind, ReadOptions
from data_prep.user_files.sources import Source, open_source

_MOST_FAULTS = 10


@dataclass(frozen=True)
class Table:
    """A user's table, with an account of how it was read.

    Attributes:
        frame: The columns read, in the file's order: float64 for numbers, object for text,
            datetime64[us] for dates, nullable boolean. The index holds the source line numbers.
        kinds: How each column of `frame` was read.
        left_out: The number of rows left out, by reason. Empty rows are not counted.
        notes: Sentences on what was skipped or assumed. Show them to the user.
        header: The names of all the file's columns, read or not.
        columns: What else was learnt of each column that was read, such as its unit.
    """

    frame: pd.DataFrame
    kinds: dict[str, Kind]
    left_out: dict[str, int]
    notes: list[str]
    header: list[str]
    columns: dict[str, Column] = field(default_factory=dict)

    def where(self, line: int) -> str:
        """Name a label of the index for a message: "line 7", or "row 7" in a Parquet file."""
        return f"{self.frame.index.name} {line}"

    def leave_out(self, rows: pd.Series | np.ndarray, reason: str) -> "Table":
        """Return the table without the marked rows, counted under `reason`."""
        if not rows.any():
            return self
        left_out = self.left_out | {reason: self.left_out.get(reason, 0) + int(rows.sum())}
        return replace(self, frame=self.frame[~rows], left_out=left_out)


def read_table(
    path: str | Path,
    columns: Mapping[str, Kind | None] | None = None,
    *,
    others: bool = False,
    drop: Collection[str] = (),
    options: ReadOptions | None = None,
    time_parts: Sequence[str] = (),
) -> Table:
    """Read a CSV or TSV (gzipped or not), Parquet or Excel file.

    Args:
        columns: The columns needed, each with the kind it must have, or None to infer it. Names
            match whatever their case and spacing, and keep the spelling given here. By default,
            every column is read.
        others: Also read every other column that has values, inferring its kind. Columns that
            are not read cannot cause an error.
        drop: Columns that `others` should skip.
        time_parts: Columns that together hold a time, such as a date and an hour. The first, which
            must be in `columns`, gets it.

    Raises:
        DataError: With the file's name, the cause and the fix.

    Example:
        `read_table("sales.csv", {"revenue": "number"}, others=True, drop=["id"])`, and later,
        to read a new file the same way, `read_table("new.csv", kinds_of_the_features)`.
    """
    path, options = Path(path), options or ReadOptions()
    with _naming(path):
        source = open_source(path, [*(columns or ()), *time_parts], options)
        return _read(source, columns or {}, others or columns is None, drop, options, time_parts)


def read_cells(path: Path, columns: Sequence[str], options: ReadOptions) -> pd.DataFrame:
    """These columns' texts as they stand, indexed by line like a table's frame."""
    with _naming(path):
        source = open_source(path, columns, options)
        named = _locate(dict.fromkeys(columns), names.distinct(source.header))
        cells = {name: source.cells(position).to_pylist() for position, name in named.items()}
        return pd.DataFrame(cells, source.lines, dtype=object)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{path.name}: {error}") from error
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{path.name}: The file cannot be read ({error}).") from error


def _read(
    source: Source,
    wanted: Mapping[str, Kind | None],
    others: bool,
    drop: Collection[str],
    options: ReadOptions,
    time_parts: Sequence[str],
) -> Table:
    header, notes = names.distinct(source.header), list(source.notes)
    notes += [
        f"The name {given!r} is repeated, so column {number} is called {name!r}."
        for number, (given, name) in enumerate(zip(source.header, header, strict=True), start=1)
        if given != name
    ]

    def positions(listed: Collection[str]) -> set[int]:
        """A repeated name stands for all its columns."""
        found = {position for name in listed for position in names.find_all(name, header)}
        return found | {k for k, given in enumerate(source.header) if header.index(given) in found}

    named, parts = _locate(wanted, header), list(_locate(time_parts, header))
    dropped, as_text = positions(drop) | set(parts[1:]), positions(options.text)
    if both := dropped & named.keys():
        raise DataError(f"Column {header[min(both)]!r} is needed, so it cannot be dropped.")

    def read(position: int, name: str) -> Column:
        if len(parts) > 1 and position == parts[0]:
            return source.reader.read(name, dates.joined(list(map(source.cells, parts))), "date")
        asked = wanted[name] if position in named else None
        column = source.read(position, name, asked or ("text" if position in as_text else None))
        return _without_sentinels(column, name, options.missing)

    columns: dict[str, Column] = {}
    faults = []
    for position in range(len(header)):
        if position not in named and (not others or position in dropped):
            continue
        name = named.get(position, header[position])
        try:
            column = read(position, name)
            if position in named or _is_usable(column, name, position, source, notes):
                if columns.setdefault(name, column) is not column:
                    raise DataError(f"The column name {name!r} is repeated. Rename one of them.")
                notes += column.notes
        except NoDatesError as error:
            faults.append(f"{error} The columns found: {names.listing(header)}.")
        except DataError as error:
            faults.append(str(error))
    if faults:
        more = f"\nAnd {len(faults) - _MOST_FAULTS:,} more columns." * (len(faults) > _MOST_FAULTS)
        raise DataError("\n".join(faults[:_MOST_FAULTS]) + more)

    index = pd.Index(source.lines, name=source.place)
    frame = pd.DataFrame({name: column.values for name, column in columns.items()}, index=index)
    kinds = {name: column.kind for name, column in columns.items()}
    table = Table(frame, kinds, source.left_out, notes, header, columns)
    return _without_unlabelled_totals(table, source.last_row_has_gap)


def _without_sentinels(column: Column, name: str, missing: Collection[str]) -> Column:
    """`--missing -999` also means -999.0, however the file spells or stores it."""
    sentinels = []
    for text in missing if column.kind == "number" else ():
        with suppress(ValueError):
            sentinel = float(re.sub(r",(?!\d{3}$)", ".", text))  # 1,000 is matched as text alone
            sentinels += [sentinel, float(np.float32(sentinel))]
    if not sentinels or not (found := column.values.isin(sentinels)).any():
        return column
    note = f"Column {name!r}: read {column.values[found].iloc[0]:g} as missing."
    return replace(column, values=column.values.mask(found), notes=[*column.notes, note])


def _locate(wanted: Collection[str], header: list[str]) -> dict[int, str]:
    named: dict[int, str] = {}
    for name in wanted:
        position = names.find(name, header)
        if position in named:
            raise DataError(f"{named[position]!r} and {name!r} are the same column. Name two.")
        named[position] = name
    return named


def _is_usable(column: Column, name: str, position: int, source: Source, notes: list[str]) -> bool:
    """Judge a column that nobody asked for by name."""
    values, unnamed = column.values, position in source.unnamed
    if values.isna().all():
        if not unnamed:
            notes.append(f"Column {name!r} has no values, and was left out.")
        return False
    if unnamed and column.kind == "number" and values.is_unique and (values % 1 == 0).all():
        notes.append(f"Column {position + 1} has no name and holds row numbers; it was left out.")
        return False
    if column.kind == "text" and (count := values.nunique()) > limits.MAX_CATEGORIES:
        raise DataError(
            f"Column {name!r} has {count:,} different texts, and the limit is "
            f"{limits.MAX_CATEGORIES:,} categories. Leave it out with --drop."
        )
    return True


def _without_unlabelled_totals(table: Table, last_row_has_gap: bool) -> Table:
    """Leave out a last row that has empty cells and the sum of a column; only note a full one."""
    frame = table.frame
    for name in (name for name, kind in table.kinds.items() if kind == "number"):
        above, last = frame[name].iloc[:-1].dropna(), frame[name].iloc[-1]
        if np.count_nonzero(above) < 3 or abs(last) <= above.abs().max():
            continue
        if np.isclose(above.sum(), last, rtol=1e-6, atol=0):
            fact = f"{table.where(frame.index[-1])}, whose {name!r} is the sum of the rows above."
            if not last_row_has_gap:
                return replace(table, notes=[*table.notes, f"Kept as data: {fact}"])
            table = replace(table, notes=[*table.notes, f"Left out as totals: {fact}"])
            return table.leave_out(frame.index == frame.index[-1], "totals")
    return table
