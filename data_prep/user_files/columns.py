"""Decide what a column holds, and convert it."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from data_prep import DataError
from data_prep.user_files import dates
from data_prep.user_files.names import listing, words
from data_prep.user_files.options import Kind, ReadOptions
from data_prep.user_files.sources import Source
from data_prep.user_files.spellings import Numbers, Spellings, matches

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
# 9, 99, 999.9 and so on, and the short ones as float32 stores them.
_NINES = [float(f"{'9' * whole}.{'9' * rest}") for whole in range(1, 11) for rest in range(5)]
_NINES += [float(np.float32(value)) for value in _NINES if len(str(value)) <= 7]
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


class ColumnReader:
    """Reads one column. `earlier` is the format that it had in an earlier file."""

    def __init__(
        self, source: Source, name: str, options: ReadOptions, earlier: Mapping[str, Any]
    ) -> None:
        self.source, self.name, self.earlier = source, name, earlier
        self.options = replace(
            options,
            missing=(*options.missing, *earlier.get("missing", ())),
            not_missing=(*options.not_missing, *earlier.get("not_missing", ())),
            date_format=options.date_format or earlier.get("date_format"),
        )
        self.column = Column("number", pd.Series())

    def note(self, text: str) -> None:
        self.column.notes.append(f"Column {self.name!r}: {text}.")

    def read(self, position: int, kind: Kind | None) -> Column:
        """Convert a column to `kind`, or to the kind that it seems to have."""
        column, lines = self.column, self.source.lines
        stored = self.source.stored(position) if self.source.stored else pa.array([])
        if pa.types.is_floating(stored.type) and kind in (None, "number"):
            column.values = pd.Series(stored.cast(pa.float64()).to_numpy(), lines)
        elif pa.types.is_timestamp(stored.type) and kind in (None, "date"):
            times = stored.cast(pa.timestamp("us"), safe=False).to_numpy()
            column.kind, column.values = "date", pd.Series(times, lines)
            if stored.type.tz:
                column.notes.append(dates.utc_note(self.name))
                local = stored.to_pandas().dt.tz_localize(None).set_axis(lines)
                column.offsets = (local - column.values).dt.round("s")
        else:
            if pa.types.is_floating(stored.type) or pa.types.is_decimal(stored.type):
                self.options = replace(self.options, decimal=".")
            self.read_texts(self.source.cells(position), kind)
        column.format["missing"] = list(dict.fromkeys(self.options.missing))
        if column.kind == "number":
            self._check_numbers()
        return column

    def read_texts(self, cells: pa.Array, kind: Kind | None) -> Column:
        column, lines = self.column, self.source.lines
        # The usual large column has all-different decimals that need no tidying.
        if (
            (kind == "number" if kind else not _may_name_dates(self.name))
            and self.options.decimal != ","
            and matches(cells[:_SAMPLE_SIZE], _PROVES_DECIMAL_POINT).any()
            and matches(cells, _PLAIN_FINITE_OR_EMPTY).all()
        ):
            numbers = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
            column.values = pd.Series(np.asarray(numbers), lines)
            column.format |= {"decimal": ".", "separator": self.source.separator}
            return column

        encoded = cells.dictionary_encode()
        texts, codes = encoded.dictionary, encoded.indices.to_numpy()
        _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
        spellings = Spellings(self.name, texts, counts, lines[first_rows], self.source.place)
        missing = matches(texts, _MISSING)
        missing |= np.asarray(pc.is_in(texts, pa.array(self.options.missing, pa.string())))
        doubtful = matches(texts, _MISSING_UNLESS_TEXT)
        column.kind, values = self._convert(spellings.select(~(missing | doubtful)), kind)
        if column.kind == "text":
            missing |= _is_missing_na(texts, missing)
            values = _clean_text(spellings.select(~missing).texts)
        else:
            missing |= doubtful
        if spelled := [text for text in spellings.select(missing).texts.to_pylist() if text]:
            self.note(f"read {listing(spelled)} as missing")
        positions = np.where(missing, -1, np.cumsum(~missing) - 1)[codes]
        distinct = pd.Series(values, dtype=_DTYPES[column.kind])
        column.values = distinct.reindex(positions).set_axis(lines)
        if column.offsets is not None:
            column.offsets = column.offsets.reindex(positions).set_axis(lines)
        return column

    def _convert(self, spellings: Spellings, asked: Kind | None) -> tuple[Kind, np.ndarray]:
        """Return the kind and each spelling's value. Text is left for the caller to convert."""
        texts, no_values, column = spellings.texts, np.empty(0), self.column
        if asked == "text" or not len(spellings):
            return asked or "number", no_values
        is_word = matches(texts, f"{_TRUE}|{_FALSE}")
        if asked == "boolean" or (asked != "date" and is_word.all()):
            _require(spellings, is_word | matches(texts, r"[01](\.0)?"), "boolean", asked)
            return asked or "boolean", matches(texts, rf"{_TRUE}|1(\.0)?")
        expects_dates = asked == "date" if asked else bool(_DATE_NAME.search(words(self.name)))
        if (
            (expects_dates or (not asked and _may_name_dates(self.name)))
            and not self.options.date_format
            and (from_digits := dates.from_digits(texts, years=expects_dates))
        ):
            values, column.format["date_numbers"] = from_digits
            self.note(f"read the numbers as {column.format['date_numbers']}")
            return "date", values
        is_id = matches(texts, _IDENTIFIER)
        if not asked and is_id.any() and not matches(texts, r"-?\d*[.,]\d+").any():
            self.note(f"read as text, since {spellings.first(is_id)} looks like an identifier")
            return "text", no_values

        # Numbers and dates are slow to rule out, so a sample goes first.
        sample = spellings.select(np.arange(len(spellings)) < _SAMPLE_SIZE)
        may_be_numbers = asked == "number" or (not asked and Numbers(sample).valid.any())
        if may_be_numbers and not (expects_dates and self.options.date_format):
            numbers = Numbers(spellings)
            if self._is_kind("number", spellings, numbers.valid, asked):
                return "number", self._number_values(numbers)
        earlier_order = self.earlier.get("date_order")
        if dates.Dates(sample, self.options, earlier_order).valid.any():
            parsed = dates.Dates(spellings, self.options, earlier_order)
            if self._is_kind("date", spellings, parsed.valid, asked):
                values, order, notes = parsed.values()
                column.notes += notes
                column.format |= {"date_order": order, "date_format": self.options.date_format}
                column.offsets = pd.Series(parsed.offsets) if parsed.zoned.any() else None
                column.has_century = parsed.has_century
                return "date", values
        elif asked:
            raise DataError(
                f"Column {self.name!r} holds no dates: it starts with "
                f"{spellings.first(np.ones(1))}. Dates look like 2024-01-31 or 31 Jan 2024 14:00; "
                "give any other spelling with --date-format. The columns found: "
                f"{listing(self.source.titles)}."
            )
        return "text", no_values

    def _is_kind(
        self, kind: Kind, spellings: Spellings, valid: np.ndarray, asked: Kind | None
    ) -> bool:
        """Whether the column is of `kind` or of mixed codes. A few stray texts are an error."""
        share = np.average(valid, weights=spellings.counts)
        if asked or share >= 0.9 or (share > 0.5 and (~valid).sum() <= 2):
            _require(spellings, valid, kind, asked)
            return True
        if share >= 0.25:
            stray = spellings.first(~valid)
            self.note(f"read as text, though {share:.0%} of its values are {kind}s; {stray} is not")
        return False

    def _number_values(self, numbers: Numbers) -> np.ndarray:
        source, decimal = self.source, self.options.decimal or numbers.proven_decimal()
        fits_both = numbers.fits["."].all() and numbers.fits[","].all()
        if decimal is None and fits_both and (ambiguous := numbers.ambiguous()).any():
            decimal, has_comma = source.decimal, matches(numbers.texts, ".*,.*").any()
            if decimal is not None and (decimal == "," or has_comma):
                self.note(
                    f"read {numbers.spellings.first(ambiguous)} with the decimal mark {decimal!r} "
                    "of the other columns (--decimal changes that)"
                )
            # Another separator suggests another program, whose mark may differ too.
            if self.earlier.get("separator") == source.separator:
                decimal = decimal or self.earlier.get("decimal")
            if not has_comma and (source.separator == "," or source.place == "row"):
                decimal = decimal or "."
        if decimal:
            self.column.format |= {"decimal": decimal, "separator": source.separator}
        self.column.unit = numbers.unit
        if numbers.unit == "%":
            self.note("read percentages as fractions, 5% as 0.05")
        elif numbers.unit:
            self.note(f"the numbers are in {numbers.unit!r}")
        return numbers.values(decimal)

    def _check_numbers(self) -> None:
        """Blank the numbers that `--missing` names, and refuse one that it probably should name."""
        values, real = self.column.values, self.options.not_missing
        self.column.format["not_missing"] = list(dict.fromkeys(real))
        if (found := values.isin(_as_numbers(self.options.missing))).any():
            self.note(f"read {values[found].iloc[0]:g} as missing")
            values = self.column.values = values.mask(found)
        if (infinite := np.isinf(values)).any():
            raise DataError(
                f"Column {self.name!r}: the value on {self.source.place} {infinite.idxmax()} is "
                "infinite. Correct it, or leave the cell empty."
            )
        if (code := _find_missing_code(values.to_numpy(), _as_numbers(real))) is not None:
            text, rest = f"{code:.15g}" if code % 1 == 0 else f"{code:.7g}", values[values != code]
            raise DataError(
                f"Column {self.name!r}: {text} occurs {(values == code).sum():,} times, far from "
                f"the other values ({rest.min():g} to {rest.max():g}). If it stands for a missing "
                f"value, use --missing {text}. If it is a real value, use --not-missing {text}."
            )


def _as_numbers(texts: Collection[str]) -> list[float]:
    """Return the texts' values, so that `-999` also matches -999.0 and its float32."""
    numbers = []
    for text in texts:
        with suppress(ValueError):
            number = float(re.sub(r",(?!\d{3}$)", ".", text))  # 1,000 is matched as text alone
            numbers += [number, float(np.float32(number))]
    return numbers


def _find_missing_code(values: np.ndarray, real: Collection[float]) -> float | None:
    """Return a value that probably stands for "missing", such as -999, and is not in `real`.

    It recurs, lies far from the other values, and is all nines or the only negative value.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    suspect = np.isin(np.abs(distinct), _NINES)
    suspect &= distinct != 9
    if (distinct < 0).sum() == 1:
        suspect[0] |= distinct[0] % 1 == 0
    suspect &= counts > 1
    others = distinct[~suspect]
    if len(others) < 2 or not suspect.any():
        return None
    # Codes such as -1, 0, 1 are a step apart, which is not far however few they are.
    margin = 5 * np.median(np.diff(others))
    too_low = distinct < min(0, others[0] - (np.median(others) - others[0]) - margin)
    too_high = distinct > others[-1] + (others[-1] - others[0]) + margin
    prices = others[others != 0][:1000]
    if np.mean([f"{price:g}".endswith("9") for price in prices]) > 0.5:
        too_high[:] = False  # 999 is one more price in a list of 19, 49 and 99
    codes = distinct[suspect & (too_low | too_high) & ~np.isin(distinct, list(real))]
    return float(codes[0]) if len(codes) else None


def _may_name_dates(name: str) -> bool:
    return bool(_DATE_NAME.search(words(name)) or _POSSIBLE_DATE_NAME.search(words(name)))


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
