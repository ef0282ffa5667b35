"""A column's distinct spellings, each parsed once, and their values as numbers."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_prep import DataError
from data_prep.user_files.names import quoted

_CURRENCIES = "$€£¥₹₩₽"
_UNIT = re.compile(rf"[{_CURRENCIES}]|%$|(?<=[\d)-]) [^\W\d_][^\s\d]{{0,7}}$")
_INFINITY = r"(?i:[+-]?(inf|infinity))"
_REWRITES = (
    ("[−–]", "-"),
    ("’", "'"),
    ("∞", "inf"),
    (r"^\( *([^()]*?) *\)$", r"-\1"),
    (r"^([\d.,' ]+)-$", r"-\1"),
    (r"^([+-]) +", r"\1"),
)


@dataclass(frozen=True)
class Spellings:
    """A column's distinct texts in order of appearance, with their row counts and first lines."""

    column: str
    texts: pa.Array
    counts: np.ndarray
    lines: np.ndarray
    place: str = "line"

    @classmethod
    def of(cls, texts: pa.Array) -> "Spellings":
        """Wrap texts that no message will point to."""
        return cls("", texts, np.ones(len(texts)), np.zeros(len(texts)))

    def __len__(self) -> int:
        return len(self.texts)

    def select(self, keep: np.ndarray) -> "Spellings":
        texts = self.texts.filter(pa.array(keep))
        return Spellings(self.column, texts, self.counts[keep], self.lines[keep], self.place)

    def first(self, among: np.ndarray) -> str:
        """Describe the first of the marked spellings: `'abc' on line 7`."""
        index = int(among.argmax())
        return f"{quoted(self.texts[index].as_py())} on {self.place} {self.lines[index]}"


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Mark the texts that match `pattern` in full."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _pattern(decimal: str) -> str:
    point, thousands = re.escape(decimal), "," if decimal == "." else r"\."
    grouped = rf"[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    return rf"[+-]?((\d+|{grouped}{lakhs})({point}\d*)?|{point}\d+)([eE][+-]?\d+)?|{_INFINITY}"


class Numbers:
    """Parses texts such as 1.234,5, (12) or $5 as numbers. `valid` marks those that are one."""

    def __init__(self, spellings: Spellings) -> None:
        self.spellings = spellings
        self.texts, self.unit = spellings.texts, ""
        has_unit = np.ones(len(spellings), dtype=bool)
        if not matches(self.texts, r"-?[\d.,]+([eE][+-]?\d+)?").all():
            self.texts, self.unit, has_unit = _tidy(self.texts)
        self.fits = {decimal: matches(self.texts, _pattern(decimal)) for decimal in ".,"}
        self.valid = self.fits["."] | self.fits[","]
        if self.unit == "%":  # Beside 5%, a bare 5 could be 5% or 500%.
            self.valid &= has_unit | matches(self.texts, "0")

    def proven_decimal(self) -> str | None:
        """Return the decimal mark, if every value fits one and some value rules out the other."""
        fitting = [decimal for decimal, fits in self.fits.items() if fits[self.valid].all()]
        return fitting[0] if len(fitting) == 1 else None

    def ambiguous(self) -> np.ndarray:
        """Mark the likes of 1.234 and 1,234, whose value depends on the decimal mark."""
        return self.fits["."] & self.fits[","] & matches(self.texts, ".*[.,].*")

    def values(self, decimal: str | None) -> np.ndarray:
        """Parse all spellings, which must be valid. With no `decimal`, they must not need one."""
        column, first = self.spellings.column, self.spellings.first
        if decimal is None and not (self.fits["."].all() or self.fits[","].all()):
            raise DataError(
                f"Column {column!r} mixes decimal marks: {first(~self.fits[','])}, but "
                f"{first(~self.fits['.'])}. Write them one way."
            )
        if decimal is None and (ambiguous := self.ambiguous()).any():
            raise DataError(
                f"Column {column!r}: in {first(ambiguous)}, the mark could set off decimals or "
                "thousands. Name the decimal mark with --decimal . or --decimal ,"
            )
        decimal = decimal or "."
        if not self.fits[decimal].all():
            raise DataError(
                f"Column {column!r}: {first(~self.fits[decimal])} is not a number with "
                f"--decimal {decimal!r}. Correct the value or the option."
            )
        return self.parse(decimal)

    def parse(self, decimal: str) -> np.ndarray:
        """Return each spelling's value with this decimal mark, or NaN if it has none."""
        digits = pc.if_else(pa.array(self.fits[decimal]), self.texts, "nan")
        for thousands in (" ", "'", "," if decimal == "." else "."):
            digits = pc.replace_substring(digits, thousands, "")
        values = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
        return values / 100 if self.unit == "%" else values


def _tidy(texts: pa.Array) -> tuple[pa.Array, str, np.ndarray]:
    """Remove the column's one unit, and write signs and digits in ASCII."""
    texts = pc.utf8_normalize(texts, "NFKC")
    unit = _find_unit(texts[:1000].to_pylist())
    has_unit = pc.match_substring(texts, unit).to_numpy(zero_copy_only=False)
    if unit:
        texts = pc.replace_substring(texts, unit, "", max_replacements=1)
    texts = pc.utf8_trim_whitespace(texts)
    for pattern, replacement in _REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts, unit.strip(), has_unit


def _find_unit(sample: list[str]) -> str:
    units = Counter(match[0] for text in sample if (match := _UNIT.search(text)))
    if not units:
        return ""
    unit, count = units.most_common(1)[0]
    # One "5 k" among bare numbers is a stray text, not the column's unit.
    bare = len(sample) - units.total() - sample.count("0")
    return unit if unit in _CURRENCIES or unit == "%" or count > 9 * bare else ""
