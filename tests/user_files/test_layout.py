import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from data_prep import DataError
from data_prep.user_files import ReadOptions, options, read_cells, read_table

CLEAN = """day,city,price,member
2024-01-05,Zürich,1234.5,true
2024-01-17,New York,-20.25,false
2024-02-03,"Paris, TX",,true
"""
KINDS = {"day": "date", "city": "text", "price": "number", "member": "boolean"}
EXPECTED = pd.DataFrame(
    {
        "day": np.array(["2024-01-05", "2024-01-17", "2024-02-03"], "datetime64[us]"),
        "city": pd.Series(["Zürich", "New York", "Paris, TX"], dtype=object),
        "price": [1234.5, -20.25, np.nan],
        "member": pd.array([True, False, True]),
    }
)
SAVED_FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t").replace("\t TX", ", TX"),
    "plain quotes": CLEAN.replace("Zürich", '"Zürich"').replace(",", ";").replace("; TX", ", TX"),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "declared separator": "sep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n  \n,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , ").replace(" ,  TX", ", TX"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "totals": CLEAN + "Total,,1214.25,\n",
    "footnote": CLEAN + "\nSource: our shop,,,\n",
    "repeated header": CLEAN.replace("2024-02-03", "day,city,price,member\n2024-02-03"),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "german": "day;city;price;member\n05.01.2024;Zürich;1.234,5;TRUE\n"
    "17.01.2024;New York;-20,25;FALSE\n03.02.2024;Paris, TX;n/a;TRUE",
}


def assert_expected(table):
    assert table.kinds == KINDS
    pd.testing.assert_frame_equal(table.frame.reset_index(drop=True), EXPECTED)


@pytest.mark.parametrize("columns", [None, KINDS], ids=["inferred", "asked"])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_clean_result(read, form, columns):
    assert_expected(read(SAVED_FORMS[form], columns))


@pytest.mark.parametrize("columns", [None, KINDS], ids=["inferred", "asked"])
def test_parquet_gives_the_clean_result(tmp_path, columns):
    EXPECTED.set_axis([7, 3, 9]).to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", columns)
    assert_expected(table)
    assert table.where(table.frame.index[0]) == "row 1"


def test_a_parquet_column_stops_only_those_who_use_it(tmp_path):
    path = tmp_path / "data.parquet"
    pd.DataFrame({"tags": [[1], [2]], "big": [1.0, np.inf], "n": [1, 2]}).to_parquet(path)
    assert read_table(path, {"n": "text"}).frame["n"].tolist() == ["1", "2"]
    with pytest.raises(DataError, match="'tags' holds list"):
        read_table(path, {"tags": None})
    with pytest.raises(DataError, match="row 2 is infinite"):
        read_table(path, {"big": None})


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_a_worksheet_gives_the_clean_result_and_its_row_numbers(tmp_path):
    rows = [
        [],
        [None, "Sales"],
        [None, *KINDS],
        [None, datetime.date(2024, 1, 5), "Zürich", 1234.5, True],
        [None, datetime.datetime(2024, 1, 17), "New York", "-20.25", False],
        [None, "3 Feb 2024", "Paris, TX", None, True],
    ]
    table = read_table(save_workbook(tmp_path / "data.xlsx", sales=rows))
    assert_expected(table)
    assert table.frame.index.tolist() == [4, 5, 6]


def test_several_sheets_need_a_choice(tmp_path):
    path = save_workbook(tmp_path / "data.xlsx", May=[["x"], [1]], June=[["x"], [1.234], [2.5]])
    with pytest.raises(DataError, match=r"'May', 'June'.*--sheet"):
        read_table(path)
    assert read_table(path, options=ReadOptions(sheet="june")).frame["x"].tolist() == [1.234, 2.5]


def test_the_only_sheet_with_the_columns_is_read(tmp_path):
    path = save_workbook(tmp_path / "data.xlsx", About=[["Our sales"]], Sales=[["X"], [3]])
    assert read_table(path, {"x": None}).frame["x"].tolist() == [3]


def test_a_stored_fraction_is_never_ambiguous(tmp_path):
    path = save_workbook(tmp_path / "data.xlsx", a=[["x"], [1.234], [5]])
    for decimal in (None, ","):
        table = read_table(path, options=ReadOptions(decimal=decimal))
        assert table.frame["x"].tolist() == [1.234, 5]


def test_the_index_holds_source_lines(read):
    table = read('Title\n\na,b\n"two\nlines",1\n\nx,2\n')
    assert table.frame.index.tolist() == [4, 7]
    assert table.where(7) == "line 7"


def test_rows_left_out_are_counted(read):
    table = read(SAVED_FORMS["totals"])
    table = table.leave_out(table.frame["price"].isna(), "no price")
    assert table.left_out == {"totals": 1, "no price": 1}
    assert table.frame.index.tolist() == [2, 3]


def test_totals_without_a_label_are_found_by_their_sum(read):
    rows = "name,x\na,1\nb,2\nc,4\n"
    assert read(rows + ",7\n").left_out == {"totals": 1}
    assert read(rows + ",8\n").left_out == {}
    labelled = read(rows + "d,7\n")
    assert len(labelled.frame) == 4
    assert "is the sum of the rows above" in labelled.notes[0]


def test_a_category_called_total_is_kept_with_a_note(read):
    table = read("brand,x\nTotal,1\nShell,5\nTotal,3\n")
    assert table.frame["x"].tolist() == [1, 5, 3]
    assert "labelled like totals" in table.notes[0]


@pytest.mark.parametrize(
    ("rows", "not_data"),
    [
        ("Aral;7;1;2021-05-01\nBP;9;2;2021-05-02\nJet;4;3;2021-05-03\nOMV;11;6;\n", {}),
        ("Aral;7;1;\nBP;9;2;2021-05-02\nJet;4;3;2021-05-03\n;20;6;2021-05-04\n", {}),
        ("Aral;7;1;2021-05-01\nBP;9;2;2021-05-02\nTotal;16;5;2021-05-03\n", {}),
        ("Aral;7;1;x\nBP;9;2;x\nTotal;30;1;x\n", {}),
        ("Aral;7,5;1;x\nBP;9;2;x\nTotal;16,5;1;x\n", {4: "totals"}),
        ("a;1;1;x\nb;2;1;x\nSum;3;1;x\nc;4;1;x\nd;4;1;x\nSum;8;1;x\n", {4: "totals", 7: "totals"}),
        ("a;2;1;x\n" * 12 + "All;24;1;x\n", {14: "totals"}),
        (";kg;-;\na;1;2;x\nb;3;4;y\n", {2: "units"}),
        ("Unit;[l/h];m²;-\n;avg;min;\na;1;2;x\nb;3;4;y\n", {2: "units", 3: "units"}),
        ("a;-;n/a;x\nb;1;2;x\nc;3;4;y\n", {}),
        ("a;1;2;x\n;;;\n\nb;3;4;y\n;;;\n", {3: "empty"}),
    ],
)
def test_rows_that_are_no_data_are_marked_in_their_place(read, tmp_path, rows, not_data):
    table = read("brand;load;pumps;other\n" + rows)
    assert table.not_data == not_data
    lines = [n for n, row in enumerate(rows.removesuffix(";;;\n").splitlines(), 2) if row]
    assert table.all_lines.tolist() == lines
    assert table.frame.index.tolist() == [line for line in lines if line not in not_data]
    assert read_cells(tmp_path / "data.csv", ["brand"], ReadOptions()).index.tolist() == lines


def test_a_total_for_each_date_is_data_only_if_its_label_is_asked_for(read):
    rows = (f"2024-01-0{n},a,{n}\n2024-01-0{n},b,5\n2024-01-0{n},Total,{n + 5}\n" for n in (1, 2))
    text = "day,shop,x\n" + "".join(rows)
    assert read(text, {"x": None}).frame["x"].tolist() == [1, 5, 2, 5]
    assert read(text, {"shop": "text"}).frame["shop"].tolist() == ["a", "b", "Total"] * 2


def test_rows_may_omit_their_empty_last_fields(read):
    short = read("day|a|b|note\n2024-01-01|1\n2024-01-02|2|5|x\n2024-01-03\n2024-01-04|3|6\n")
    full = read("day|a|b|note\n2024-01-01|1||\n2024-01-02|2|5|x\n2024-01-03|||\n2024-01-04|3|6|\n")
    pd.testing.assert_frame_equal(short.frame, full.frame)


def test_export_details_as_wide_as_the_table_are_skipped(read):
    assert read("Report,Sales\nOwner,Finance\n\nname,x\na,1\nb,2\n").header == ["name", "x"]


def test_names_match_in_any_case_and_keep_the_spelling_asked_for(read):
    table = read("User ID ,Spend\n1,2\n", {"user_id": None}, others=True)
    assert list(table.frame) == ["user_id", "Spend"]


def test_unused_columns_cannot_stop_a_read(read):
    text = "x,day,bad,twin,twin\n1,01/02/2024,inf,a,b\n2,02/02/2024,1,c,d\n"
    assert read(text, {"x": None}).frame["x"].tolist() == [1, 2]
    assert list(read(text, drop=["day", "BAD", "twin"]).frame) == ["x"]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("", None, "is empty"),
        (",,\n\n", None, "is empty"),
        ("a,b\n", None, "no rows below the header"),
        ("a,1\nb,2\n", None, "line 1 .* looks like data.*--header-line"),
        ("a,b\n1,2\n3,4,5\n6,7\n", None, "2 fields, but line 3 .* has 3"),
        ("a,b,c\nx,2,\ny,z,4,\nw,5,6\n", None, "3 fields, but line 3 .* has 4"),
        ("a,b,c\n1,x,3\n4,5\n6,y,8\n", None, "3 fields, but line 3 .* has 2"),
        ("a,b,c\n1,2,3\n6,7,8\n4,5", None, "3 fields, but line 4 .* has 2"),
        ("a,b,c\n1,2\n4,5\n", {"a": None}, "3 fields, but line 2 .* has 2"),
        ("a,b,c\nx,2,3\nNorth\ny,7,8\n", None, "3 fields, but line 3 .* has 1"),
        ("a,b\n1,2,5\n3,4,5\n", {"a": None}, "2 fields, but line 2 .* has 3"),
        ('a,b\n1,"x\n2,y\n3,z\n', None, "line 2 has a stray or unclosed quote"),
        ("a,b\n1,2\n", {"a": None, "A": None}, "same column"),
        ("revenue,b\n1,2\n", {"revenu": None}, "Nearest: 'revenue'"),
        ("a,b\n1,x\n2,é\n".encode("cp1252"), None, "not UTF-8 text: line 3 .*--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), None, "not UTF-8 text.*--encoding"),
        (gzip.compress(CLEAN.encode())[:-9], None, "cut short"),
        (b"PK\x03\x04 cut", None, "cannot be opened as a workbook"),
        (b"PAR1 cut", None, "cannot be read"),
    ],
)
def test_unusable_files_get_their_cause(read, content, columns, message):
    with pytest.raises(DataError, match=f"^data.csv: .*{message}"):
        read(content, columns)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"gone\.csv: No such file"):
        read_table(tmp_path / "gone.csv")


def test_options_settle_encoding_separator_and_header(read):
    assert_expected(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert_expected(read(CLEAN.encode("cp1252"), encoding="cp1252"))
    assert read("a b\n1 2\n", separator=" ").header == ["a", "b"]
    assert read("land,2023\nPeru,5\n", header_line=1).frame["2023"].tolist() == [5]


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_BYTES", "MB"),
        ("MAX_ROWS", "2 rows"),
        ("MAX_COLUMNS", "2 columns"),
        ("MAX_CELLS", "2 cells"),
        ("MAX_CATEGORIES", "2 categories.*--drop"),
    ],
)
def test_input_past_a_limit_is_refused(read, monkeypatch, limit, message):
    monkeypatch.setattr(options, limit, 2)
    with pytest.raises(DataError, match=f"limit .*{message}"):
        read(CLEAN)


def test_the_size_limit_applies_after_unzipping(read, monkeypatch):
    monkeypatch.setattr(options, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="past the limit"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 1000))


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Nov-23;Dec-23;Jan-24", ["2023-11-01", "2023-12-01", "2024-01-01"]),
        ("2019;2020;2021", ["2019-01-01", "2020-01-01", "2021-01-01"]),
    ],
)
def test_columns_named_by_dates_are_stacked(tmp_path, header, expected):
    (tmp_path / "f").write_text(f"Shop;{header};Sum\nb;1,5;;3;4,5\na;4;5;6;15\n")
    table = read_table(tmp_path / "f", {"shop": "text"}, dates_across=("when", "sold"))
    assert table.frame.index.tolist() == [2, 2, 2, 3, 3, 3]
    assert table.frame["shop"].tolist() == list("bbbaaa")
    assert table.frame["when"].astype(str).tolist() == expected * 2
    np.testing.assert_array_equal(table.frame["sold"], [1.5, np.nan, 3, 4, 5, 6])
    assert "no dates: 'Sum'" in table.notes[0]
