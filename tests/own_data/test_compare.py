import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from adaprl import load
from benchmarks.errors import UserError
from benchmarks.own_data import models, problem
from benchmarks.own_data.problem import Roles, leak_warnings, read_problem
from benchmarks.own_data.selection import USUAL
from data_prep import DataError

CHEAP = ("--seeds", 2, "--steps", 12)


@pytest.fixture(autouse=True)
def _few_trees(monkeypatch):
    monkeypatch.setattr(models, "MOST_ROUNDS", 20)
    monkeypatch.setattr(models, "PDL_MOST_TRAINING_ROWS", 40)


def test_compare_reports_weighted_errors(adaprl, sales, write, tmp_path):
    frame = sales(62).assign(w=np.arange(62) % 3 + 1.0, id=[f"row {n}" for n in range(62)])
    frame.loc[0, "revenue"], frame.loc[1, "w"] = np.nan, 0
    file, model = write(frame), tmp_path / "best.model"
    options = ("--weight", "w", "--drop", "day", "--save", model, "--out", tmp_path, "--json")
    result = adaprl("compare", file, "--target", "revenue", *options, *CHEAP)

    assert (result["rows"], result["left_out"]) == (60, {"no target": 1, "weight 0": 1})
    assert {each["name"]: each["use"] for each in result["columns"]} == {
        **dict.fromkeys(["shop", "plan", "size"], "feature"),
        **{"revenue": "target", "w": "weight", "id": "unused: no value repeats"},
    }
    methods = {each["name"]: each for each in result["methods"]}
    assert set(methods) == {*USUAL, "boosting", "pdl", "constant"}
    assert result["best"] == min(methods, key=lambda name: methods[name]["validation"]["mse"])
    assert result["best_against"]["constant"]["verdict"] == "better"

    parts = read_problem(file, Roles("revenue", weight="w"), ["day"])
    _, y, weight = parts.test
    shares = {each["name"]: each["share"] for each in result["saved"]["parts"]}
    assert result["best"] == "pdl" and "pdl" not in shares  # too slow to be saved unasked
    assert sum(load(model).estimator.shares) == pytest.approx(1)
    mean = np.average(parts.training.y, weights=parts.training.weight)
    ratio = mean * weight.sum() / (y @ weight)
    error = np.average((mean - y) ** 2, weights=weight)
    assert methods["constant"]["test"]["mse"] == pytest.approx(error)
    assert methods["constant"]["test"]["total_ratio"] == pytest.approx(ratio)
    with (tmp_path / "compare.csv").open(encoding="utf-8") as report:
        errors = [float(row["test_mse"]) for row in csv.DictReader(report)]
    assert errors == [each["test"]["mse"] for each in result["methods"]]


def test_mae_on_mostly_zero_revenue_warns_and_names_stay_text(adaprl, write, tmp_path):
    rng = np.random.default_rng(0)
    spend = rng.exponential(50, 300) * (rng.random(300) < 0.1)
    file = write(pd.DataFrame({"a|b<script>": rng.normal(size=300), "=1+1": spend}))
    run = adaprl("compare", file, "--target", "=1+1", "--metric", "MAE", "--out", tmp_path, *CHEAP)
    assert "MAE rewards the median" in run.stdout
    assert "No model is shown to predict better than a constant" in run.stdout
    assert "AdaPRL" in run.stderr
    markdown = (tmp_path / "compare.md").read_text(encoding="utf-8")
    assert r"a\|b&lt;script&gt;" in markdown and "<script>" not in markdown


def test_a_time_split_orders_the_parts_and_keeps_days_whole(sales, write):
    parts = read_problem(write(sales(300).sample(frac=1, random_state=0)), Roles("revenue", "day"))
    training, validation, test = (
        rows.X.day for rows in (parts.training, parts.validation, parts.test)
    )
    assert training.max() < validation.min() and validation.max() < test.min()
    assert (len(training), len(validation), len(test)) == (180, 60, 60)
    assert (pd.Series(parts.split.units).groupby(test.to_numpy()).nunique() == 1).all()


@pytest.mark.parametrize(("first", "use"), [(0, "time"), (45292, "time and feature")])
def test_a_counter_or_a_spreadsheets_day_numbers_order_the_rows(first, use, sales, write):
    frame = sales().assign(day=first + np.arange(120)[::-1])
    parts = read_problem(write(frame), Roles("revenue", "day"))
    assert parts.test.y.tolist() == frame.revenue[23::-1].tolist()
    assert parts.summary["columns"][0]["use"] == use


def test_a_group_split_keeps_each_group_in_one_part_and_one_unit(sales, write):
    frame = sales(300)
    split = read_problem(write(frame), Roles("revenue", group="shop")).split
    assert sum(frame.shop.iloc[rows].nunique() for rows in split.parts) == 20
    tested = frame.shop.iloc[split.parts[2]]
    assert (
        len(set(zip(tested, split.units, strict=True))) == tested.nunique() == split.units.max() + 1
    )


def test_a_large_table_is_sampled_and_says_so(sales, write, monkeypatch):
    monkeypatch.setattr(problem, "MOST_ROWS_USED", 100)
    parts = read_problem(write(sales(300)), Roles("revenue", time="day"))
    assert sum(map(len, parts.split.parts)) == 100
    assert "a random 100 of the 300 rows" in parts.summary["notes"][0]


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_rows(sales, write):
    clean = read_problem(write(sales()), Roles("revenue", "day"))
    style = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "lineterminator": "\r\n"}
    frame = sales().rename(columns={"revenue": " REVENUE"}).iloc[:, ::-1]
    frame.loc[110:, "plan"] = frame.plan.str.upper()
    file = write(frame, **style)
    file.write_bytes(b"\xef\xbb\xbfSales 2024\r\n\r\n" + file.read_bytes())
    saved = read_problem(file, Roles("revenue", "day"))
    np.testing.assert_array_equal(saved.test.X, clean.test.X)
    np.testing.assert_array_equal(saved.test.y, clean.test.y)


def test_leaks_are_flagged_and_honest_predictors_are_not():
    rng = np.random.default_rng(0)
    useful, visit = rng.normal(size=4000), rng.random(4000) < 0.4
    bought = visit & (useful + rng.normal(size=4000) > 1)
    spend = pd.Series(bought * rng.exponential(100, 4000))
    features = pd.DataFrame(
        {
            "useful": useful,
            "id": pd.Series([f"user {n // 2}" for n in range(4000)], dtype=object),
            "visit": visit,
            "status": pd.Series(np.where(bought, "paid", "open"), dtype=object),
            "tax": spend * 0.2,
        }
    )
    flagged = [warning.split("'")[1] for warning in leak_warnings(features, spend)]
    assert flagged == ["visit", "status", "tax"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.rename(columns={"revenue": "revenues"}), (), "Nearest: 'revenues'"),
        (lambda t: t.assign(revenue=t.plan), (), "must hold numbers"),
        (lambda t: t.assign(revenue=3), (), "is constant"),
        (lambda t: t.assign(revenue=t.revenue * 1e40), (), "Change its units"),
        (lambda t: t[:29], (), "Too few rows"),
        (lambda t: t.assign(size=np.inf), (), "infinite"),
        (lambda t: t[["revenue"]].assign(same=1), (), "No column is left"),
        (lambda t: t.assign(size=-t["size"]), ("--weight", "size"), "negative weight on line 2"),
        (lambda t: t, ("--group", "plan"), "2 different values"),
        (lambda t: t, ("--time", "plan"), "dates or numbers"),
        (lambda t: t, ("--time", "day", "--group", "shop"), "Choose one"),
        (lambda t: t, ("--weight", "revenue"), "only one role"),
        (
            lambda t: t.join(pd.concat([t["size"]] * 501, axis=1, keys=range(501)).add_prefix("x")),
            (),
            "limit is 500",
        ),
    ],
)
def test_bad_input_gets_a_clear_error(change, options, message, adaprl, sales, write, tmp_path):
    file, out = write(change(sales())), tmp_path / "out"
    with pytest.raises((UserError, DataError), match=message):
        adaprl("compare", file, "--target", "revenue", "--out", out, *options)
    assert not out.exists()


def test_no_output_overwrites_the_input(adaprl, sales, write, tmp_path):
    file = write(sales(), "compare.csv")
    (tmp_path / "link").symlink_to(file)
    before = file.read_bytes()
    for options in [("--out", tmp_path), ("--out", tmp_path / "out", "--save", tmp_path / "link")]:
        with pytest.raises(UserError, match="would overwrite an input"):
            adaprl("compare", file, "--target", "revenue", *options)
    assert file.read_bytes() == before


def test_the_commands_load_nothing_heavy_until_they_run():
    script = "import sys, benchmarks.commands.forecast; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_copies_stay_in_one_part_unless_few_values_explain_them(sales, write):
    copied = read_problem(write(pd.concat([sales(60)] * 3)), Roles("revenue"), at_random=True)
    assert not set(copied.training.y) & set(copied.test.y)
    coarse = pd.DataFrame(np.random.default_rng(0).integers(3, size=(600, 4)), columns=list("abcy"))
    assert read_problem(write(coarse), Roles("y")).split.how == "at random"


def test_a_numeric_identifier_is_left_out_and_a_counter_is_pointed_out(sales, write):
    frame = sales().assign(CustomerID=np.arange(120) * 37 + 4000, number=range(120))
    problem = read_problem(write(frame), Roles("revenue"))
    assert "CustomerID" not in problem.kinds and "number" in problem.kinds
    assert sum("identifier" in note for note in problem.summary["notes"]) == 2


def test_split_random_overrides_the_order_of_dates(adaprl, sales, write, tmp_path):
    words = ("compare", write(sales()), "--target", "revenue", "--method", "l2", "--out", tmp_path)
    assert adaprl(*words, "--split", "random", "--json", *CHEAP)["split"]["how"] == "at random"
    with pytest.raises(UserError, match="Choose one"):
        adaprl(*words, "--split", "random", "--time", "day")
