"""Read dates as people write them, without guessing between day and month."""

import datetime
import re
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_prep import DataError
from data_prep.user_files.options import ReadOptions
from data_prep.user_files.spellings import Spellings, matches

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_MONTH = "|".join(_MONTH_NUMBERS)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_CLEAR_DATES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<year>(?:1[6-9]|2[01])\d\d)(?:[-/]|m)(?P<month>0[1-9]|1[0-2])",
        r"(?P<year>\d{4})[- ]?w(?P<week>\d\d?)(?:-(?P<day>[1-7]))?",
        rf"(?P<year>\d{{4}})[-/ ](?P<month>{_MONTH})",
        r"(?P<month>0?[1-9]|1[0-2])/(?P<year>(?:19|20)\d\d)",
        r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
        r"q(?P<quarter>[1-4])[- ](?P<year>\d{4})",
        rf"{_WEEKDAY}{_DAY}[-/ ]?(?P<month>{_MONTH})\.?,?[-/ ]?(?P<year>\d{{4}}|\d\d)",
        rf"{_WEEKDAY}(?P<month>{_MONTH})\.?[-/ ]{_DAY},?[-/ ](?P<year>\d{{4}}|\d\d)",
        rf"(?P<month>{_MONTH})\.?[-/ ](?P<year>\d{{4}})",
    )
]
# Two digits throughout in the last form, which would otherwise match versions such as 1.2.10.
_ORDERED_DATE = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d")
_MONTH_AND_NUMBER = re.compile(rf"(?P<month>{_MONTH})[-/ '](?P<year>\d\d)")
_DATE_AND_TIME = r"(?s)^(?P<date>.*?)(?:(?:t|,? +)(?P<time>\d\d?:\d\d.*))?$"
_TIME = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?(am|pm)? ?(z|utc|gmt)?"
    r"(?:([+-])(\d\d):?(\d\d)?)?"
)
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_NOT_A_TIME = np.timedelta64("NaT", "us")


class Dates:
    """Parses a column's texts as dates. `valid` marks those that are one, in some order."""

    def __init__(
        self, spellings: Spellings, options: ReadOptions, earlier_order: str | None = None
    ) -> None:
        self.spellings, self.order = spellings, options.date_order
        self.earlier_order = earlier_order
        texts = _respelt(spellings.texts, options.date_format)
        parts = pc.extract_regex(pc.utf8_lower(texts), _DATE_AND_TIME)
        days, times = (parts.field(name).dictionary_encode() for name in ("date", "time"))
        self.day_texts = _with_years([" ".join(x.split()) for x in days.dictionary.to_pylist()])
        clocks = [_parse_time(text) for text in times.dictionary.to_pylist()]
        day_codes, time_codes = days.indices.to_numpy(), times.indices.to_numpy()
        local, self.offsets = np.array(clocks, "timedelta64[us]").reshape(-1, 2)[time_codes].T
        self.zoned = ~np.isnat(self.offsets)
        since_midnight = np.where(self.zoned, local - self.offsets, local)
        self.readings = {}
        for candidate in ("dmy", "mdy", *(["ymd"] if "ymd" in (self.order, earlier_order) else [])):
            parsed = [_parse_day(text, candidate) for text in self.day_texts]
            self.readings[candidate] = (
                np.array(parsed, "datetime64[us]")[day_codes] + since_midnight
            )
        self.valid = np.any([~np.isnat(reading) for reading in self.readings.values()], axis=0)
        self.has_century = any(
            re.search(r"\d{4}", text) for text in spellings.texts[:50].to_pylist()
        )

    def values(self) -> tuple[np.ndarray, str | None, list[str]]:
        """Parse all spellings, which must be valid. Also return their order, if any, and notes."""
        column, first = self.spellings.column, self.spellings.first
        notes = []
        if self.zoned.any():
            if not self.zoned.all():
                raise DataError(
                    f"Column {column!r}: {first(self.zoned)} has a time zone, but "
                    f"{first(~self.zoned)} has none. Write them one way."
                )
            notes.append(utc_note(column))
        order = self.order or self._only_order()
        if (misfits := np.isnat(self.readings[order])).any():
            raise DataError(
                f"Column {column!r}: {first(misfits)} is not a date with --date-order {order}. "
                "Correct the value or the option."
            )
        ordered = [text for text in self.day_texts if _ORDERED_DATE.fullmatch(text)]
        if ordered and not self.order:
            notes.append(
                f"Column {column!r}: read dates such as {ordered[0]!r} {_ORDER_NAMES[order]} "
                "(--date-order changes that)."
            )
        return self.readings[order], order if ordered else self.order, notes

    def _only_order(self) -> str:
        column, first = self.spellings.column, self.spellings.first
        if self.earlier_order and not np.isnat(self.readings[self.earlier_order]).any():
            return self.earlier_order
        day_first, month_first = self.readings["dmy"], self.readings["mdy"]
        needs_day_first, needs_month_first = np.isnat(month_first), np.isnat(day_first)
        if needs_day_first.any() and needs_month_first.any():
            raise DataError(
                f"Column {column!r} mixes date orders: {first(needs_day_first)} has the day "
                f"first, but {first(needs_month_first)} the month. Write them one way."
            )
        if needs_month_first.any():
            return "mdy"
        # Dates with dots are written day first wherever they are used.
        open_to_both = (day_first != month_first) & ~matches(self.spellings.texts, r"\d+\..*")
        if needs_day_first.any() or not open_to_both.any():
            return "dmy"
        raise DataError(
            f"Column {column!r}: {first(open_to_both)} could have the day or the month first, and "
            "no other date settles it. Use --date-order dmy or --date-order mdy."
        )


def are_dates(texts: list[str], options: ReadOptions) -> np.ndarray:
    """Mark the texts that could be dates, such as a header's `2020-01` or `2019`."""
    spellings = Spellings.of(pa.array(texts))
    in_digits = [from_digits(pa.array([text]), years=True) is not None for text in texts]
    return Dates(spellings, options).valid | in_digits


def utc_note(column: str) -> str:
    return f"Column {column!r}: converted the times to UTC."


def _respelt(texts: pa.Array, date_format: str | None) -> pa.Array:
    """Rewrite the texts that are in the user's format as ISO dates."""

    def respell(text: str) -> str:
        try:
            return datetime.datetime.strptime(text, date_format or "").isoformat()
        except ValueError:
            return text

    return pa.array(map(respell, texts.to_pylist()), pa.string()) if date_format else texts


def _with_years(texts: list[str]) -> list[str]:
    """Read Jan-14 as January 2014 if the month changes from row to row. Else it may be a day."""
    found = [match for text in texts if (match := _MONTH_AND_NUMBER.fullmatch(text))]
    moves = [a["month"] != b["month"] for a, b in pairwise(found)]
    years = {int(match["year"]) for match in found}
    if not moves or (max(years) <= 31 and (np.mean(moves) < 0.9 or len(years) >= 28)):
        return texts
    return [
        f"1-{text}".replace("'", "-") if _MONTH_AND_NUMBER.fullmatch(text) else text
        for text in texts
    ]


def joined(parts: list[pa.Array]) -> pa.Array:
    """Join a date and a time, or a year, a month, a day and an hour."""
    texts = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, " "))
    for pattern, replacement in (
        (r"^(\d{4}) (\d\d?)$", r"\1-\2-1"),
        (r"^(\d{4}) (\d\d?) (\d\d?)\b", r"\1-\2-\3"),
        (r"^(\S*\d[-/.]\S+) (\d\d?)$", r"\1 \2:00"),
        (r" 00:00:00(\.0+)? (\d)", r" \2"),  # a workbook's date has a time of its own
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def from_digits(texts: pa.Array, years: bool) -> tuple[np.ndarray, str] | None:
    """Read bare numbers as dates, if all are in one usual form, and name that form."""
    if years and matches(texts, r"(1[7-9]|2[01])\d\d").all():
        return np.array(texts.to_pylist(), "datetime64[us]"), "years"
    if matches(texts, r"(1[7-9]|2[01])\d\d(0[1-9]|1[0-2])").all():
        months = [f"{text[:4]}-{text[4:]}" for text in texts.to_pylist()]
        return np.array(months, "datetime64[us]"), "year and month"
    if matches(texts, r"(19|20)\d{6}").all():
        days = [_parse_day(f"{t[:4]}-{t[4:6]}-{t[6:]}", "ymd") for t in texts.to_pylist()]
        return (np.array(days, "datetime64[us]"), "year, month and day") if all(days) else None
    for pattern, origin, milliseconds, form in (
        (r"[34]\d{4}(\.\d+)?", "1899-12-30", 86_400_000, "a spreadsheet's day numbers"),
        (r"(9|1\d)\d{8}(\.\d+)?", "1970-01-01", 1000, "Unix seconds"),
        (r"(9|1\d)\d{11}", "1970-01-01", 1, "Unix milliseconds"),
    ):
        if matches(texts, pattern).all():
            elapsed = texts.cast("float64").to_numpy() * milliseconds
            # Day fractions are stored rounded, so they are good to the second at best.
            elapsed = elapsed.round(-3 if milliseconds > 1000 else 0)
            return np.datetime64(origin, "us") + elapsed.astype("timedelta64[ms]"), form
    return None


def _parse_day(text: str, order: str) -> datetime.date | None:
    if _ORDERED_DATE.fullmatch(text):
        fields = [{"d": "day", "m": "month", "y": "year"}[letter] for letter in order]
        parts = dict(zip(fields, re.split(r"[-/.]", text), strict=True))
    elif match := next(filter(None, (form.fullmatch(text) for form in _CLEAR_DATES)), None):
        parts = match.groupdict()
    else:
        return None
    year = int(parts["year"])
    if len(parts["year"]) <= 2:
        year += 2000 if year < 69 else 1900
    day = int(parts.get("day") or 1)
    try:
        if "week" in parts:
            return datetime.date.fromisocalendar(year, int(parts["week"]), day)
        if "quarter" in parts:
            return datetime.date(year, 3 * int(parts["quarter"]) - 2, day)
        return datetime.date(year, _MONTH_NUMBERS.get(parts["month"]) or int(parts["month"]), day)
    except ValueError:
        return None


def _parse_time(text: str) -> tuple[np.timedelta64, np.timedelta64]:
    """Return the time since midnight, and the zone's offset from UTC if one is given."""
    if not (match := _TIME.fullmatch(text or "0:00")):
        return _NOT_A_TIME, _NOT_A_TIME
    hour_text, minute, second, half, utc, sign, zone_hours, zone_minutes = match.groups()
    hour = int(hour_text)
    if hour > (12 if half else 24):
        return _NOT_A_TIME, _NOT_A_TIME
    if half:
        hour = hour % 12 + 12 * (half == "pm")
    seconds = 3600 * hour + 60 * int(minute) + float((second or "0").replace(",", "."))
    minutes = int(sign + "1") * (60 * int(zone_hours) + int(zone_minutes or 0)) if sign else 0
    offset = np.timedelta64(60_000_000 * minutes, "us") if utc or sign else _NOT_A_TIME
    return np.timedelta64(round(seconds * 1e6), "us"), offset
