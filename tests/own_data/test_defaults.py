"""Files on which a plain random split, or a forgetful model, would give a wrong number."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from adaprl import load
from adaprl.columns import ColumnEncoder
from adaprl.saved import SavedModel, save_model
from benchmarks.errors import UserError
from benchmarks.own_data.problem import Roles, read_problem
from data_prep.user_files import ReadOptions

FIXTURES = Path(__file__).parent / "fixtures"
ROWS = 240
DAYS = pd.date_range("2021-03-01", periods=ROWS)
MIXED = np.random.default_rng(1).permutation(ROWS)


def noise(**columns):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"load": rng.normal(size=ROWS), "cost": rng.normal(size=ROWS), **columns})


def overlap(frame, name, split):
    training, _, test = (set(frame[name].iloc[rows].dropna()) for rows in split.parts)
    return training & test


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("PatientID", MIXED // 6 + 7000),
        ("device serial", [f"sn-{k // 4}" for k in MIXED]),
        ("Kunden-Nr", [f"K{k // 5}" if k > 30 else None for k in MIXED]),
        ("user", [f"u{k // 2}" if k > 140 else "guest" for k in MIXED]),
    ],
)
def test_a_repeated_id_keeps_its_rows_in_one_part(name, ids, write):
    frame = noise(**{name: ids})
    file = write(frame, sep=";")
    found = read_problem(file, Roles("cost"))
    assert not overlap(frame, name, found.split) and list(found.kinds) == ["load"]
    assert sum(map(len, found.split.parts)) == ROWS and min(map(len, found.split.parts)) > 40
    assert overlap(frame, name, read_problem(file, Roles("cost"), at_random=True).split)


def test_of_several_ids_the_widest_splits_and_crossed_ones_are_refused(write):
    nested = noise(account_id=MIXED // 3, customer_id=MIXED // 6)
    assert "by 'customer_id'" in read_problem(write(nested), Roles("cost")).split.how
    with pytest.raises(UserError, match=r"--group COLUMN.*--split random"):
        read_problem(write(nested.assign(account_id=MIXED % 50)), Roles("cost"))


@pytest.mark.parametrize(
    "columns",
    [
        {"postcode": [f"0{k % 40 + 1000}" for k in MIXED], "product_id": MIXED % 30},
        {"device": ["phone", "laptop"] * (ROWS // 2), "household": MIXED % 12},
        {"price": 40_000 + 7 * np.arange(ROWS), "ticket": 44_000 + np.arange(ROWS)},
        {"year": 1990 + np.arange(ROWS) // 10, "built": DAYS[MIXED]},
    ],
)
def test_other_codes_and_sorted_numbers_stay_features_of_a_random_split(columns, write):
    found = read_problem(write(noise(**columns)), Roles("cost"))
    assert found.split.how == "at random" and set(columns) <= set(found.kinds)


@pytest.mark.parametrize(
    ("name", "times", "others"),
    [
        ("seen", DAYS, {}),
        ("seen", DAYS[::-1], {"member_id": MIXED // 8}),
        ("paid_on", 45_000 + np.arange(ROWS) // 3, {}),
        ("seen", DAYS[[1, 0, *range(2, 100), 130, *range(100, 130), *range(131, ROWS)]], {}),
        ("seen", DAYS.where(MIXED > 9), {}),
        ("seen", DAYS[::40].repeat(40), {}),
        ("seen", np.tile(DAYS[:60], 4), {"shop": np.repeat(list("abcd"), 60)}),
    ],
    ids=["rising", "falling", "day numbers", "late entries", "gaps", "six dates", "shop by shop"],
)
def test_rows_in_date_order_are_split_in_time(name, times, others, write):
    frame = noise(**{name: times}, **others)
    file = write(frame, sep="\t")
    training, validation, test = (
        frame[name].iloc[rows] for rows in read_problem(file, Roles("cost")).split.parts
    )
    assert training.max() < validation.min() and validation.max() < test.min()
    assert len(training) + len(validation) + len(test) == ROWS
    assert read_problem(file, Roles("cost"), at_random=True).split.how == "at random"


def test_spellings_merge_unless_the_training_rows_tell_them_apart(write):
    frame = noise(unit=np.array(["mW", "MW", "kW", "KW", "kw."])[MIXED % 5])
    frame["cost"] += 9 * (frame.unit == "MW")
    found = read_problem(write(frame), Roles("cost"))
    labels = found.everything.X.unit.groupby(frame.unit.to_numpy()).first()
    assert labels.nunique() == 3 and (labels["mW"], labels["MW"]) == ("mW", "MW")
    held_out = np.concatenate(found.split.parts[1:])
    frame.loc[held_out, "cost"] += 50 * (frame.unit == "KW")
    assert read_problem(write(frame), Roles("cost")).everything.X.unit.nunique() == 3


def cars():
    """A table with what pandas misreads: codes, a placeholder, a label None, days before months."""
    frame = noise(
        depot=np.array(["007", "012", "0450"])[MIXED % 3],
        extra=np.array(["None", "roof"])[MIXED % 2],
        leased=np.array(["yes", "no"])[MIXED // 7 % 2],
        sold=DAYS[MIXED].strftime("%d/%m/%Y"),
    )
    effects = 3 * (frame.depot == "007") + (frame.leased == "yes") + MIXED / 40
    frame["cost"] = frame["load"] + effects + 2 * (frame.extra == "roof")
    frame.loc[::6, "load"] = -77
    return frame


@pytest.fixture(scope="module")
def model(adaprl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cars")
    cars().to_csv(folder / "cars.csv", index=False)
    words = ["--missing", -77, "--method", "l2", "--seeds", 2, "--steps", 25, "--out", folder]
    adaprl("compare", folder / "cars.csv", "--target", "cost", *words, "--save", folder / "m")
    return folder / "m"


def predicted(adaprl, *words):
    return pd.read_csv(io.StringIO(adaprl("predict", *words).stdout))


def test_a_model_reads_new_rows_as_it_read_its_own_in_python_too(model, adaprl, write):
    new = cars()[DAYS[MIXED].day <= 12]
    plain = new.assign(load=new["load"].replace(-77, np.nan), sold=DAYS[MIXED][new.index])
    expected = predicted(adaprl, model, write(plain, "plain.csv")).prediction
    file = write(new)
    np.testing.assert_allclose(predicted(adaprl, model, file).prediction, expected)
    with warnings.catch_warnings(action="error"):
        found = load(model).predict(pd.read_csv(file, keep_default_na=False))
    np.testing.assert_allclose(found, expected)
    with pytest.raises(ValueError, match="keep_default_na=False"):
        load(model).predict(pd.read_csv(file))


def test_python_warns_of_what_the_command_notes_and_refuses_to_guess(model):
    rows, saved = cars()[:3], load(model)
    with pytest.warns(UserWarning, match="'depot': 3 rows.*unknown") as caught:
        saved.predict(rows.assign(depot=99))
    assert caught[0].filename == __file__
    for sold in (45_000, "1/2/21", "soon"):
        with pytest.raises(ValueError, match="'sold' must hold dates"):
            saved.predict(rows.assign(sold=sold))
    with pytest.raises(ValueError, match="day or the month first"):
        SavedModel(saved.estimator, "cost", saved.kinds).predict(rows.assign(sold="01/02/2021"))


def test_python_refuses_numbers_that_pandas_may_have_changed(write, tmp_path):
    frame = noise(version=np.array(["2.1", "2.10", "b"])[MIXED % 3], km=MIXED * 9 + 500)
    written = frame.assign(km=frame.km.map("{:,}".format).str.replace(",", "."))
    file = write(written, sep=";", decimal=",")
    found = read_problem(file, Roles("cost"), ["load"], ReadOptions(decimal=",", text=("version",)))
    trees = make_pipeline(ColumnEncoder(), HistGradientBoostingRegressor(max_iter=2))
    saved = SavedModel(trees.fit(*found.training[:2]), "cost", found.kinds, formats=found.formats)
    save_model(saved, tmp_path / "m")
    with pytest.raises(ValueError, match=r"thousands='\.'"):
        load(tmp_path / "m").predict(pd.read_csv(file, sep=";", dtype={"version": str}))
    with pytest.raises(ValueError, match="dtype=str"):
        load(tmp_path / "m").predict(frame.assign(version=2.1))


def test_each_row_gets_a_line_and_one_that_is_no_data_no_prediction(model, adaprl, tmp_path):
    lines = ["ref;load;depot;extra;leased;sold", ";kg;;;;"]
    lines += [f"r{k};{k},5;007;roof;no;2021-05-0{k}" for k in range(1, 5)]
    lines += [";;;;;", "later;;;;;", "r5;1,5;012;roof;yes;2021-05-09", "Total;13,5;;;;"]
    (tmp_path / "new.csv").write_text("\n".join(lines))
    scores = predicted(adaprl, model, tmp_path / "new.csv", "--keep", "ref", "--interval", 0.8)
    assert scores.ref.fillna("").tolist() == [line.split(";")[0] for line in lines[1:]]
    is_data = [line.startswith("r") for line in lines[1:]]
    assert scores.prediction.notna().tolist() == scores.lower.notna().tolist() == is_data
    assert predicted(adaprl, model, tmp_path / "new.csv").prediction.notna().tolist() == is_data


def test_a_version_3_model_still_gives_its_scores(adaprl):
    """The file is as format 3 wrote it, from `cars`. Never regenerate it."""
    model, rows = FIXTURES / "version-3.model", FIXTURES / "version-3.csv"
    expected = pd.read_csv(rows, keep_default_na=False)
    found = predicted(adaprl, model, rows, "--interval", 0.8)
    np.testing.assert_allclose(found, expected[list(found)], rtol=1e-6)
    np.testing.assert_allclose(load(model).predict(expected), expected.prediction, rtol=1e-6)
