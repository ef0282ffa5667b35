"""The time step of a series, found in its times or stated by the user."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_prep.errors import DataError

SECOND, HOUR, DAY = 10**6, 3600 * 10**6, 86_400 * 10**6  # in microseconds
_WEEKDAYS = np.arange(7) < 5
# Microseconds count from a Monday, and months from a January.
_EPOCHS = {"us": np.datetime64("1970-01-05", "us"), "M": np.datetime64("1970-01", "M")}
_NAMED_STEPS = {
    r"s|sec|second": (SECOND, "us"),
    r"min|minute": (60 * SECOND, "us"),
    r"h|hour|hourly": (HOUR, "us"),
    r"d|day|daily": (DAY, "us"),
    r"w|week|weekly": (7 * DAY, "us"),
    r"mo|month|monthly": (1, "M"),
    r"q|quarter|quarterly": (3, "M"),
    r"y|year|yearly": (12, "M"),
}
_STEPS_IN_A_YEAR = {7: 52, 30: 12, 91: 4}  # by a step's length in days
_DAYS_TO_SHOW_A_WEEK, _SHORTEST_MONTHLY_GAP = 21, 20 * DAY


@dataclass(frozen=True, eq=False)
class Step:
    """Evenly spaced times, of which the same ones may be skipped each week."""

    length: int
    unit: str = "us"  # or "M", for months
    week: np.ndarray | None = None  # which steps exist, from Monday's first on

    def __str__(self) -> str:
        if self.unit == "M":
            return f"{self.length} month" + "s" * (self.length > 1)
        return pd.tseries.frequencies.to_offset(pd.Timedelta(self.length, "us")).freqstr

    @property
    def season(self) -> int:
        """The steps in a day, a week or a year, whichever is the shortest cycle; else 1."""
        if self.unit == "M":
            return 1 if 12 % self.length else 12 // self.length
        if self.week is not None:
            return int(self.week.sum())
        days = self.length / DAY
        return (
            round(1 / days)
            if days < 1
            else 7
            if days == 1
            else _STEPS_IN_A_YEAR.get(round(days), 1)
        )

    def locate(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of each time's nearest step, and its distance from that step."""
        ticks, week = _ticks(times, self.unit), self._week
        ticks -= _most_common(ticks % self.length)
        nearest = (ticks + self.length // 2) // self.length
        weeks, within = np.divmod(nearest, len(week))
        distance = np.abs(ticks - nearest * self.length) + self.length * ~week[within]
        return weeks * week.sum() + week.cumsum()[within] - 1, distance

    def times(self, numbers: np.ndarray, like: np.ndarray) -> np.ndarray:
        """Return the times of numbered steps, on the usual day and at the usual hour of `like`."""
        weeks, within = np.divmod(numbers, self._week.sum())
        ticks = (weeks * len(self._week) + np.flatnonzero(self._week)[within]) * self.length
        times = _EPOCHS[self.unit] + ticks + _most_common(_ticks(like, self.unit) % self.length)
        if self.unit == "us":
            return times
        given = pd.DatetimeIndex(like)
        day = 31 if given.is_month_end.all() else _most_common(given.day.to_numpy())
        days = np.minimum(times.astype("M8[D]") + day, (times + 1).astype("M8[D]")) - 1
        return days.astype("M8[us]") + _most_common(_ticks(like) % DAY)

    @property
    def _week(self) -> np.ndarray:
        return np.ones(1, bool) if self.week is None else self.week


def parse_step(text: str) -> Step:
    spelling = text.strip().lower()
    if spelling in ("weekday", "weekdays"):
        return Step(DAY, week=_WEEKDAYS)
    for name, (length, unit) in _NAMED_STEPS.items():
        if match := re.fullmatch(rf"([1-9]\d{{0,2}})? *(?:{name})s?", spelling):
            return Step(int(match[1] or 1) * length, unit)
    raise DataError(
        "--step takes weekday, or second, minute, hour, day, week, month, quarter or year with "
        f"any count, such as 15min or '2 weeks'; not {text!r}."
    )


def find_step(times: np.ndarray, all_times: np.ndarray) -> Step:
    """Return the usual step of one series' rising `times`, on the weekdays that the file has."""
    index, ticks = pd.DatetimeIndex(times), _ticks(times)
    months, gaps = np.diff(_ticks(times, "M")), np.diff(ticks)
    one_clock_time = not (gaps % DAY).any()
    fixed_day = one_clock_time and (index.is_month_end.all() or index.day.nunique() == 1)
    any_day = gaps.min() >= _SHORTEST_MONTHLY_GAP and (gaps % gaps.min()).any()
    if months.all() and (fixed_day or any_day):
        return Step(_most_common(months), "M")
    length, days = _most_common(gaps), gaps.sum() // DAY
    occur = np.isin(np.arange(7), _ticks(all_times) // DAY % 7)
    if one_clock_time and length < 7 * DAY and days >= _DAYS_TO_SHOW_A_WEEK and not occur.all():
        return Step(DAY, week=occur)
    if length == DAY and days >= 7 and not occur[~_WEEKDAYS].any():
        return Step(DAY, week=_WEEKDAYS)
    return Step(length)


def _ticks(times: np.ndarray, unit: str = "us") -> np.ndarray:
    return (times.astype(f"M8[{unit}]") - _EPOCHS[unit]).astype(np.int64)


def _most_common(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
