"""Decide what a column of text cells holds, and convert it."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from data_prep.errors import DataError
from data_prep.user_files import dates
from data_prep.user_files.names import listing, words
from data_prep.user_files.numbers import Numbers
from data_prep.user_files.options import Kind, ReadOptions
from data_prep.user_files.spellings import Spellings, matches

_MISSING = r"(?i)|n/a|#n/a|#nv|-?nan|nat|<na>|null|\\N|#(div/0|value|ref|num|null)!|#name\?"
# Among words these can be real values: a plan called None, the region NA.
_MISSING_UNLESS_TEXT = r"(?i)na|n\.a\.|none|nil|missing|\?|\.|[$€£]? *[-–—]+"
_TRUE, _FALSE = r"(?i:true|yes)", r"(?i:false|no)"
# Leading zeros, or more digits than a float keeps.
_IDENTIFIER = r"0\d+|\d{16,}"
_PROVES_DECIMAL_POINT = r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))"
_PLAIN_FINITE_OR_EMPTY = r"|-?\d{1,20}(\.\d+)?([eE][+-]?\d\d?)?"
# Both are searched for in a name's words. The second kind of name often means something else.
_DATE_NAME = re.compile(r"(?<!\bto )\b(date|datetime|timestamp)$")
_POSSIBLE_DATE_NAME = re.compile(
    r"^(date|fecha|data|datum)\b|(?<!\bper )\bday$| (on|at|dt|ts)$|(?<!to)(?<!to )(date|datum)$"
    r"|日期|日付|дата|^(time|when|week|month|period|dt|ds|ts|tag|jour|dia)$"
    r"|^(creat|updat|modifi|shipp|order|book|list|post|open|clos|join|register|deliver|publish)ed$"
)
_SAMPLE_SIZE = 1000
_DTYPES = {"number": "float64", "date": "datetime64[us]", "boolean": "boolean", "text": "object"}


@dataclass
class Column:
    kind: Kind
    values: pd.Series
    notes: list[str] = field(default_factory=list)
    unit: str = ""  # of numbers
    offsets: pd.Series | None = None  # of zoned times from UTC, in which the values are
    has_century: bool = True  # False for two-digit years
    format: dict[str, Any] = field(default_factory=dict)  # see `read_table`'s `formats`


@dataclass
class ColumnReader:
    """Reads the columns of one file.

    Where a column's own values leave 1.234 open, `file_decimal` gives the mark that the other
    columns prove. `earlier` is the column's format in an earlier file.
    """

    lines: np.ndarray
    place: str
    options: ReadOptions
    file_decimal: Callable[[], str | None]
    separator: str | None
    earlier: Mapping[str, Any] = field(default_factory=dict)

    def for_format(self, earlier: Mapping[str, Any]) -> "ColumnReader":
        """Return a reader for a column that an earlier file had in this format."""
        options = replace(
            self.options,
            missing=(*self.options.missing, *earlier.get("missing", ())),
            not_missing=(*self.options.not_missing, *earlier.get("not_missing", ())),
            date_format=self.options.date_format or earlier.get("date_format"),
        )
        return replace(self, options=options, earlier=earlier)

    def read(self, name: str, cells: pa.Array, kind: Kind | None) -> Column:
        may_be_numbers = kind == "number" if kind else not _may_name_dates(name)
        if may_be_numbers and self._is_plain_decimals(cells):
            numbers = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
            values = pd.Series(numbers.to_numpy(zero_copy_only=False), self.lines)
            return Column("number", values, format={"decimal": ".", "separator": self.separator})

        encoded = cells.dictionary_encode()
        codes = encoded.indices.to_numpy()
        _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
        spellings = Spellings(name, encoded.dictionary, counts, self.lines[first_rows], self.place)
        missing = matches(spellings.texts, _MISSING)
        missing |= pc.is_in(spellings.texts, pa.array(self.options.missing, pa.string())).to_numpy(
            zero_copy_only=False
        )
        doubtful = matches(spellings.texts, _MISSING_UNLESS_TEXT)

        column = Column("text", pd.Series())
        kind, converted = self._convert(spellings.select(~(missing | doubtful)), kind, column)
        notes = column.notes
        if kind == "text":
            missing |= _is_missing_na(spellings.texts, missing)
            converted = _clean_text(spellings.select(~missing).texts)
        else:
            missing |= doubtful
        if spelled := [text for text in spellings.select(missing).texts.to_pylist() if text]:
            notes.append(f"Column {name!r}: read {listing(spelled)} as missing.")
        positions = np.where(missing, -1, np.cumsum(~missing) - 1)[codes]
        distinct = pd.Series(converted, dtype=_DTYPES[kind])
        if column.offsets is not None:
            column.offsets = column.offsets.reindex(positions).set_axis(self.lines)
        return replace(column, kind=kind, values=distinct.reindex(positions).set_axis(self.lines))

    def _is_plain_decimals(self, cells: pa.Array) -> bool:
        """Spot the usual large column, whose values are all different and need no tidying."""
        if self.options.decimal == ",":
            return False
        return bool(
            matches(cells[:_SAMPLE_SIZE], _PROVES_DECIMAL_POINT).any()
            and matches(cells, _PLAIN_FINITE_OR_EMPTY).all()
        )

    def _convert(
        self, spellings: Spellings, asked: Kind | None, column: Column
    ) -> tuple[Kind, np.ndarray]:
        """Return the kind and each spelling's value; text is left for the caller to convert.

        What else is learnt on the way goes into `column`.
        """
        texts, no_values, notes = spellings.texts, np.empty(0), column.notes
        if asked == "text" or not len(spellings):
            return asked or "number", no_values
        is_word = matches(texts, f"{_TRUE}|{_FALSE}")
        if asked == "boolean" or (asked != "date" and is_word.all()):
            _require(spellings, is_word | matches(texts, r"[01](\.0)?"), "boolean", asked)
            return asked or "boolean", matches(texts, rf"{_TRUE}|1(\.0)?")
        expects_dates = asked == "date" if asked else _DATE_NAME.search(words(spellings.column))
        if (
            (expects_dates or (not asked and _may_name_dates(spellings.column)))
            and not self.options.date_format
            and (from_digits := dates.from_digits(spellings, years=bool(expects_dates)))
        ):
            notes.append(f"Column {spellings.column!r}: read the numbers as {from_digits[1]}.")
            column.format["date_numbers"] = from_digits[1]
            return "date", from_digits[0]
        is_id = matches(texts, _IDENTIFIER)
        if not asked and is_id.any() and not matches(texts, r"-?\d*[.,]\d+").any():
            notes.append(
                f"Column {spellings.column!r}: read as text, since {spellings.first(is_id)} "
                "looks like an identifier."
            )
            return "text", no_values
        # Numbers and dates are slow to rule out, so a sample goes first.
        sample = spellings.select(np.arange(len(spellings)) < _SAMPLE_SIZE)
        may_be_numbers = asked == "number" or (not asked and Numbers(sample).valid.any())
        if may_be_numbers and not (expects_dates and self.options.date_format):
            numbers = Numbers(spellings)
            if asked or _is_meant_as("number", spellings, numbers.valid, notes):
                _require(spellings, numbers.valid, "number", asked)
                column.unit = numbers.unit
                return "number", self._number_values(numbers, column)

        earlier_order = self.earlier.get("date_order")
        if dates.Dates(sample, self.options, earlier_order).valid.any():
            parsed = dates.Dates(spellings, self.options, earlier_order)
            if asked or _is_meant_as("date", spellings, parsed.valid, notes):
                _require(spellings, parsed.valid, "date", asked)
                values, order, date_notes = parsed.values()
                column.format |= {"date_order": order, "date_format": self.options.date_format}
                notes += date_notes
                column.offsets = pd.Series(parsed.offsets) if parsed.zoned.any() else None
                column.has_century = parsed.has_century
                return "date", values
        elif asked:
            raise NoDatesError(
                f"Column {spellings.column!r} holds no dates: it starts with "
                f"{spellings.first(np.ones(1))}. Dates look like 2024-01-31 or 31 Jan 2024 14:00; "
                "give any other spelling with --date-format."
            )
        return "text", no_values

    def _number_values(self, numbers: Numbers, column: Column) -> np.ndarray:
        spellings, notes = numbers.spellings, column.notes
        decimal = self.options.decimal or numbers.proven_decimal()
        fits_both = numbers.fits["."].all() and numbers.fits[","].all()
        if decimal is None and fits_both and (ambiguous := numbers.ambiguous()).any():
            decimal = self.file_decimal()
            has_comma = matches(numbers.texts, ".*,.*").any()
            if decimal is not None and (decimal == "," or has_comma):
                notes.append(
                    f"Column {spellings.column!r}: read {spellings.first(ambiguous)} with the "
                    f"decimal mark {decimal!r} of the other columns (--decimal changes that)."
                )
            # Another separator suggests another program, whose mark may differ too.
            if self.earlier.get("separator") == self.separator:
                decimal = decimal or self.earlier.get("decimal")
            if not has_comma and (self.separator == "," or self.place == "row"):
                decimal = decimal or "."
        values = numbers.values(decimal)
        if decimal:
            column.format |= {"decimal": decimal, "separator": self.separator}
        if (infinite := np.isinf(values)).any():
            raise infinite_value(spellings.column, spellings.first(infinite))
        if numbers.unit == "%":
            notes.append(f"Column {spellings.column!r}: read percentages as fractions, 5% as 0.05.")
        elif numbers.unit:
            notes.append(f"Column {spellings.column!r}: the numbers are in {numbers.unit!r}.")
        return values


class NoDatesError(DataError):
    """A column asked for as dates has none, so the user probably meant another."""


def infinite_value(column: str, value_and_line: str) -> DataError:
    return DataError(
        f"Column {column!r}: {value_and_line} is infinite. Correct it, or leave the cell empty."
    )


def _may_name_dates(name: str) -> bool:
    return bool(_DATE_NAME.search(words(name)) or _POSSIBLE_DATE_NAME.search(words(name)))


def _is_meant_as(kind: Kind, spellings: Spellings, valid: np.ndarray, notes: list[str]) -> bool:
    """Tell a column of `kind` with a few stray texts from a column of mixed codes."""
    share = spellings.share(valid)
    if share >= 0.9 or (share > 0.5 and (~valid).sum() <= 2):
        return True
    if share >= 0.25:
        notes.append(
            f"Column {spellings.column!r}: read as text, though {share:.0%} of its values are "
            f"{kind}s; {spellings.first(~valid)} is not."
        )
    return False


def _require(spellings: Spellings, valid: np.ndarray, kind: Kind, asked: Kind | None) -> None:
    if valid.all():
        return
    problem = f"Column {spellings.column!r}: {spellings.first(~valid)} is not a {kind}"
    if not valid.any():
        raise DataError(f"{problem}, and nor is any other value. This column must hold {kind}s.")
    others = int(spellings.counts[~valid].sum()) - 1
    raise DataError(
        problem
        + (f" (nor are {others:,} more)" if others else "")
        + ". Correct it, delete the row if it is not data, or use --missing VALUE if it stands "
        + "for a missing value."
        + " --date-format reads another spelling." * (kind == "date")
        + ("" if asked else " To read the whole column as text, use --text COLUMN.")
    )


def _is_missing_na(texts: pa.Array, missing: np.ndarray) -> np.ndarray:
    """Mark R's NA, unless it is among codes such as EU and APAC."""
    is_na = matches(texts, "NA")
    others = ~(missing | is_na)
    among_codes = others.any() and matches(texts, "[A-Z]{2,5}")[others].all()
    return is_na & (not among_codes)


def _clean_text(texts: pa.Array) -> np.ndarray:
    cleaned = texts.to_numpy(zero_copy_only=False)
    untidy = ~matches(texts, "[!-~]+( [!-~]+)*")
    cleaned[untidy] = [" ".join(unicodedata.normalize("NFC", x).split()) for x in cleaned[untidy]]
    return cleaned
