"""Anchor weights against linear programming, SLSQP and hand-worked cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, minimize
from scipy.special import rel_entr
from sklearn.base import clone

from adaprl.pdl import WEIGHTING_METHODS
from adaprl.pdl.weights import AbsoluteError, learn_weights


def problem(seed, rows=30, anchors=10):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=rows)
    noise = rng.normal(size=(rows, anchors)) * rng.uniform(0.5, 2, anchors)
    return y[:, None] + rng.normal(size=(rows, 1)) + noise, y


def mae(S, y, w):
    return np.abs(S @ w - y).mean()


def linear_programme(S, y, cost):
    """The least mae + cost @ w on the simplex."""
    m, k = S.shape
    constraints = np.block([[S, -np.eye(m), np.eye(m)], [np.ones(k), np.zeros(2 * m)]])
    return linprog(np.r_[cost, np.full(2 * m, 1 / m)], A_eq=constraints, b_eq=np.r_[y, 1]).fun


def slsqp(objective, start, groups):
    totals = {"type": "eq", "fun": lambda w: np.bincount(groups, w - start)}
    bounds = [(0, 1)] * len(start)
    return minimize(objective, start, bounds=bounds, constraints=totals, tol=1e-9).fun


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_unpenalised_weights_are_optimal_in_any_unit(seed, unit):
    S, y = problem(seed, anchors=25)
    w = learn_weights(AbsoluteError(S * unit, y * unit), None, "Optimize")
    assert mae(S, y, w) == pytest.approx(linear_programme(S, y, np.zeros(25)), rel=1e-3)
    assert (w == 0).any()


@pytest.mark.parametrize("seed", range(4))
def test_l1_reaches_the_global_optimum(seed):
    S, y = problem(seed)
    strength = 0.1 * mae(S, y, np.full(10, 0.1))
    best = min(strength + linear_programme(S, y, -strength * leader) for leader in np.eye(10))
    w = learn_weights(AbsoluteError(S, y), None, "L1")
    assert mae(S, y, w) + strength * (1 - w.max()) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(
    ("method", "options", "penalty"),
    [
        ("L2", {}, lambda w: 0.1 * np.linalg.norm(w)),
        ("L2", {"l2_lambda": 2}, lambda w: 2 * np.linalg.norm(w)),
        ("L2", {"l2_lambda": 2, "penalty_form": "talk"}, lambda w: 2 * w @ w),
        ("KLD", {}, lambda w: 0.005 * rel_entr(abs(w), 0.1).sum()),
        ("KLD", {"penalty_form": "talk"}, lambda w: 0.05 * rel_entr(abs(w), 0.1).sum()),
        ("L1L2", {}, lambda w: 0.05 * (1 - w.max()) + 0.025 * np.linalg.norm(w)),
    ],
)
def test_penalised_weights_match_slsqp(method, options, penalty):
    S, y = problem(0)
    uniform = np.full(10, 0.1)

    def objective(w):
        return mae(S, y, w) + mae(S, y, uniform) * penalty(w)

    w = learn_weights(AbsoluteError(S, y), None, method, **options)
    assert objective(w) <= 1.001 * slsqp(objective, uniform, np.zeros(10, dtype=int))


@pytest.mark.parametrize("use_prior", [True, False])
def test_class_weights_match_slsqp(classifier, classification, use_prior):
    X, y, X_val, y_val = classification
    model = classifier.set_params(use_prior=use_prior).fit(X[:12], y[:12])
    uniform = np.full(12, 1 / 12)

    def brier(w):
        probabilities = model.set_sample_weight(abs(w)).predict_proba(X_val)
        return np.square(probabilities - np.eye(3)[y_val]).sum(axis=1).mean()

    before = brier(uniform)

    def objective(w):
        return brier(w) + before * 0.1 * np.linalg.norm(w)

    w = model.learn_anchor_weights(X_val, y_val).sample_weight_
    assert objective(w) <= 1.001 * slsqp(objective, uniform, y[:12]) < objective(uniform)
    assert_allclose(np.bincount(y[:12], w), model.prior_)


@pytest.mark.parametrize(
    ("method", "votes"),
    [
        ("NegativeError", [2, 0, 3]),
        ("InverseError", [1 / 2.0001, 1 / 4.0001, 1 / 1.0001]),
        ("OrderedVoting", [2, 1, 3]),
    ],
)
def test_heuristics_by_hand(method, votes):
    loss = AbsoluteError(np.array([[2.0, -4, 1]]), np.zeros(1))
    assert_allclose(learn_weights(loss, None, method), np.divide(votes, sum(votes)))


def test_clustering_takes_the_middle_of_each_cluster(regressor):
    X = np.array([0, 1, 2, 50, 51, 52, 100, 101, 102])[:, None]
    model = regressor.fit(X, X[:, 0]).learn_anchor_weights(method="KMeansClusterCenters")
    assert_allclose(model.sample_weight_, [0, 1 / 3, 0] * 3)


def test_pruning_backs_off_until_a_tenth_of_the_anchors_remain():
    loss = AbsoluteError(*problem(0, rows=60, anchors=30))
    assert np.count_nonzero(learn_weights(loss, None, "L1", l1_lambda=50)) == 1
    assert np.count_nonzero(learn_weights(loss, None, "ExtremeWeightPruning", l1_lambda=50)) >= 3


@pytest.mark.parametrize("method", ["L2", "L1", "NegativeError"])
def test_perfect_anchors_stay_equal(method):
    loss = AbsoluteError(np.ones((3, 4)), np.ones(3))
    assert_allclose(learn_weights(loss, None, method), 0.25)


def test_a_validation_weight_is_a_repeat():
    S, y = problem(0)
    counts = np.arange(len(y)) % 3 + 1
    w = np.full(10, 0.1)
    repeated = mae(S.repeat(counts, axis=0), y.repeat(counts), w)
    assert AbsoluteError(S, y, counts)(w)[0] == pytest.approx(repeated)


@pytest.mark.parametrize("method", WEIGHTING_METHODS)
def test_fit_learns_on_the_rows_it_holds_out(case, method):
    model, X, y, *_ = case
    inside = clone(model).set_params(anchor_weighting=method).fit(X, y)
    held_out = ~np.isin(X[:, 0], inside.X_anchors_[:, 0])
    assert held_out.sum() == (0 if method == "KMeansClusterCenters" else round(0.3 * len(y)))
    weights = inside.sample_weight_
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    inside.set_sample_weight(None).learn_anchor_weights(X[held_out], y[held_out], method=method)
    assert_array_equal(inside.sample_weight_, weights)
    assert_array_equal(
        inside.estimator_.tree_.value, model.fit(X[~held_out], y[~held_out]).estimator_.tree_.value
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"method": "l2"}, "method"),
        ({"l2_lambda": -1}, "l2_lambda"),
        ({"alpha": 1}, "alpha"),
        ({"penalty_form": "paper"}, "penalty_form"),
        ({"method": "InverseError", "l1_lambda": 1}, "l1_lambda"),
        ({"y_val": None}, "y_val"),
        ({"y_val": np.full(40, 9)}, "y_val"),
    ],
)
def test_bad_options_are_named(classifier, classification, options, named):
    X, y, X_val, y_val = classification
    with pytest.raises(ValueError, match=named):
        classifier.fit(X, y).learn_anchor_weights(**{"X_val": X_val, "y_val": y_val, **options})


def test_validating_on_the_anchors_warns(regressor, regression):
    X, y, *_ = regression
    with pytest.warns(UserWarning, match="held-out"):
        regressor.fit(X, y).learn_anchor_weights(X, y)


def test_a_higher_validation_loss_warns(regressor):
    # The anchors predict 0 and 10, and the rule drops the second.
    model = regressor.fit([[0], [0]], [0, 10])
    with pytest.warns(UserWarning, match="from 1 to 4"):
        model.learn_anchor_weights([[1]], [4], method="NegativeError")
