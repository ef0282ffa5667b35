"""The step of a series: found in its times, or stated by the user."""

import re
from typing import TypeAlias

import numpy as np
import pandas as pd

from data_prep.errors import DataError

Step: TypeAlias = pd.offsets.BaseOffset
_DAYS_TO_SHOW_A_WEEK, _SHORTEST_MONTHLY_GAP = 21, pd.Timedelta(days=20)
_STATED = {
    r"s|sec|second": pd.offsets.Second,
    r"min|minute": pd.offsets.Minute,
    r"h|hour|hourly": pd.offsets.Hour,
    r"d|day|daily": pd.offsets.Day,
    r"w|week|weekly": lambda count: pd.offsets.Day(7 * count),
    r"mo|month|monthly": lambda count: pd.DateOffset(months=count),
    r"q|quarter|quarterly": lambda count: pd.DateOffset(months=3 * count),
    r"y|year|yearly": lambda count: pd.DateOffset(months=12 * count),
}


def parse_step(text: str) -> Step:
    spelling = text.strip().lower()
    if spelling in ("weekday", "weekdays"):
        return pd.offsets.BDay()
    for unit, make in _STATED.items():
        if match := re.fullmatch(rf"([1-9]\d{{0,2}})? *(?:{unit})s?", spelling):
            return make(int(match[1] or 1))
    raise DataError(
        "--step takes weekday, or second, minute, hour, day, week, month, quarter or year with "
        f"any count, such as 15min or '2 weeks'; not {text!r}."
    )


def find_step(times: pd.DatetimeIndex, weekdays: set[int]) -> Step:
    """The usual one. `weekdays` are those that occur in the file, from 0 for Monday."""
    one_clock_time = (times - times.normalize()).nunique() == 1
    months, gaps = np.diff(_months(times)), times[1:] - times[:-1]
    fixed_day = one_clock_time and (times.is_month_end.all() or times.day.nunique() == 1)
    any_day = gaps.min() >= _SHORTEST_MONTHLY_GAP and (gaps % gaps.min()).max() > pd.Timedelta(0)
    if months.all() and (fixed_day or any_day):
        return pd.DateOffset(months=_most_common(months))
    step = pd.Timedelta(microseconds=_most_common(np.diff(_microseconds(times))))
    if one_clock_time and step.days < 7 and (week := _working_week(times, step, weekdays)):
        return pd.offsets.BDay() if week == "1111100" else pd.offsets.CDay(weekmask=week)
    if step % pd.Timedelta(days=1) == pd.Timedelta(0):
        return pd.offsets.Day(step.days)
    return pd.tseries.frequencies.to_offset(step)


def on_usual_day(step: Step, times: pd.DatetimeIndex) -> Step:
    """A step of months that keeps to this series' day of the month."""
    if "months" not in step.kwds:
        return step
    if times.is_month_end.all():
        return pd.offsets.MonthEnd(step.kwds["months"])
    day = _most_common(times.day.to_numpy())
    return step if day == times[-1].day <= 28 else pd.DateOffset(**step.kwds, day=day)


def count_steps(times: pd.DatetimeIndex, step: Step) -> np.ndarray:
    """Each time as a number of steps, which is whole where the time is on the grid."""
    if isinstance(step, pd.offsets.BusinessDay):
        week = step.weekmask if isinstance(step, pd.offsets.CDay) else "1111100"
        days = times.to_numpy().astype("datetime64[D]")
        return np.busday_count(days[0], days, week) - 0.5 * ~np.is_busday(days, week)
    if "months" in step.kwds:
        ticks, size = _months(times), step.kwds["months"]
    else:
        ticks, size = _microseconds(times), step.nanos // 1000
    ticks = ticks - ticks[0]
    whole, rest = np.divmod(ticks - _most_common(ticks % size), size)
    return whole + rest / size


def spell_step(step: Step) -> str:
    return f"{step.kwds['months']} months" if "months" in step.kwds else step.freqstr


def _working_week(times: pd.DatetimeIndex, step: pd.Timedelta, occur: set[int]) -> str | None:
    """The weekdays that occur, as NumPy's mask, unless all do."""
    span = (times[-1] - times[0]).days
    if span >= _DAYS_TO_SHOW_A_WEEK:
        return "".join(str(int(day in occur)) for day in range(7)) if len(occur) < 7 else None
    return "1111100" if step.days == 1 and span >= 7 and max(occur) < 5 else None


def _months(times: pd.DatetimeIndex) -> np.ndarray:
    return times.to_numpy().astype("datetime64[M]").astype(np.int64)


def _microseconds(times: pd.DatetimeIndex) -> np.ndarray:
    return times.as_unit("us").to_numpy().astype(np.int64)


def _most_common(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
