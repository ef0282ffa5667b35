import pandas as pd
import pytest

from data_prep.errors import DataError
from data_prep.user_files import to_series


@pytest.fixture
def series(read):
    def build(times, repeats=None):
        rows = "".join(f"{time},{10 + index},north\n" for index, time in enumerate(times))
        table = read("Time,load,site\n" + rows, {"time": "date"}, others=True)
        return to_series(table, "time", repeats)

    return build


def test_rows_are_sorted_and_those_without_a_time_counted(series):
    result = series(["2024-01-03", "2024-01-01", "", "2024-01-02"])
    assert result.frame.to_dict("list") == {"load": [11, 13, 10]}
    assert result.left_out == {"no time": 1}
    assert result.notes == ["Left out, since they hold no numbers: 'site'."]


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
    result = series(times)
    assert (result.gaps, result.off_grid) == (0, 0)
    assert result.next_times(2).tolist() == [pd.Timestamp(time) for time in following]


def test_gaps_and_irregular_steps_are_reported(series):
    clock = ["0:00", "1:00", "2:00", "5:00", "6:00", "6:20", "7:00"]
    result = series([f"2024-01-01 {time}" for time in clock])
    assert (result.gaps, result.off_grid) == (2, 1)
    assert "follows 2024-01-01 02:00" in result.notes[-2]
    assert "2024-01-01 06:20" in result.notes[-1]


def test_repeated_times_need_the_option(series):
    times = ["2024-01-01", "2024-01-02", "1 Jan 2024"]
    with pytest.raises(DataError, match=r"line 2 and line 4.*--repeats"):
        series(times)
    for repeats, merged in {"mean": 11, "sum": 22, "first": 10, "last": 12}.items():
        assert series(times, repeats).frame["load"].tolist() == [merged, 11]


@pytest.mark.parametrize("times", [[0, 1, 2], ["", ""], ["2024-01-01"]])
def test_an_unusable_time_column_lists_the_columns(series, times):
    with pytest.raises(DataError, match="columns found: 'Time', 'load', 'site'"):
        series(times)


@pytest.mark.parametrize("name", ["step", "date"])
def test_a_counter_or_an_absent_column_is_refused(read, name):
    with pytest.raises(DataError, match="columns found: 'step', 'load'"):
        to_series(read("step,load\n0,5\n1,6\n"), name)
