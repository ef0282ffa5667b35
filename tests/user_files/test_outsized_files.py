"""Files that are small on disk, or nearly so, and would be enormous once split into cells."""

import openpyxl
import pandas as pd
import pytest

from data_prep import DataError
from data_prep.user_files import ReadOptions, read_table, sources


def book(path, stray=None, painted=None):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Sales & costs"
    for sheet in (workbook.active, workbook.create_sheet("Clean")):
        for row in (["a", "b"], [1, 2], [3, 4]):
            sheet.append(row)
    if stray:
        workbook.active[stray] = "x"
    if painted:
        workbook.active[painted].number_format = "0.00"
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("cell", "place"), [("XFD1048576", "1,048,576 and column XFD"), ("CZ900000", "column CZ")]
)
def test_a_stray_cell_far_away_is_named_and_spoils_no_other_sheet(cell, place, tmp_path):
    file = book(tmp_path / "book.xlsx", stray=cell)
    with pytest.raises(DataError, match=f"'Sales & costs' reaches row .*{place}"):
        read_table(file, options=ReadOptions(sheet="Sales & costs"))
    assert read_table(file, options=ReadOptions(sheet="Clean")).frame.b.tolist() == [2, 4]


def test_an_empty_cell_far_away_does_not_count(tmp_path):
    file = book(tmp_path / "book.xlsx", painted="XFD1048576")
    assert read_table(file, options=ReadOptions(sheet="Sales & costs")).frame.shape == (2, 2)


@pytest.mark.parametrize(
    ("columns", "message"), [(3_000, "2,000 columns"), (1_100_000, "Line 1 is past the limit")]
)
def test_a_wide_file_is_refused_at_its_first_row(columns, message, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_from_cells", lambda *_: pytest.fail("rows were kept"))
    (tmp_path / "wide.csv").write_text(("1," * columns + "\n") * 3)
    with pytest.raises(DataError, match=message):
        read_table(tmp_path / "wide.csv")


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet"])
def test_an_enormous_cell_is_refused(writer, tmp_path):
    getattr(pd.DataFrame({"a": [1, 2], "b": ["x" * 140_000, "y"]}), writer)(tmp_path / "file")
    with pytest.raises(DataError, match="131,072 characters"):
        read_table(tmp_path / "file")
