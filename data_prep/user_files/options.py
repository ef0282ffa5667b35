"""What a user can say about a file, and how large a file may be."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from data_prep import DataError

Kind = Literal["number", "text", "date", "boolean"]

MAX_BYTES = 500_000_000
MAX_WORKBOOK_BYTES = 50_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
MAX_SHEET_CELLS = 25_000_000
MAX_LINE = 2_000_000
MAX_CELL = 131_072  # characters, as in Python's CSV reader
MAX_CATEGORIES = 100_000


@dataclass(frozen=True)
class ReadOptions:
    """The command-line options of the same names, which settle what a file leaves open."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_line: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    date_format: str | None = None
    quotes: str | None = None
    not_missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise DataError(f"--date-order takes dmy, mdy or ymd, not {self.date_order!r}.")
        if self.quotes not in (None, "ignore", "multiline"):
            raise DataError(f"--quotes takes ignore or multiline, not {self.quotes!r}.")
        if self.date_format is not None:
            _check_date_format(self.date_format)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise DataError(f"--separator takes one character or 'tab', not {self.separator!r}.")


def _check_date_format(spelling: str) -> None:
    known = datetime(2001, 2, 3, tzinfo=UTC)
    try:
        has_year = datetime.strptime(known.strftime(spelling), spelling).year > 1900
    except (ValueError, re.error):
        has_year = False
    if not has_year:
        raise DataError(
            f"--date-format takes strptime's codes with a year, such as %d.%m.%Y, not {spelling!r}."
        )


def check_shape(rows: int, columns: int) -> None:
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise DataError(f"The file is past the limit of {limit:,} {unit}. Save a part of it.")


def check_bytes(size: int, *, workbook: bool = False) -> None:
    limit = MAX_WORKBOOK_BYTES if workbook else MAX_BYTES
    if size > limit:
        advice = "Save the sheet as CSV" if workbook else "Save a part of it"
        raise DataError(f"The file is past the limit of {limit / 1e6:g} MB. {advice}.")
