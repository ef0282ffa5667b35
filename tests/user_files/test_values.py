import json

import numpy as np
import pandas as pd
import pytest

from data_prep import DataError
from data_prep.user_files import names, read_table


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1.234.567", "1.000"], [1234567, 1000]),
        (["1\u202f234,5", "1\u00a0000"], [1234.5, 1000]),
        (["1’234.5", "12,34,567"], [1234.5, 1234567]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["1,5E-03", ",5"], [0.0015, 0.5]),
        (["−5", "(6)", "7-", "+8", "9.", "１２"], [-5, -6, -7, 8, 9, 12]),
        (["$1,200.50", "-$3", "($4)", "0"], [1200.5, -3, -4, 0]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12.5%", "50 %", "0"], [0.125, 0.5, 0]),
        (["12 kg", "3.5 kg"], [12, 3.5]),
        (["1", "NA", "-", "#DIV/0!", "null", "?", ""], [1] + [np.nan] * 6),
    ],
)
def test_number_spellings(read_column, cells, expected):
    table = read_column(cells)
    assert table.kinds == {"x": "number"}
    np.testing.assert_array_equal(table.frame["x"], expected)


def test_floats_survive_to_the_last_digit(read_column):
    generator = np.random.default_rng(0)
    values = generator.normal(size=200) * 10.0 ** generator.integers(-30, 30, 200)
    np.testing.assert_array_equal(read_column(values.tolist()).frame["x"], values)


def test_an_open_decimal_mark_is_settled_by_the_file_or_the_option(read, read_column):
    assert read("x,y\n1.234,a\n").frame["x"].item() == 1.234
    assert read("x;y\n1.234;2,5\n", {"x": None}).frame["x"].item() == 1234
    assert read("x;y\n1.234;2.5\n", {"x": None}).frame["x"].item() == 1.234
    assert read_column(["1.234"], decimal=",").frame["x"].item() == 1234
    assert read_column(["1,234"], decimal=",").frame["x"].item() == 1.234
    with pytest.raises(DataError, match="--decimal"):
        read('x,y\n"1,234",a\n')


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        (["5", "1.234"], None, "'1.234' on line 3, .*--decimal"),
        (["1.5", "2,5"], None, "mixes decimal marks: '1.5' on line 2, but '2,5' on line 3"),
        (["1", "2", "ask", "4"], None, "'ask' on line 4 is not a number.*--missing.*--text"),
        (["1", "2", "5 k", "4"], None, "'5 k' on line 4 is not a number"),
        (["$1", "$2", "€3"], None, "'€3' on line 4 is not a number"),
        (["1%", "2%", "3"], None, "'3' on line 4 is not a number"),
        (["1", "-inf"], None, "the value on line 3 is infinite"),
        (["1.5", "1e999"], None, "the value on line 3 is infinite"),
        (["a", "b"], "number", "'a' on line 2 is not a number, and nor is any other"),
        (["yes", "perhaps"], "boolean", "'perhaps' on line 3 is not a boolean"),
        (["01/02/2024", "01/03/2024"], None, "'01/02/2024' on line 2 .*--date-order"),
        (["13/02/2024", "02/13/2024"], None, "mixes date orders"),
        (["2024-02-28", "2024-02-29", "2024-02-30"], None, "'2024-02-30' on line 4 is not a date"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], None, "has a time zone"),
        (["0", "1", "2"], "date", "holds no dates.*columns found: 'x', 'y'"),
    ],
)
def test_doubtful_values_get_the_line_and_the_fix(read_column, cells, kind, message):
    with pytest.raises(DataError, match=message):
        read_column(cells, kind)


def test_an_option_that_contradicts_the_file_is_refused(read_column):
    with pytest.raises(DataError, match=r"'1\.5' on line 2 is not a number with --decimal"):
        read_column(["1.5"], decimal=",")
    with pytest.raises(DataError, match="not a date with --date-order mdy"):
        read_column(["31/01/2024"], date_order="mdy")


def test_options_settle_stray_texts(read_column):
    cells = ["1", "2", "ask"]
    np.testing.assert_array_equal(read_column(cells, missing=("ask",)).frame["x"], [1, 2, np.nan])
    assert read_column(["1.5", "-999"], missing=("-999",)).frame["x"].count() == 1
    assert read_column(cells, text=("X",)).frame["x"].tolist() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001"],
        ["12345678901234567", "12345678901234568"],
        ["1", "2", "A5", "B6"],
        ["1.2.10", "1.3.11"],
        ["NA", "EU", "APAC"],
        ["None", "Basic", "-"],
    ],
)
def test_codes_stay_text(read_column, cells):
    assert read_column(cells).frame["x"].tolist() == cells


def test_missing_text(read_column):
    values = read_column(["red", "NA", "", "#N/A"]).frame["x"]
    assert values.isna().tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *[
            (cell, "2024-01-31")
            for cell in (
                *("2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24"),
                *("31 January 2024", "Jan 31st, 2024", "Wed, 31 Jan 2024", "2024年1月31日"),
            )
        ],
        ("01.02.2024", "2024-02-01"),
        ("2024-03", "2024-03-01"),
        ("Sept 2024", "2024-09-01"),
        ("2024Q2", "2024-04-01"),
        ("2024-01-31T14:05:06.5", "2024-01-31 14:05:06.5"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("31 Oct 2024, 2:05 pm", "2024-10-31 14:05"),
        ("2024-01-31 00:30:00+01:00", "2024-01-30 23:30"),
        ("2024-01-31T00:30-0530", "2024-01-31 06:00"),
    ],
)
def test_date_spellings(read_column, cell, expected):
    assert read_column([cell]).frame["x"].item() == pd.Timestamp(expected)


@pytest.mark.parametrize(
    ("order", "expected"), [("dmy", "2003-02-01"), ("mdy", "2003-01-02"), ("ymd", "2001-02-03")]
)
def test_date_order_settles_a_date(read_column, order, expected):
    assert read_column(["01/02/03"], date_order=order).frame["x"].item() == pd.Timestamp(expected)


@pytest.mark.parametrize("cell", ["2024", "20240101", "45292", "1704067200", "1704067200000"])
def test_bare_numbers_are_dates_only_on_request_or_by_name(read, read_column, cell):
    assert read_column([cell]).kinds == {"x": "number"}
    assert read(f"Order date,y\n{cell},a\n").kinds["Order date"] == "date"
    table = read_column([cell], "date")
    assert table.frame["x"].item() == pd.Timestamp("2024-01-01")
    assert "read the numbers as" in table.notes[0]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["10001", "7"], "text", ["10001", "7"]),
        (["007", "8"], "number", [7, 8]),
        (["Yes", "no"], "number", [1, 0]),
        (["1", "0"], "boolean", [True, False]),
    ],
)
def test_a_column_is_read_as_the_kind_asked_for(read_column, cells, kind, expected):
    table = read_column(cells, kind)
    assert table.kinds == {"x": kind}
    assert table.frame["x"].tolist() == expected


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("number", "float64"), ("text", "object"), ("date", "datetime64[us]"), ("boolean", "boolean")],
)
def test_an_empty_column_takes_the_kind_asked_for(read_column, kind, dtype):
    values = read_column(["", "n/a"], kind).frame["x"]
    assert values.dtype == dtype
    assert values.isna().tolist() == [True, True]


@pytest.mark.parametrize(
    ("others", "code"),
    [
        (range(18, 90), "999"),
        (range(1, 6), "99"),
        (range(-20, 35), "-99.9"),
        (range(600, 2000, 7), "-200"),
        (range(30, 60), "-1"),
    ],
)
def test_an_undeclared_missing_code_stops_the_read(read_column, others, code):
    cells = [code, *others, code]
    with pytest.raises(DataError, match=f"--missing {code}\\..*--not-missing {code}\\."):
        read_column(cells)
    assert read_column(cells, missing=(code,)).frame["x"].count() == len(others)
    assert read_column(cells, not_missing=(code,)).frame["x"].count() == len(cells)


@pytest.mark.parametrize(
    "cells",
    [
        [0, 0, *range(500, 520)],
        [999, *range(20)],
        [99, 99, *range(18, 80)],
        [-1, -1, 0, 1],
        [-1, -1, *range(40)],
        [0, 4.99, 9.99, 99.99, 99.99],
        [0, 99, 99],
        [10**6, 10**6, *range(20)],
        [-200, -200, -3, *range(20)],
    ],
)
def test_ordinary_values_are_no_missing_code(read_column, cells):
    assert read_column(cells).frame["x"].tolist() == cells


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[(name, "date") for name in ("shipped_on", "InvoiceDate", "Day", "Lieferdatum")],
        *[(name, "number") for name in ("price", "invoice", "cost per day", "sales_to_date")],
    ],
)
def test_day_numbers_are_dates_only_under_the_name_of_a_date(read, name, kind):
    assert read(f"{name},y\n45001,a\n45002,b\n45003,c\n").kinds[name] == kind


def test_the_formats_of_one_file_settle_the_next(read, tmp_path):
    first = read("size;day;code\n1,5;25/12/2023;007\n-1;26/12/2023;12\n", missing=("-1",))
    formats, later = json.loads(json.dumps(first.formats)), tmp_path / "later.csv"

    def read_later(text):
        later.write_text(text)
        return read_table(later, first.kinds, formats=formats).frame.to_numpy().tolist()

    assert read_later("size;day;code\n1.250;02/03/2024;12\n") == [
        [1250, pd.Timestamp("2024-03-02"), "12"]
    ]
    assert np.isnan(read_later("size;day;code\n-1,0;02/03/2024;12\n")[0][0])
    assert read_later("size,day,code\n1.250,02/13/2024,12\n") == [
        [1.25, pd.Timestamp("2024-02-13"), "12"]
    ]


def test_ids_of_people_and_devices_are_known_by_their_names():
    people = "customer_id,UserID,USER ID,Kunden-Nr.,id_cliente,N° client,Geräte-ID,user_pseudo_id"
    people += ",device.uuid,customer,E-Mail,PatientNumber,Número de usuario,用户ID,고객번호,ID"
    others = "zip,product_id,country,customer_age,customer_zip_code,device_type,num_users,order_id"
    others += ",customers,user_country_code,store_id,paid,n_user_visits"
    assert [name for name in people.split(",") if not names.is_person_id(name)] == []
    assert [name for name in others.split(",") if names.is_person_id(name)] == []
