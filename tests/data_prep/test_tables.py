import gzip

import numpy as np
import pandas as pd
import pytest

from data_prep import (
    DataError,
    complete_journey,
    davidson,
    electricity,
    ett,
    hillstrom,
    jigsaw,
    kuairec,
    movielens,
    small_tabular,
)


@pytest.fixture
def ml(write):
    write("ml-1m/ratings.dat", "2::7::1::99\n1::9::4::98\n1::7::5::97\n")
    write("ml-1m/users.dat", "2::M::56::16::55117-1234\r\n1::F::1::10::02460\r\n")
    movies = '7::Misérables: "2001" (Les) (1995)::Drama\n9::B(1980)::Comedy|War\n'
    write("ml-1m/movies.dat", movies.encode("latin-1"))


def test_movielens_by_hand(ml, tmp_path):
    table = movielens.load(tmp_path)
    assert " ".join(table) == "user movie gender age occupation zip year rating"
    assert table.to_numpy().tolist() == [
        [1, 7, "F", 1, 10, "02460", 1995, 5],
        [1, 9, "F", 1, 10, "02460", 1980, 4],
        [2, 7, "M", 56, 16, "55117-1234", 1995, 1],
    ]


@pytest.mark.parametrize(
    ("ratings", "cause"),
    [
        ("1::7::5::0\n1::9", "cut short"),
        ("", "cut short"),
        ("1,7,5,0\n", "user::movie::rating::timestamp"),
        ("1::7::five::0\n", "column rating .* row 1"),
        ("1::7::6::0\n", "outside 1 to 5"),
        ("1::7::5::0\n1::7::4::0\n", "twice"),
        ("3::7::5::0\n", r"users\.dat: it lacks 1 of the user"),
    ],
)
def test_movielens_names_the_damage(ml, write, tmp_path, ratings, cause):
    write("ml-1m/ratings.dat", ratings)
    with pytest.raises(DataError, match=cause):
        movielens.load(tmp_path)


def test_kuairec_by_hand_in_the_archives_own_folders(write, tmp_path):
    folder = "kuairec/KuaiRec 2.0/data"
    write(
        f"{folder}/small_matrix.csv",
        "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio\n"
        "5,1,3000,2000,,,,1.5\n5,0,1000,4000,2020-07-05 05:27:48.378,20200705.0,1.5e9,0.25\n",
    )
    users = 'user_id,user_active_degree,fans_user_num_range,onehot_feat4\n5,high,"(0,10]",\n'
    write(f"{folder}/user_features.csv", users)
    write(f"{folder}/item_categories.csv", 'video_id,feat\n1,"[27, 9]"\n0,[8]\n')
    data = kuairec.load(tmp_path)
    assert " ".join(data.interactions) == "user_id video_id watch_ratio video_duration"
    assert data.interactions.to_numpy().tolist() == [[5, 0, 0.25, 4000], [5, 1, 1.5, 2000]]
    assert data.users.loc[5].tolist() == ["high", "(0,10]", -1]
    assert data.videos.to_numpy().tolist() == [[8, -1, -1, -1], [27, 9, -1, -1]]


@pytest.mark.parametrize(
    ("file", "header_lines", "load"),
    [
        ("ml-1m/ratings.dat", 0, movielens.load),
        ("kuairec/small_matrix.csv", 1, lambda d: kuairec.load(d).interactions),
        ("kuairec/sample_interactions.txt", 0, lambda d: kuairec.load_sample(d).interactions),
        ("kuairec/user_features.csv", 1, lambda d: kuairec.load(d).users),
        ("ett/ETTm1.csv", 1, lambda d: ett.load(d, "ettm1")),
        ("hillstrom/hillstrom.csv", 1, hillstrom.load),
    ],
)
def test_row_order_and_line_ends_do_not_matter(
    copy_of, generated_dir, tmp_path, file, header_lines, load
):
    copy_of(file.split("/")[0])
    lines = (tmp_path / file).read_bytes().splitlines()
    lines[header_lines:] = reversed(lines[header_lines:])
    (tmp_path / file).write_bytes(b"\r\n".join(lines) + b"\r\n\r\n")
    pd.testing.assert_frame_equal(load(tmp_path), load(generated_dir))


def test_ett_refuses_a_missing_hour_and_an_unknown_name(copy_of, tmp_path):
    path = copy_of("ett") / "ETTh1.csv"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:3] + lines[4:]))
    with pytest.raises(DataError, match="missing after 2016-07-01 01:00"):
        ett.load(tmp_path, "etth1")
    with pytest.raises(DataError, match="etth1, etth2"):
        ett.load(tmp_path, "etth3")


@pytest.mark.parametrize("date", ["2016/7/1 {}:00", "2016-07-01 0{}:00:00"])
def test_electricity_is_the_same_in_both_layouts(write, tmp_path, date):
    write("a/electricity/electricity.txt.gz", gzip.compress(b"14.0,69.0,2.5\n18.0,92.0,3.5\n"))
    rows = f"{date.format(2)},14,69,2.5\n{date.format(3)},18,92,3.5\n"
    write("b/electricity/electricity.csv", "\ufeffdate,0,1,OT\n" + rows)
    series = electricity.load(tmp_path / "a")
    pd.testing.assert_frame_equal(series, electricity.load(tmp_path / "b"))
    assert series.loc["2016-07-01 03:00"].to_dict() == {"0": 18, "1": 92, "OT": 3.5}


def test_six_clients_are_the_same_from_the_whole_set_and_alone(write, tmp_path):
    write("a/electricity/electricity.txt", "1,2,3,4,5,6,7,8\n2,3,4,5,6,7,8,9\n")
    rows = "date,0,1,2,3,4,5\r\n2016/7/1 2:00,1,2,3,4,5,6\r\n2016/7/1 3:00,2,3,4,5,6,7\r\n"
    write("b/electricity_partial/electricity_6x26304.csv", rows)
    six = electricity.load_six(tmp_path / "a")
    pd.testing.assert_frame_equal(six, electricity.load_six(tmp_path / "b"))
    assert six.iloc[1].tolist() == [2, 3, 4, 5, 6, 7]


def test_complete_journey_uses_the_stores_day():
    stamps = ["2017-01-02 04:59", "2017-01-01 15:00", "2017-01-01 15:00", "2017-07-02 04:01"]
    lines = pd.DataFrame(
        {
            "household_id": 1,
            "basket_id": [2, 1, 1, 3],
            "sales_value": [0.1, 0.2, 1.0, 5.0],
            "transaction_timestamp": pd.to_datetime(stamps),
            "retail_disc": 0.5,
            "coupon_disc": [0, 0, 0, 1.0],
            "coupon_match_disc": 0.0,
        }
    )
    assert complete_journey.daily_totals(lines).to_numpy().tolist() == [
        [1, pd.Timestamp("2017-01-01"), 1.3, 2, 3, 1.5],
        [1, pd.Timestamp("2017-07-02"), 5.0, 1, 1, 1.5],
    ]


def test_complete_journey_loads_from_its_package():
    daily, demographics = complete_journey.load()
    assert " ".join(daily) == "household_id day spend baskets items discount"
    assert daily["day"].nunique() == 364
    assert pd.Timestamp("2017-12-25") not in set(daily["day"])
    assert demographics.index.isin(daily["household_id"]).all()


def test_jigsaw_keeps_odd_texts_and_drops_unscored_rows(write, tmp_path):
    long = "é" * 300_000
    rows = f'1,"two\nlines",0.5\n2,unscored,\n3,,0\n4,NA,6.5\n5,{long},1\n6,007,2\n'
    write("jigsaw/train_data_version2.csv", "id,text,y\n" + rows)
    expected = [["", 0], ["007", 2], ["NA", 6.5], ["two\nlines", 0.5], [long, 1]]
    assert jigsaw.load(tmp_path).to_numpy().tolist() == expected


@pytest.mark.parametrize("rows", ["fine,1\nfine,PRIVATE\n", 'fine,1\n"PRIVATE', "fine,1\nPRIVATE"])
def test_jigsaw_errors_quote_no_text(write, tmp_path, rows):
    write("jigsaw/train_data_version2.csv", "text,y\n" + rows)
    with pytest.raises(DataError) as error:
        jigsaw.load(tmp_path)
    assert "PRIVATE" not in str(error.value).replace(str(tmp_path), "")


def test_davidson_severity(write, tmp_path):
    header = ",count,hate_speech,offensive_language,neither,class,tweet\n"
    write(
        "davidson_offensive/labeled_data.csv", header + '0,4,1,1,2,2,"b\nc"\n5,3,3,0,0,0,a &amp;\n'
    )
    assert davidson.load(tmp_path).to_numpy().tolist() == [["a &", 2], ["b\nc", 0.75]]


def test_hillstrom_keeps_equal_customers(copy_of, tmp_path):
    path = copy_of("hillstrom") / "hillstrom.csv"
    header, row = path.read_bytes().splitlines(keepends=True)[:2]
    path.write_bytes(header + row * 3)
    assert len(hillstrom.load(tmp_path)) == 3


def test_small_table_target_is_found_by_name(write, tmp_path):
    content = gzip.compress(b"target\ta\tb\n3\t1.5\t2\n1\t0.5\t4\n")
    write("small_tabular/classification/wine_recognition.tsv.gz", content)
    features, target = small_tabular.load(tmp_path, "wine_recognition")
    assert features.to_dict("list") == {"a": [0.5, 1.5], "b": [4, 2]}
    assert target.tolist() == [1, 3]
    assert target.dtype == np.int64
    assert small_tabular.available(tmp_path) == ["wine_recognition"]
    with pytest.raises(DataError, match="adaprl data fetch small-tabular"):
        small_tabular.load(tmp_path, "iris")


def test_numbers_are_parsed_to_the_last_digit_from_a_file_and_from_text(write, tmp_path):
    values = np.sort(np.random.default_rng(0).random(200)).tolist()
    rows = "".join(f"{value!r}\t{value!r}\n" for value in values)
    write("small_tabular/regression/stock.tsv.gz", gzip.compress(f"a\ttarget\n{rows}".encode()))
    assert small_tabular.load(tmp_path, "stock")[1].tolist() == values
    write("jigsaw/train_data_version2.csv", "text,y\n" + "".join(f"a,{y!r}\n" for y in values))
    assert jigsaw.load(tmp_path)["y"].tolist() == values
