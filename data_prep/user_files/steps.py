"""The time step of a series, found in its times or stated by the user."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_prep import DataError

SECOND, HOUR, DAY = 10**6, 3600 * 10**6, 86_400 * 10**6  # in microseconds
_WEEKDAYS = np.arange(7) < 5
# Microseconds count from a Monday, and months from a January.
_EPOCHS = {"us": np.datetime64("1970-01-05", "us"), "M": np.datetime64("1970-01", "M")}
# Each unit's other spellings, and its length in microseconds or months.
_UNITS = {
    "second": ("s|sec", SECOND, "us"),
    "minute": ("min", 60 * SECOND, "us"),
    "hour": ("h|hourly", HOUR, "us"),
    "day": ("d|daily", DAY, "us"),
    "week": ("w|weekly", 7 * DAY, "us"),
    "month": ("mo|monthly", 1, "M"),
    "quarter": ("q|quarterly", 3, "M"),
    "year": ("y|yearly", 12, "M"),
}
_STEPS_IN_A_YEAR = {7: 52, 30: 12, 91: 4}  # by a step's length in days
_CYCLES_TO_SHOW_A_PATTERN, _SHORTEST_MONTHLY_GAP = 3, 20 * DAY


@dataclass(frozen=True, eq=False)
class Step:
    """Evenly spaced times, of which the same ones may be skipped each week."""

    length: int
    unit: str = "us"  # or "M", for months
    week: np.ndarray | None = None  # which steps exist, from Monday's first on

    def __str__(self) -> str:
        for name, (_, length, unit) in reversed(_UNITS.items()):
            if unit == self.unit and self.length % length == 0:
                return f"{self.length // length} {name}" + "s" * (self.length > length)
        return f"{self.length / SECOND:g} seconds"

    @property
    def season(self) -> int:
        """The steps in a day, a week or a year, whichever is the shortest cycle; else 1."""
        if self.unit == "M":
            return 1 if 12 % self.length else 12 // self.length
        if self.week is not None:
            open_days = [day for day in self.week.reshape(7, -1) if day.any()]
            repeats_daily = self.length < DAY and (open_days == open_days[0]).all()
            return int((open_days[0] if repeats_daily else self.week).sum())
        days = self.length / DAY
        if days < 1:
            return round(1 / days)
        return 7 if days == 1 else _STEPS_IN_A_YEAR.get(round(days), 1)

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

    def periods(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and the end of the calendar period, one step long, of each time."""
        starts = _EPOCHS[self.unit] + _ticks(times, self.unit) // self.length * self.length
        if self.week is not None:  # a weekend counts to its Friday
            starts = self.times(self.locate(starts)[0], starts)
        return starts.astype("M8[us]"), (starts + self.length).astype("M8[us]")

    @property
    def _week(self) -> np.ndarray:
        return np.ones(1, bool) if self.week is None else self.week


def parse_step(text: str) -> Step:
    spelling = text.strip().lower()
    if spelling in ("weekday", "weekdays"):
        return Step(DAY, week=_WEEKDAYS)
    for name, (short, length, unit) in _UNITS.items():
        if match := re.fullmatch(rf"([1-9]\d{{0,2}})? *(?:{name}|{short})s?", spelling):
            return Step(int(match[1] or 1) * length, unit)
    raise DataError(
        "--step takes weekday, or second, minute, hour, day, week, month, quarter or year with "
        f"any count, such as 15min or '2 weeks'; not {text!r}."
    )


def find_step(times: np.ndarray, all_times: np.ndarray) -> Step:
    """Return the usual step of one series' rising `times`, on the weekdays that the file has."""
    index = pd.DatetimeIndex(times)
    months, gaps = np.diff(_ticks(times, "M")), np.diff(_ticks(times))
    one_clock_time = not (gaps % DAY).any()
    fixed_day = one_clock_time and (index.is_month_end.all() or index.day.nunique() == 1)
    any_day = gaps.min() >= _SHORTEST_MONTHLY_GAP and (gaps % gaps.min()).any()
    if months.all() and (fixed_day or any_day):
        return Step(_usual_gap(months), "M")
    length, weekdays = _usual_gap(gaps), _open_days(all_times)
    if one_clock_time and length < 7 * DAY and not weekdays.all():
        return Step(DAY, week=weekdays)
    return Step(length)


def with_opening_hours(step: Step, times: np.ndarray) -> Step:
    """Limit a step shorter than a day to the times of day and the weekdays that occur."""
    if step.unit == "M" or not SECOND <= step.length < DAY or DAY % step.length:
        return step
    numbers, per_day = np.unique(step.locate(times)[0]), DAY // step.length
    week = np.outer(_open_days(times), _occurring(numbers, per_day)).ravel()
    week &= _occurring(numbers, 7 * per_day)
    week[numbers % len(week)] = True  # a row just before midnight may round into a closed day
    return step if week.all() else Step(step.length, week=week)


def _open_days(times: np.ndarray) -> np.ndarray:
    days = np.unique(_ticks(times) // DAY)
    occurring = _occurring(days, 7)
    # Monday to Friday is so usual that one weekend shows it.
    if occurring.all() and np.ptp(days) >= 7 and set(days % 7) == set(range(5)):
        return _WEEKDAYS
    return occurring


def _occurring(numbers: np.ndarray, cycle: int) -> np.ndarray:
    """Mark the places in a cycle that distinct steps fall on, or all if that may be chance."""
    occurs, cycles = np.isin(np.arange(cycle), numbers % cycle), np.ptp(numbers) / cycle
    if cycles < _CYCLES_TO_SHOW_A_PATTERN:
        return np.ones(cycle, bool)
    absent = max(0.0, 1 - len(numbers) / (occurs.sum() * cycles))
    empty_by_chance = cycle * absent**cycles
    return occurs | (empty_by_chance > 0.1)


def _usual_gap(gaps: np.ndarray) -> int:
    """Return the most common gap, or the common divisor if the rows are too sparse to have one."""
    usual = _most_common(gaps)
    is_typical = np.mean(np.abs(gaps - usual) <= usual / 4) >= 0.5
    return usual if is_typical else int(np.gcd.reduce(gaps))


def _ticks(times: np.ndarray, unit: str = "us") -> np.ndarray:
    return (times.astype(f"M8[{unit}]") - _EPOCHS[unit]).astype(np.int64)


def _most_common(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
