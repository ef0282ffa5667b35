import json

import numpy as np
import pandas as pd
import pytest
import typer
from scipy import stats
from typer.testing import CliRunner

from benchmarks import abtest as analysis
from benchmarks.abtest import analyse, within_strata
from benchmarks.commands.abtest import abtest
from benchmarks.errors import UserError
from data_prep import DataError


def analyse_arms(**arms):
    groups = pd.Series(np.repeat(list(arms), [len(values) for values in arms.values()]))
    result = analyse(groups, pd.Series(np.concatenate(list(arms.values()))), "control")
    return json.loads(json.dumps(result, allow_nan=False))


@pytest.mark.parametrize("scale", [1, -1, 1e-60, 1e60])
def test_welch_and_fieller_agree_with_scipy(scale):
    generator = np.random.default_rng(0)
    control, arm = scale * generator.normal(10, 2, 15), scale * generator.normal(12, 5, 40)
    (result,) = analyse_arms(control=control, b=arm)["arms"]
    welch = stats.ttest_ind(arm, control, equal_var=False)
    assert result["p_value"] == pytest.approx(welch.pvalue)
    np.testing.assert_allclose(result["difference_interval"], welch.confidence_interval())
    change = (arm.mean() - control.mean()) / abs(control.mean())
    assert result["relative_change"] == pytest.approx(change)
    # At each bound, the control moved by that change is just rejected.
    statistics = [
        stats.ttest_ind(arm, control * (1 + np.sign(scale) * bound), equal_var=False).statistic
        for bound in result["relative_interval"]
    ]
    assert statistics == pytest.approx(stats.t.ppf([0.975, 0.025], welch.df))


@pytest.mark.parametrize(
    ("draw", "control_mean", "arm_mean"),
    [
        (lambda rng, mean: rng.normal(mean, 4, 60), 5, 7),
        (lambda rng, mean: rng.normal(mean, 4, 60), -3, -2),
        (lambda rng, mean: rng.exponential(5 * mean, 1000) * (rng.random(1000) < 0.2), 2, 3),
    ],
    ids=["normal", "negative", "mostly zero"],
)
def test_the_interval_covers_the_true_change_95_times_in_100(draw, control_mean, arm_mean):
    rng, truth = np.random.default_rng(0), (arm_mean - control_mean) / abs(control_mean)
    covered = []
    for _ in range(250):
        result = analyse_arms(control=draw(rng, control_mean), b=draw(rng, arm_mean))
        low, high = result["arms"][0]["relative_interval"]
        covered.append(low <= truth <= high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.042)  # three standard errors


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, rows: rng.lognormal(0, 1.5, rows),
        lambda rng, rows: -rng.exponential(1, rows) * (rng.random(rows) < 0.1),
    ],
    ids=["lognormal", "rare refunds"],
)
def test_a_small_arm_of_skewed_values_keeps_the_false_positive_rate(draw, monkeypatch):
    monkeypatch.setattr(analysis, "PERMUTATIONS", 199)
    rng, ours, welch = np.random.default_rng(0), [], []
    for _ in range(200):
        control, arm = draw(rng, 1000), draw(rng, 30)
        ours.append(analyse_arms(control=control, b=arm)["arms"][0]["p_value"])
        welch.append(stats.ttest_ind(arm, control, equal_var=False).pvalue)
    assert np.mean(np.less(ours, 0.05)) < 0.08 < np.mean(np.less(welch, 0.05))


@pytest.mark.parametrize("conversions", [0, 3, 12])
@pytest.mark.parametrize("small", ["b", "control"])
def test_permutations_of_a_flag_give_fishers_exact_test(conversions, small):
    few, many = np.arange(200) < conversions, np.arange(5000) < 125
    arms = {"b": many, "control": many} | {small: few}
    (result,) = analyse_arms(**{label: x.astype(float) for label, x in arms.items()})["arms"]
    table = [[conversions, 200 - conversions], [125, 4875]]
    exact = 2 * min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
    assert result["p_value"] == pytest.approx(exact, rel=0.25)
    low, high = result["difference_interval"]
    assert (low <= 0 <= high) == (exact > 0.05)


def test_stratified_means_and_errors_are_those_worked_by_hand():
    arms, strata = pd.Series(list("aabbaaaabbb")), pd.Series([1] * 4 + [2] * 6 + [3])
    values = pd.Series([1.0, 3, 4, 8, 10, 10, 14, 14, 11, 15, 50])
    adjusted = within_strata(arms, values, strata).groupby(arms)
    # The weights are 1 / (1/2 + 1/2) and 1 / (1/4 + 1/2), or 3/7 and 4/7.
    assert adjusted.mean().tolist() == pytest.approx([(3 * 2 + 4 * 12) / 7, (3 * 6 + 4 * 13) / 7])
    variances = adjusted.var(ddof=0) / adjusted.count()
    assert variances.tolist() == pytest.approx([(9 * 1 + 16 * 4 / 3) / 49, (9 * 4 + 16 * 4) / 49])


def test_a_control_mean_near_zero_has_no_relative_interval():
    result = analyse_arms(control=[-5, 6, -4, 4], b=[9, 10, 12])
    assert result["arms"][0]["relative_interval"] is None
    assert result["arms"][0]["difference_interval"][0] > 0
    assert "cannot be told from zero" in result["notes"][0]


@pytest.mark.parametrize("control", [[0, 0, 0], [0.1, 0.2, -0.3]])
def test_a_control_mean_of_zero_has_no_relative_change(control):
    (arm,) = analyse_arms(control=control, b=[1, 2, 3])["arms"]
    assert (arm["relative_change"], arm["relative_interval"], arm["difference"]) == (None, None, 2)


def test_constant_arms_have_no_test():
    (arm,) = analyse_arms(control=[0.1] * 3, b=[0.2] * 3)["arms"]
    assert arm["relative_change"] == pytest.approx(1)
    assert (arm["p_value"], arm["relative_interval"]) == (None, None)


def test_several_arms_get_holms_adjustment():
    base = np.arange(10.0)
    result = analyse_arms(control=base, b=base + 3, c=base + 5, d=base + 2.9)
    b, c, _ = (arm["p_value"] for arm in result["arms"])
    assert [arm["p_value_holm"] for arm in result["arms"]] == pytest.approx([2 * b, 3 * c, 2 * b])
    assert "3 arms are compared" in result["notes"][0]


def test_labels_match_loosely_and_incomplete_rows_are_counted():
    groups = pd.Series(["No Mail", "no  mail ", "No Mail", "B", "Ｂ", "b", None, " "])
    result = analyse(groups, pd.Series([1, 2, 3, 4, 6, np.nan, 7, 8]), "NOMAIL")
    assert result["control"] == {"label": "No Mail", "rows": 3, "mean": 2, "std": 1}
    assert result["arms"][0]["relative_change"] == 1.5
    assert (result["rows"], result["left_out"]) == (5, {"no group": 2, "no value": 1})


@pytest.mark.parametrize(
    ("groups", "values", "message"),
    [
        ("bbcc", [1, 2, 3, 4], "--control matches no label.*'b', 'c'"),
        ("aaAA", [1, 2, 3, 4], "at least two arms"),
        ([None, None], [1, 2], "at least two arms"),
        ("aabb", [1, 2, 3, np.nan], "Arm 'b' has too few rows"),
        ("abcdefghijklmnopqrstu", range(21), "21 different labels, and the limit is 20"),
        ("aabb", [1, 2, 3, np.inf], "over 1e100"),
    ],
)
def test_unusable_experiments_get_their_cause(groups, values, message):
    with pytest.raises(UserError, match=message):
        analyse(pd.Series(list(groups)), pd.Series(list(values)), "a")


@pytest.fixture
def run(tmp_path):
    app = typer.Typer()
    app.command()(abtest)

    def invoke(text, *extra):
        path = tmp_path / "users.csv"
        path.write_text(text, encoding="utf-8")
        arguments = [str(path), "--group", "arm", "--value", "spend", "--control", "a", *extra]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return invoke


def test_the_command_reads_a_file_as_saved(run):
    clean = json.loads(run("arm,spend\nA,1.5\nA,2.5\nB,2\nB,4\n", "--json"))
    saved = "\ufeffTest\n\nARM;Spend\nA;1,5\nA;2,5\n\nB;2\nB;4\nB;n/a\nTotal;10\n"
    assert clean["arms"][0]["relative_change"] == 0.5
    assert json.loads(run(saved, "--json")) == clean | {"left_out": {"totals": 1, "no value": 1}}
    assert "4 rows used, 2 left out (totals: 1, no value: 1)" in run(saved)
    assert "relative change  +50.00% (no interval)" in run(saved)


def test_the_command_passes_on_the_file_options(run):
    text = "arm;spend\nA;1.000\nA;3.000\nB;2.000\nB;4.000\nB;ask\n"
    with pytest.raises(DataError, match="--decimal"):
        run(text, "--missing", "ask")
    result = json.loads(run(text, "--missing", "ask", "--decimal", ",", "--json"))
    assert result["control"]["mean"] == 2000


def test_numbered_arms_match_however_they_were_saved():
    result = analyse(pd.Series(["0.0", "0", "1,00", "1E+00"]), pd.Series([1, 3, 4, 6]), "0")
    assert result["arms"][0]["difference"] == 3


def test_labels_stay_text_in_the_terminal(run):
    assert r"\x1b[2J[red]: 2 rows" in run("arm,spend\nA,1\nA,2\n\x1b[2J[red],2\n\x1b[2J[red],4\n")
