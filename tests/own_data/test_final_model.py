import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from adaprl import AdaPRLRegressor, load
from adaprl.blend import Blend
from adaprl.columns import ColumnEncoder
from adaprl.saved import SavedModel, save_model, summarise_errors
from benchmarks.common.baselines import fit_boosting
from benchmarks.errors import UserError
from benchmarks.harness.tuning import Choice
from benchmarks.own_data.compare import choose_shares, compare_table, final_model
from benchmarks.own_data.models import TableModels
from benchmarks.own_data.problem import Roles, read_problem
from benchmarks.own_data.selection import (
    Fit,
    Methods,
    TunedCandidate,
    budget_warnings,
    tune_and_repeat,
    was_improving,
)

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = {"plan": "text", "size": "number"}


@pytest.fixture(autouse=True)
def _few_trees(monkeypatch):
    monkeypatch.setattr("benchmarks.own_data.models.MOST_ROUNDS", 60)
    shape = {"max_leaf_nodes": (4,), "min_samples_leaf": (4,)}
    monkeypatch.setattr("benchmarks.own_data.models.BOOSTING_GRID", shape)


def trees():
    return make_pipeline(ColumnEncoder(), HistGradientBoostingRegressor(max_iter=9))


def test_the_saved_model_knows_the_latest_rows_and_bounds_new_ones(adaprl, write, tmp_path):
    def orders(rows, seed):
        rng = np.random.default_rng(seed)
        size = rng.uniform(0, 10, rows)
        return pd.DataFrame({"size": size, "spend": (size + rng.normal(0, 1, rows)).clip(0)})

    # The new plan appears in the test part alone, and in few rows of it.
    known = orders(1000, 0).assign(number=range(1000), plan="old")
    known.loc[975:, "plan"], known.loc[975:, "spend"] = "new", known.spend + 30
    words = ("--time", "number", "--method", "boosting", "--seeds", 2, "--steps", 150)
    model = tmp_path / "m"
    run = adaprl(
        "compare", write(known), "--target", "spend", *words, "--save", model, "--out", tmp_path
    )
    assert "refitted on all 1,000 rows" in run.stdout and "honest estimate" in run.stdout
    assert load(model).predict(pd.DataFrame({"size": [5], "plan": "new"})) > 15

    new = orders(2000, 1).assign(plan="old")
    printed = adaprl("predict", model, write(new), "--interval", 0.8).stdout
    scores = pd.read_csv(io.StringIO(printed))
    # The new plan's rows were among the test errors, and widen the bounds.
    assert 0.8 < new.spend.between(scores.lower, scores.upper).mean() < 0.95
    assert scores.lower.min() == 0 and scores.prediction.min() >= 0
    np.testing.assert_allclose(load(model).predict_interval(new, 0.8), scores.T[-2:])


def test_the_refitted_model_keeps_the_sigma_that_was_calibrated(sales, write, tmp_path):
    problem = read_problem(write(sales(80)), Roles("revenue"), at_random=True)
    X = problem.test.X
    models = TableModels(problem.training, problem.validation, "mse", 4, Methods())
    tuned = tune_and_repeat([x for x in models.candidates() if x.name == "l2+adaprl"], 1, print)
    network = tuned[0].fits[0].model
    save_model(final_model(tuned, models, problem)[1], tmp_path / "m")
    mean, sigma = load(tmp_path / "m").estimator.predict(X, return_std=True)
    np.testing.assert_allclose(sigma, network.predict(X, return_std=True)[1], rtol=1e-6)
    assert not np.allclose(mean, network.predict(X))


def test_a_blend_is_the_weighted_mean_and_survives_its_file(sales, tmp_path):
    frame = sales().assign(revenue=lambda rows: rows.revenue - 60)
    frame.loc[::9, "size"] = np.nan
    X, members = frame[list(KINDS)], [DummyRegressor(), AdaPRLRegressor(max_epochs=3), trees()]
    members[1].set_params(random_state=0)
    blend = Blend(members, [0.2, 0.3, 0.5], non_negative=True).fit(X, frame.revenue)
    each = np.array([member.predict(X) for member in blend.members_])
    expected = np.maximum([0.2, 0.3, 0.5] @ each, 0)
    save_model(SavedModel(blend, "revenue", KINDS, errors=[1, 2, 3]), tmp_path / "m")
    save_model(load(tmp_path / "m"), tmp_path / "again")
    loaded = load(tmp_path / "again")
    np.testing.assert_allclose(loaded.estimator.predict(X), expected)
    np.testing.assert_allclose(clone(loaded.estimator).fit(X, frame.revenue).predict(X), expected)
    sigma = blend.members_[1].predict(X, return_std=True)[1]
    np.testing.assert_allclose(loaded.predict_interval(X, 0.5)[1], expected + 2 * sigma)
    with pytest.raises(ValueError, match=r"3 held-out errors support a level of at most 0\.75"):
        loaded.predict_interval(X, 0.9)


@pytest.mark.parametrize("count", [19, 200, 5000])
def test_a_bound_holds_its_level_of_new_errors(count):
    rng = np.random.default_rng(0)
    saved = [
        SavedModel(None, "y", {}, errors=summarise_errors(x)) for x in rng.random((400, count))
    ]
    held = [each.half_width(0.9) for each in saved]
    assert np.mean(held) == pytest.approx(0.9, abs=0.01)


class Noisy:
    """Right but for noise of its own."""

    def __init__(self, truth, size, seed):
        noise = np.random.default_rng(seed).normal(0, size, len(truth))
        self.predict = lambda X: (truth + noise)[X.index - 2]


@pytest.mark.parametrize(("noise", "shares"), [(1, [0.5, 0.5]), (20, [1.0])])
def test_validation_decides_whether_to_blend(noise, shares, sales, write):
    frame = sales(1000)
    problem, truth = read_problem(write(frame), Roles("revenue")), frame.revenue.to_numpy()
    network = TunedCandidate("l2", "L2", [Fit(Noisy(truth, 1, 1), 1)], is_network=True)
    boosting = TunedCandidate("boosting", "Boosting", [Fit(Noisy(truth, noise, 2), 2)])
    chosen = choose_shares([network, boosting], 1, problem.validation, "mse")
    assert [share for _, share in chosen] == shares


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_boosting_keeps_the_rounds_up_to_its_best_on_validation(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = scale * (X[:, 0] + rng.normal(size=200))
    whole = HistGradientBoostingRegressor(max_iter=60).fit(X[:120], y[:120])
    stages = np.array(list(whole.staged_predict(X[120:])))
    best = np.square(stages - y[120:]).mean(axis=1).argmin()
    kept = fit_boosting((X[:120], y[:120], None), (X[120:], y[120:], None), 20, max_iter=60)
    assert 5 < kept.max_iter == best + 1 < 50
    np.testing.assert_array_equal(kept.predict(X[120:]), stages[best])


def test_a_short_budget_and_the_edge_of_a_grid_are_warned_of():
    falling, level = ([{"validation": max(x, 20 - k)} for k in range(20)] for x in (0, 10))
    assert was_improving(falling, 20) and not was_improving(level, 20)
    assert not was_improving(falling, 30)
    chosen = Choice({"learning_rate": 0.01}, at_edge=["learning_rate"])
    first, second = budget_warnings(
        [TunedCandidate("l2", "L2", [Fit(None, 1, {}, True)], chosen, is_network=True)]
    )
    assert "Raise --steps" in first and "learning_rate=0.01 for L2" in second


def test_a_version_1_model_refuses_an_interval(adaprl):
    with pytest.raises(UserError, match=r"format 1.*Save it again"):
        adaprl(
            "predict", FIXTURES / "version-1.model", FIXTURES / "version-1.csv", "--interval", 0.9
        )


def test_a_version_2_model_still_gives_its_scores(adaprl):
    """The file is as format 2 wrote it. Never regenerate it."""
    rows = FIXTURES / "version-2.csv"
    printed = adaprl("predict", FIXTURES / "version-2.model", rows, "--interval", 0.8).stdout
    expected = pd.read_csv(rows)[["prediction", "sigma", "lower", "upper"]]
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)), expected, rtol=1e-6)


def test_trees_are_scored_without_torch(sales, write, tmp_path):
    frame = sales()
    blend = Blend([trees()], [1.0]).fit(frame[list(KINDS)], frame.revenue)
    save_model(SavedModel(blend, "revenue", KINDS), tmp_path / "m")
    code = """
import sys
from benchmarks.cli import app
app(sys.argv[1:], standalone_mode=False)
sys.exit(bool({"torch", "skops"} & set(sys.modules)))
"""
    subprocess.run(
        [sys.executable, "-c", code, "predict", tmp_path / "m", write(frame)], check=True
    )


def test_a_drift_in_the_validation_period_does_not_stop_the_saved_model_early(sales, write):
    # The level returns to its mean for validation, where a constant is best, and then moves on.
    level = np.repeat([0, 60, 30, 90, 90], [60, 60, 40, 20, 20])
    frame = sales(200)[["day", "revenue"]].assign(revenue=lambda x: level + x.revenue / 50)
    problem = read_problem(write(frame), Roles("revenue"))
    _, model = compare_table(problem, "mse", 2, 20, Methods(named=["boosting"]), print, save=True)
    assert model.predict(pd.DataFrame({"day": ["2024-04-15"]})) > 60
