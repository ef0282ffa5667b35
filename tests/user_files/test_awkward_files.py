"""Files that would be misread silently, or refused for no good reason."""

import pandas as pd
import pytest

from data_prep import DataError
from data_prep.user_files import ReadOptions, read_table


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
