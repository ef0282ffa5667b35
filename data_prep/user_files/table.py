"""Read the columns that a command asks for into a typed table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from data_prep.errors import DataError
from data_prep.user_files import names
from data_prep.user_files import options as limits
from data_prep.user_files.columns import Column, NoDatesError
from data_prep.user_files.options import Kind, ReadOptions
from data_prep.user_files.sources import Source, open_source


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
    """

    frame: pd.DataFrame
    kinds: dict[str, Kind]
    left_out: dict[str, int]
    notes: list[str]
    header: list[str]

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
) -> Table:
    """Read a CSV or TSV (gzipped or not), Parquet or Excel file.

    Args:
        columns: The columns needed, each with the kind it must have, or None to infer it. Names
            match whatever their case and spacing, and keep the spelling given here. By default,
            every column is read.
        others: Also read every other column that has values, inferring its kind. Columns that
            are not read cannot cause an error.
        drop: Columns that `others` should skip.

    Raises:
        DataError: With the file's name, the cause and the fix.

    Example:
        `read_table("sales.csv", {"revenue": "number"}, others=True, drop=["id"])`, and later,
        to read a new file the same way, `read_table("new.csv", kinds_of_the_features)`.
    """
    path, options = Path(path), options or ReadOptions()
    try:
        source = open_source(path, list(columns or ()), options)
        return _read(source, columns or {}, others or columns is None, drop, options)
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
) -> Table:
    header = source.header
    named = _locate(wanted, header)
    dropped = {position for name in drop for position in names.find_all(name, header)}
    as_text = {position for name in options.text for position in names.find_all(name, header)}
    if both := dropped & named.keys():
        raise DataError(f"Column {header[min(both)]!r} is needed, so it cannot be dropped.")

    columns: dict[str, Column] = {}
    notes = list(source.notes)
    for position in range(len(header)):
        if position not in named and (not others or position in dropped):
            continue
        name = named.get(position, header[position])
        asked = wanted[name] if position in named else None
        try:
            column = source.read(position, name, asked or ("text" if position in as_text else None))
        except NoDatesError as error:
            raise DataError(f"{error} The columns found: {names.listing(header)}.") from error
        if position not in named and not _is_usable(column, name, position, source, notes):
            continue
        if name in columns:
            raise DataError(f"The column name {name!r} is repeated. Rename one of the columns.")
        columns[name] = column
        notes += column.notes

    index = pd.Index(source.lines, name=source.place)
    frame = pd.DataFrame({name: column.values for name, column in columns.items()}, index=index)
    kinds = {name: column.kind for name, column in columns.items()}
    table = Table(frame, kinds, source.left_out, notes, header)
    return _without_unlabelled_totals(table, source.last_row_has_gap)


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
