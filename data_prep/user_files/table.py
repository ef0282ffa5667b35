"""Read the columns that a command asks for into a typed table."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from data_prep import DataError
from data_prep.user_files import dates, names
from data_prep.user_files import options as limits
from data_prep.user_files.columns import Column, ColumnReader
from data_prep.user_files.options import Kind, ReadOptions
from data_prep.user_files.sources import Source, open_source

_MOST_FAULTS = 10
# A row that sums so many values is no coincidence.
_TERMS_OF_A_SURE_TOTAL = 10


@dataclass(frozen=True)
class UserTable:
    """A user's table, and how it was read.

    Attributes:
        frame: The columns read, in the file's order: float64 for numbers, object for text,
            datetime64[us] for dates, nullable boolean. The index holds the source line numbers.
        left_out: The number of rows left out, by reason. Empty rows are not counted.
        notes: Sentences on what was skipped or assumed. Show them to the user.
        header: The names of all the file's columns, read or not.
        columns: What was learnt of each column of `frame`, such as its kind and unit.
        not_data: The lines of the table that hold no data, such as totals, each with the reason.
    """

    frame: pd.DataFrame
    left_out: dict[str, int]
    notes: list[str]
    header: list[str]
    columns: dict[str, Column]
    not_data: dict[int, str]

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """How each column of `frame` was read."""
        return {name: column.kind for name, column in self.columns.items()}

    @property
    def all_lines(self) -> pd.Index:
        """The lines of `frame` and of `not_data`, in the file's order."""
        return self.frame.index.union(pd.Index(self.not_data, int, name=self.frame.index.name))

    @property
    def formats(self) -> dict[str, dict[str, Any]]:
        """How each column was written, ready for JSON and for `read_table`'s `formats`."""
        return {
            name: {key: value for key, value in column.format.items() if value}
            for name, column in self.columns.items()
        }

    def where(self, line: int) -> str:
        """Name a label of the index for a message: "line 7", or "row 7" in a Parquet file."""
        return f"{self.frame.index.name} {line}"

    def describe(self, name: str, use: str) -> dict[str, Any]:
        """Return a column's entry in a report: its kind, its use and its counts."""
        column = self.frame[name]
        counts = {"missing": int(column.isna().sum()), "distinct": column.nunique()}
        return {"name": name, "kind": self.kinds[name], "use": use} | counts

    def leave_out(self, rows: pd.Series | np.ndarray, reason: str) -> "UserTable":
        """Return the table without the marked rows, counted under `reason`."""
        if not rows.any():
            return self
        left_out = self.left_out | {reason: self.left_out.get(reason, 0) + int(rows.sum())}
        return replace(self, frame=self.frame[~rows], left_out=left_out)


def read_table(
    path: str | Path,
    columns: Mapping[str, Kind | None] | None = None,
    *,
    others: bool | Literal["loosely"] = False,
    drop: Collection[str] = (),
    options: ReadOptions | None = None,
    time_parts: Sequence[str] = (),
    formats: Mapping[str, Mapping[str, Any]] | None = None,
    dates_across: tuple[str, str] | None = None,
) -> UserTable:
    """Read a CSV or TSV (gzipped or not), Parquet or Excel file.

    Args:
        columns: The columns needed, each with the kind it must have, or None to infer it. Names
            match whatever their case and spacing, and keep the spelling given here. By default,
            every column is read.
        others: Also read every other column that has values, inferring its kind. Columns that
            are not read cannot cause an error. Nor can those read "loosely", which also get no
            notes: one that cannot be converted is text.
        drop: Columns that `others` should skip.
        time_parts: Columns that together hold a time, such as a date and an hour. The first, which
            must be in `columns`, gets it.
        formats: The `formats` of an earlier table. Its missing-value codes apply here too, and its
            decimal marks and date orders settle what this file leaves open.
        dates_across: Stack the columns whose names are dates into a date and a number column with
            these two names, beside `columns`. A line then occurs once for each date.

    Raises:
        DataError: With the file's name, the cause and the fix.
    """
    path, options = Path(path), options or ReadOptions()
    with _naming(path):
        source = open_source(path, [*(columns or ()), *time_parts], options)
        others = others or columns is None
        if dates_across:
            source, drop = _stack_dates(source, columns or (), drop, dates_across, options), ()
            columns = {**(columns or {}), dates_across[0]: "date", dates_across[1]: "number"}
        return _read(source, columns or {}, others, drop, options, time_parts, formats or {})


def read_cells(path: Path, columns: Sequence[str], options: ReadOptions) -> pd.DataFrame:
    """Return these columns' texts as they stand, indexed by the table's `all_lines`."""
    with _naming(path):
        source = open_source(path, columns, options)
        named = _locate(dict.fromkeys(columns), source.titles)
        cells = {name: source.all_cells(position).to_pylist() for position, name in named.items()}
        return pd.DataFrame(cells, source.all_lines, dtype=object)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Start each error with the file's name."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{path.name}: {error}") from error
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{path.name}: The file cannot be read ({error}).") from error


def _stack_dates(
    source: Source,
    kept: Collection[str],
    drop: Collection[str],
    stacked: tuple[str, str],
    options: ReadOptions,
) -> Source:
    """Return the `kept` columns, and those named by dates as a date and a value column."""
    header, positions = source.titles, list(_locate(kept, source.titles))
    unused = sorted(set(range(len(header))) - set(positions) - _positions(drop, source))
    is_date = dates.are_dates(source.header, options)
    if len(dated := [k for k in unused if is_date[k]]) < 2:
        raise DataError(
            f"Name the column of times with --date. The columns found: {names.listing(header)}."
        )
    if left := [header[k] for k in unused if not is_date[k] and source.header[k]]:
        source.notes.append(f"Left out, since their names are no dates: {names.listing(left)}.")
    rows, steps = np.divmod(np.arange(len(source.lines) * len(dated)), len(dated))
    columns = [source.cells(position).take(rows) for position in positions]
    columns.append(pa.array([source.header[k] for k in dated]).take(steps))
    values = pa.concat_arrays([source.cells(k) for k in dated])
    columns.append(values.take(steps * len(source.lines) + rows))
    source = replace(source, all_lines=source.lines[rows], all_cells=columns.__getitem__)
    return replace(source, header=[*kept, *stacked], stored=None, last_row_has_gap=False)


def _read(
    source: Source,
    wanted: Mapping[str, Kind | None],
    others: bool | Literal["loosely"],
    drop: Collection[str],
    options: ReadOptions,
    time_parts: Sequence[str],
    formats: Mapping[str, Mapping[str, Any]],
) -> UserTable:
    header, notes = source.titles, list(source.notes)
    notes += [
        f"The name {given!r} is repeated, so column {number} is called {name!r}."
        for number, (given, name) in enumerate(zip(source.header, header, strict=True), start=1)
        if given not in (name, "")
    ]
    named, parts = _locate(wanted, header), list(_locate(time_parts, header))
    dropped, as_text = _positions(drop, source) | set(parts[1:]), _positions(options.text, source)
    if both := dropped & named.keys():
        raise DataError(f"Column {header[min(both)]!r} is needed, so it cannot be dropped.")

    def read(position: int, name: str) -> Column:
        reader = ColumnReader(source, name, options, formats.get(name, {}))
        if len(parts) > 1 and position == parts[0]:
            return reader.read_texts(dates.joined(list(map(source.cells, parts))), "date")
        asked = wanted[name] if position in named else None
        return reader.read(position, asked or ("text" if position in as_text else None))

    columns: dict[str, Column] = {}
    faults = []
    for position in range(len(header)):
        if position not in named and (not others or position in dropped):
            continue
        name = named.get(position, header[position])
        if others == "loosely" and position not in named:
            with suppress(DataError):
                columns.setdefault(name, _read_loosely(source, position, options))
            continue
        try:
            column = read(position, name)
            if position in named or _is_usable(column, name, position, source, notes):
                if columns.setdefault(name, column) is not column:
                    raise DataError(f"The column name {name!r} is repeated. Rename one of them.")
                notes += column.notes
        except DataError as error:
            faults.append(str(error))
    if faults:
        more = f"\nAnd {len(faults) - _MOST_FAULTS:,} more columns." * (len(faults) > _MOST_FAULTS)
        raise DataError("\n".join(faults[:_MOST_FAULTS]) + more)

    index = pd.Index(source.lines, name=source.place)
    frame = pd.DataFrame({name: column.values for name, column in columns.items()}, index=index)
    left_out = dict(Counter(reason for reason in source.not_data.values() if reason != "empty"))
    table = UserTable(frame, left_out, notes, header, columns, source.not_data)
    return _without_unlabelled_totals(table, source.last_row_has_gap)


def _read_loosely(source: Source, position: int, options: ReadOptions) -> Column:
    name, either_order = source.titles[position], {"date_order": "dmy"}
    try:
        return ColumnReader(source, name, options, either_order).read(position, None)
    except DataError:
        return ColumnReader(source, name, options, {}).read(position, "text")


def _positions(listed: Collection[str], source: Source) -> set[int]:
    """Return the positions of these columns. A repeated name stands for all that have it."""
    found = {position for name in listed for position in names.find_all(name, source.titles)}
    return found | {k for k, x in enumerate(source.header) if x and source.header.index(x) in found}


def _locate(wanted: Collection[str], header: list[str]) -> dict[int, str]:
    named: dict[int, str] = {}
    for name in wanted:
        position = names.find(name, header)
        if position in named:
            raise DataError(f"{named[position]!r} and {name!r} are the same column. Name two.")
        named[position] = name
    return named


def _is_usable(column: Column, name: str, position: int, source: Source, notes: list[str]) -> bool:
    """Whether to keep a column that was not asked for by name."""
    values, unnamed = column.values, not source.header[position]
    if values.isna().all():
        if not unnamed:
            notes.append(f"Column {name!r} has no values, and was left out.")
        return False
    if unnamed and column.kind == "number" and values.is_unique and (values % 1 == 0).all():
        notes.append(f"Column {position + 1} has no name and holds row numbers; it was left out.")
        return False
    is_category = column.kind == "text" and not names.is_person_id(name)
    if is_category and (count := values.nunique()) > limits.MAX_CATEGORIES:
        raise DataError(
            f"Column {name!r} has {count:,} different texts, and the limit is "
            f"{limits.MAX_CATEGORIES:,} categories. Leave it out with --drop."
        )
    return True


def _without_unlabelled_totals(table: UserTable, last_row_has_gap: bool) -> UserTable:
    """Leave out a last row that sums the rows above, unless that may be a coincidence."""
    last, line = table.frame.iloc[-1].dropna(), table.frame.index[-1]
    numbers = [name for name in last.index if table.kinds[name] == "number"]
    terms = {name: _terms_summed_by_last(table.frame[name].to_numpy()) for name in numbers}
    if not (sums := [name for name in numbers if terms[name] >= 3]):
        return table
    has_date = any(table.kinds[name] == "date" for name in last.index)
    looks_like_totals = last_row_has_gap and not has_date and len(sums) > len(numbers) / 2
    fact = f"{table.where(line)}, whose {sums[0]!r} is the sum of the rows above."
    if not looks_like_totals and max(terms.values()) < _TERMS_OF_A_SURE_TOTAL:
        return replace(table, notes=[*table.notes, f"Kept as data: {fact}"])
    notes, not_data = [*table.notes, f"Left out as totals: {fact}"], {int(line): "totals"}
    table = replace(table, notes=notes, not_data=table.not_data | not_data)
    return table.leave_out(table.frame.index == line, "totals")


def _terms_summed_by_last(values: np.ndarray) -> int:
    """Count the non-zero values above the last, if it is their sum and larger than each."""
    above, last = np.nan_to_num(values[:-1]), values[-1]
    is_sum = np.isclose(above.sum(), last, rtol=1e-6, atol=0)
    return int(np.count_nonzero(above)) if is_sum and abs(last) > abs(above).max(initial=0) else 0
