"""Files that would be misread silently, or refused for no good reason."""

import pandas as pd
import pytest

from data_prep.errors import DataError
from data_prep.user_files import ReadOptions, read_table, to_series


@pytest.fixture
def following(read):
    def next_time(times, values=None, **options):
        rows = zip(times, values or range(1, len(times) + 1), strict=True)
        text = "when;load\n" + "".join(f"{time};{value}\n" for time, value in rows)
        series = to_series(read(text, {"when": "date"}, others=True, **options), "when")
        assert (series.gaps, series.off_grid) == (0, 0)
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
    ("cells", "expected"),
    [
        ("13/03/2024,07:30", "2024-03-13 07:30"),
        ("2024-03-13,7", "2024-03-13 07:00"),
        ("2024-03-13 00:00:00,07:30:00", "2024-03-13 07:30"),
        ("2024,3", "2024-03-01"),
        ("2024,March", "2024-03-01"),
        ("2024,3,13,7", "2024-03-13 07:00"),
    ],
)
def test_a_time_in_several_columns_is_joined(tmp_path, cells, expected):
    parts = list("abcd"[: cells.count(",") + 1])
    (tmp_path / "f").write_text(f"{','.join(parts)},load\n{cells},5\n")
    frame = read_table(tmp_path / "f", {"a": "date"}, others=True, time_parts=parts).frame
    assert frame.to_dict("list") == {"a": [pd.Timestamp(expected)], "load": [5]}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "excel"])
def test_a_sentinel_matches_by_value(tmp_path, suffix):
    path = tmp_path / "f.xlsx"
    getattr(pd.DataFrame({"x": [1.0, -999.0, 2.5]}), f"to_{suffix}")(path, index=False)
    frame = read_table(path, options=ReadOptions(missing=("-999", "1,000"))).frame
    assert frame.x.isna().tolist() == [False, True, False]


def test_two_stray_quotes_swallow_no_rows(read):
    text = 'size,note\n1,"as new\n2,plain\n3,screen 27"\n4,plain\n'
    with pytest.raises(DataError, match=r"opens on line 2 and closes on line 4.*--quotes"):
        read(text)
    assert read(text, quotes="ignore").frame["size"].tolist() == [1, 2, 3, 4]
    assert read(text, quotes="multiline").frame["size"].tolist() == [1, 4]
    assert len(read('size,note\n1,"two\nlines"\n2,plain\n').frame) == 2


def test_columns_without_a_header_are_numbered(read):
    assert read("1,2\n3,4\n", header_line=0).frame.to_dict("list") == {"1": [1, 3], "2": [2, 4]}


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ("Price,Close,Volume\nTicker,A,A", ["Close", "Volume"]),
        ("Price,Close,Close,Low\nTicker,A,B,A", ["Close A", "Close B", "Low A"]),
    ],
)
def test_a_header_of_several_rows(read, levels, expected):
    text = f"{levels}\nDate{',' * len(expected)}\n2024-01-02{',5' * len(expected)}\n"
    assert list(read(text, {"date": "date"}, others=True).frame) == ["date", *expected]


def test_every_bad_column_is_named_at_once(read):
    with pytest.raises(DataError, match=r"(?s)'a': 'x' on line 2.*'b': 'y' on line 3"):
        read("a,b\nx,1\n1,y\n2,2\n3,3\n")


def test_a_repeated_name_is_marked_and_dropped_together(read):
    assert read("a,b,a\n1,2,3\n").frame.to_dict("list") == {"a": [1], "b": [2], "a (2)": [3]}
    assert list(read("a,b,a\n1,2,3\n", drop=["a"]).frame) == ["b"]
