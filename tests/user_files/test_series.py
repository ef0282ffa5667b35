import numpy as np
import pandas as pd
import pytest

from data_prep import DataError
from data_prep.user_files import ReadOptions, to_series
from data_prep.user_files.series import Layout
from data_prep.user_files.steps import parse_step


@pytest.fixture
def series(read):
    def build(times, repeats=None):
        rows = "".join(f"{time},{10 + index},north\n" for index, time in enumerate(times))
        table = read("Time,load,site\n" + rows, {"time": "date"}, others=True)
        (found,), _, table = to_series(table, Layout(["time"], repeats=repeats))
        return found, table

    return build


def test_rows_are_sorted_and_those_without_a_time_counted(series):
    result, table = series(["2024-01-03", "2024-01-01", "", "2024-01-02"])
    assert result.values.tolist() == [[11], [13], [10]]
    assert table.left_out == {"no time": 1}
    assert table.notes == ["Left out, since they hold no numbers: 'site'."]


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["2024-01-01 23:30", "2024-01-01 23:45"], ["2024-01-02 00:00", "2024-01-02 00:15"]),
        (["2024-01-01", "2024-01-08", "2024-01-15"], ["2024-01-22", "2024-01-29"]),
        (["2024-01-01", "2024-02-01", "2024-03-01"], ["2024-04-01", "2024-05-01"]),
        (["2023-11-30", "2023-12-31", "2024-01-31"], ["2024-02-29", "2024-03-31"]),
        (["2023Q3", "2023Q4", "2024Q1"], ["2024-04-01", "2024-07-01"]),
        (["2019", "2020", "2021"], ["2022-01-01", "2023-01-01"]),
        (pd.bdate_range("2024-01-01", "2024-01-11"), ["2024-01-12", "2024-01-15"]),
    ],
)
def test_calendar_steps_are_regular_and_continue(series, times, following):
    result, table = series(times)
    assert result.observed.all() and len(result) == len(times)
    assert not any(note.startswith(("Gaps", "Irregular")) for note in table.notes)
    assert result.next_times(2).tolist() == [pd.Timestamp(time) for time in following]


def test_gaps_and_irregular_steps_are_reported(series):
    clock = ["0:00", "1:00", "2:00", "5:00", "6:00", "6:20", "7:00"]
    result, table = series([f"2024-01-01 {time}" for time in clock])
    assert (result.gaps, result.unused) == (2, 1)
    assert "follows 2024-01-01 02:00" in table.notes[-2]
    assert "2024-01-01 06:20" in table.notes[-1]


def test_repeated_times_need_the_option(series):
    times = ["2024-01-01", "2024-01-02", "1 Jan 2024"]
    with pytest.raises(DataError, match=r"line 2 and line 4.*--repeats"):
        series(times)
    for repeats, merged in {"mean": 11, "sum": 22, "first": 10, "last": 12}.items():
        assert series(times, repeats)[0].values[:, 0].tolist() == [merged, 11]


@pytest.mark.parametrize("times", [[0, 1, 2], ["", ""], ["2024-01-01"]])
def test_an_unusable_time_column_lists_the_columns(series, times):
    with pytest.raises(DataError, match="columns found: 'Time', 'load', 'site'"):
        series(times)


@pytest.mark.parametrize("name", ["step", "date"])
def test_a_counter_or_an_absent_column_is_refused(read, name):
    with pytest.raises(DataError, match="columns found: 'step', 'load'"):
        read("step,load\n0,5\n1,6\n", {name: "date"})


@pytest.fixture
def following(read):
    def next_time(times, values=None, **options):
        rows = zip(times, values or range(1, len(times) + 1), strict=True)
        text = "when;load\n" + "".join(f"{time};{value}\n" for time, value in rows)
        table = read(text, {"when": "date"}, others=True, **options)
        (series,), _, _ = to_series(table, Layout(["when"]))
        assert (series.gaps, series.unused) == (0, 0)
        return series.next_times(1).astype(str)[0]

    return next_time


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["1749-11", "1749-12"], "1750-01-01"),
        (["201411", "201412"], "2015-01-01"),
        (["Nov-14", "Dec-14", "Jan-15"], "2015-02-01"),
        (["2020-W52", "2020-W53", "2021-W01"], "2021-01-11"),
        (["15/11/68", "15/12/68", "15/01/69"], "1969-02-15"),
        (["15/11/55", "15/12/55"], "1956-01-15"),
        (["15/12/99", "15/01/00"], "2000-02-15"),
        (["2024-02-01 22:00+05:30", "2024-02-01 23:00+05:30"], "2024-02-02 00:00:00+05:30"),
        (pd.date_range("2024-03-29", periods=4, tz="Europe/Berlin"), "2024-04-02"),
        (
            pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Berlin"),
            "2024-10-27 04:00:00+01:00",
        ),
        (pd.bdate_range("2024-01-01", "2024-01-27", freq="C", weekmask="1111110"), "2024-01-29"),
        (pd.bdate_range("2024-01-01", "2024-01-26", freq="C", weekmask="1010100"), "2024-01-29"),
    ],
)
def test_the_series_goes_on_as_its_author_would_expect(following, times, expected):
    assert following(times) == expected


def test_dates_ahead_of_the_last_value_are_not_data(following):
    assert following(pd.date_range("2024-01-01", periods=5), [1, 2, 3, "", ""]) == "2024-01-04"


def test_another_spelling_needs_its_format_and_days_are_not_taken_for_years(following):
    for times in (["2024.031", "2024.032"], ["Jan-14", "Jan-15", "Jan-16"]):
        with pytest.raises(DataError, match="--date-format"):
            following(times)
    assert following(["2024.031", "2024.032"], date_format="%Y.%j") == "2024-02-02"
    with pytest.raises(DataError, match="with a year"):
        ReadOptions(date_format="DD.MM.YYYY")


@pytest.mark.parametrize(
    ("step", "steps"),
    [("15min", 96), ("h", 24), ("d", 7), ("weekday", 5), ("w", 52), ("mo", 12), ("q", 4), ("y", 1)],
)
def test_the_season_follows_the_step(step, steps):
    assert parse_step(step).season == steps


def opening_times(freq, days, saturdays_until=None, **zone):
    times = pd.date_range("2024-03-04", periods=days * 48, freq="30min", **zone)
    times = pd.date_range(times[0], times[-1], freq=freq)
    closes = np.select([times.day_of_week < 5, times.day_of_week == 5], [18, saturdays_until or 0])
    return times[(times.hour >= 8) & (times.hour < closes)]


@pytest.mark.parametrize(
    ("times", "season", "expected"),
    [
        (opening_times("h", 4), 10, "2024-03-08 08:00"),
        (opening_times("30min", 12), 20, "2024-03-18 08:00"),
        (opening_times("h", 33, saturdays_until=13), 55, "2024-04-06 08:00"),
        (opening_times("h", 40, tz="Europe/Paris"), 10, "2024-04-15 08:00"),
    ],
)
def test_the_calendar_is_the_times_of_day_that_occur(series, times, season, expected):
    result, _ = series(times)
    assert result.observed.all() and len(result) == len(times)
    assert (result.step.season, result.next_times(1)[0]) == (season, pd.Timestamp(expected))


def test_hours_that_are_missing_by_chance_stay_in_the_calendar(series):
    times = pd.date_range("2024-01-01", periods=24 * 23, freq="h")
    result, _ = series(times[np.random.default_rng(0).random(len(times)) > 0.24])
    assert result.step.week is None and result.gaps > 100


@pytest.mark.parametrize(("step", "freq"), [("month", "M"), ("week", "W"), ("quarter", "Q")])
def test_rows_are_summed_over_the_whole_periods_of_a_stated_step(read, step, freq):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2021-02-18") + pd.to_timedelta(rng.integers(630 * 24, size=4000), "h")
    paid = pd.Series(rng.integers(1, 90, 4000), times.rename("at"), name="paid")
    table = read(paid.to_csv(sep=";"), {"at": "date"}, others=True)
    expected = paid.groupby(times.to_period(freq).start_time).sum()
    for last, end in ((None, -1), ("keep", None)):
        (found,), _, _ = to_series(table, Layout(["at"], repeats="sum", step=step, last=last))
        assert pd.Series(found.values[:, 0], found.times).to_dict() == expected[1:end].to_dict()
