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

from adaprl import AdaPRLRegressor, conformal, load
from adaprl.blend import Blend
from adaprl.columns import ColumnEncoder
from adaprl.saved import SavedModel, save_model
from benchmarks.errors import UserError
from benchmarks.own_data import models, shipping
from benchmarks.own_data.contest import Fit, TunedCandidate, budget_warnings, was_improving
from benchmarks.own_data.problem import Roles, read_problem

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = {"plan": "text", "size": "number"}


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
    # The new plan's rows were among the held-out errors, and widen the bounds.
    assert 0.8 < new.spend.between(scores.lower, scores.upper).mean() < 0.95
    assert scores.lower.min() == 0 and scores.prediction.min() >= 0
    np.testing.assert_allclose(load(model).predict_interval(new, 0.8), scores.T[-2:])


def test_the_refitted_model_keeps_the_sigma_that_was_calibrated(sales, write, tmp_path):
    problem = read_problem(write(sales(80)), Roles("revenue"))
    X = problem.test.X
    network = AdaPRLRegressor(max_epochs=3, random_state=0).fit(*problem.training)
    tested = Blend.of_fitted([network], [1.0], False)
    save_model(shipping.refitted(tested, problem), tmp_path / "m")
    mean, sigma = load(tmp_path / "m").estimator.predict(X, return_std=True)
    np.testing.assert_allclose(sigma, network.predict(X, return_std=True)[1], rtol=1e-6)
    assert not np.allclose(mean, network.predict(X))


def test_a_frame_may_spell_a_flag_as_the_file_did():
    model = trees().fit(pd.DataFrame({"garden": [0.0, 1.0] * 30}), [10, 20] * 30)
    saved = SavedModel(model, "y", {"garden": "boolean"})
    spelt = saved.predict(pd.DataFrame({"garden": ["Yes", "no", "TRUE", None]}))
    assert list(spelt) == list(saved.predict(pd.DataFrame({"garden": [1, 0, 1, np.nan]})))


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
    held = [conformal.half_width(conformal.summarise(rng.random(count)), 0.9) for _ in range(400)]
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
    network = TunedCandidate("l2", "L2", {}, [Fit(Noisy(truth, 1, 1), 1)], is_network=True)
    boosting = TunedCandidate("boosting", "Boosting", {}, [Fit(Noisy(truth, noise, 2), 2)])
    assert [part.share for part in shipping.choose([network, boosting], problem, "mse")] == shares


def test_boosting_takes_the_rounds_that_validation_supports(sales, write):
    frame, shape = sales(400), {"max_leaf_nodes": 4, "min_samples_leaf": 4}
    rounds = []
    for revenue in (frame.revenue * 1e-9, np.random.default_rng(0).normal(size=400)):
        parts = read_problem(write(frame.assign(revenue=revenue)), Roles("revenue"))
        model = models._boosting(parts.training, parts.validation, "mse")("", shape, 0)
        rounds.append(model[-1].max_iter)
    assert rounds[0] > 80 and rounds[1] < 30


def test_a_short_budget_and_the_edge_of_a_grid_are_warned_of():
    falling, level = ([{"validation": max(x, 20 - k)} for k in range(20)] for x in (0, 10))
    assert was_improving(falling, 20) and not was_improving(level, 20)
    assert not was_improving(falling, 30)
    chosen = {"values": {"learning_rate": 0.01}, "at_edge": ["learning_rate"], "is_network": True}
    first, second = budget_warnings(
        [TunedCandidate("l2", "L2", {}, [Fit(None, 1, {}, True)], **chosen)]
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
