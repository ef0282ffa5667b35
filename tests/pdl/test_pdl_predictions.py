"""Predictions and uncertainty against literal, pair-by-pair versions of the formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.semi_supervised import SelfTrainingClassifier

from adaprl.pdl import PairwiseDifferenceClassifier, PairwiseDifferenceRegressor


def test_regressor(regressor, regression, g):
    X, y, X_val, _ = regression
    weights = np.arange(len(y))
    model, x = regressor.fit(X, y).set_sample_weight(weights), X_val[0]
    forward = np.array([g(model, x, a) for a in X])
    samples = y + (forward - [g(model, a, x) for a in X]) / 2
    mean, std = model.predict([x], return_std=True)
    assert_allclose(model.predict_samples([x]), [samples])
    assert_allclose(mean, np.average(samples, weights=weights))
    assert_allclose(std**2, np.cov(samples, aweights=weights, bias=True))
    assert_allclose(model.predict([x], False), np.average(y + forward, weights=weights))


def test_loops_close_for_a_consistent_learner(regression):
    X, y, X_val, _ = regression
    linear = PairwiseDifferenceRegressor(LinearRegression()).fit(X, y)
    constant = PairwiseDifferenceRegressor(DummyRegressor(strategy="constant", constant=2))
    assert_allclose(linear.loop_violation(X_val), 0, atol=1e-9)
    assert_allclose(constant.fit(X, y).loop_violation(X_val), 6)


def test_loops_through_two_anchors(regressor, regression, g):
    X, y, X_val, _ = regression
    model = regressor.fit(X, y).set_sample_weight(np.arange(len(y)) < 2)
    x, a, b = X_val[0], X[0], X[1]
    sums = [g(model, x, p) + g(model, p, q) + g(model, q, x) for p, q in [(a, b), (b, a)]]
    assert_allclose(model.loop_violation([x]) ** 2, np.mean(np.square(sums)))


def test_classifier(classifier, classification, g):
    X, y, X_val, y_val = classification
    weights = np.arange(1, len(y) + 1)
    model, x = classifier.fit(X, y).set_sample_weight(weights), X_val[0]
    prior = np.bincount(y) / len(y)
    similarity = np.array([(g(model, x, a) + g(model, a, x)) / 2 for a in X])
    posteriors = np.array(
        [
            [s if c == own else prior[c] * (1 - s) / (1 - prior[own]) for c in range(3)]
            for s, own in zip(similarity, y, strict=True)
        ]
    )
    mean = np.average(posteriors, axis=0, weights=weights)
    by_class = np.array([np.average(similarity[y == c], weights=weights[y == c]) for c in range(3)])

    assert_allclose(model.predict_similarity_samples([x]), [similarity])
    assert_allclose(model.predict_proba_samples([x]), [posteriors])
    assert_allclose(model.set_params(use_prior=True).predict_proba([x]), [mean])
    model.set_params(use_prior=False)
    assert_allclose(model.predict_proba([x]), [by_class / by_class.sum()])
    assert_allclose(
        model.score_difference([x], y_val[:1]), abs(similarity - (y == y_val[0])).mean()
    )

    split = model.predict_uncertainty([x])
    assert_allclose(split.total, entropy(mean))
    assert_allclose(split.aleatoric, np.average(entropy(posteriors, axis=1), weights=weights))
    variance = np.trace(np.cov(posteriors.T, aweights=weights, bias=True))
    assert_allclose(model.predict_uncertainty([x], "variance").epistemic, variance)


def test_class_loops_by_hand():
    # Five of the nine pairs share a class, and the learner always answers with that share.
    model = PairwiseDifferenceClassifier(DummyClassifier()).fit([[0], [1], [2]], [0, 0, 1])
    assert_allclose(model.loop_violation([[5]]), 3 * (5 / 9) ** 2 * (4 / 9))


def test_a_row_like_no_anchor_gets_the_prior():
    never = DummyClassifier(strategy="constant", constant=0)
    model = PairwiseDifferenceClassifier(never, use_prior=False).fit(np.eye(4), [0, 0, 0, 1])
    assert_allclose(model.predict_proba(np.eye(4)[:1]), [[0.75, 0.25]])


@pytest.mark.parametrize(
    ("counts", "expected"),
    [([4, 40], True), ([5, 40], False), ([4, 8, 8], True), ([4, 8, 9], False)],
)
def test_automatic_prior(counts, expected):
    y = np.repeat(np.arange(len(counts)), counts)
    model = PairwiseDifferenceClassifier(DummyClassifier()).fit(y[:, None], y)
    assert model.decide_use_prior() is expected


@pytest.mark.parametrize("labels", [["cat", "dog", "eel"], ["1", "2", "10"], [-1, 5, 20]])
def test_labels_come_back(classifier, labels):
    X, y = np.repeat([[0], [5], [9]], 3, axis=0), np.repeat(labels, 3)
    model = classifier.fit(X, y).learn_anchor_weights(X + 0.1, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], y)


def test_a_learner_without_probabilities_votes(classification):
    X, y, X_val, _ = classification
    model = PairwiseDifferenceClassifier(RidgeClassifier(class_weight="balanced")).fit(X, y)
    assert set(model.predict_similarity_samples(X_val).flat) - {0.5} == {0, 1}


def test_class_weight_scales_the_odds(classifier, classification):
    X, y, X_val, _ = classification
    plain, tilted = (
        classifier.set_params(class_weight={0: weight}).fit(X, y).predict_proba(X_val)
        for weight in (1, 7)
    )
    assert_allclose(tilted[:, 0] / tilted[:, 1], 7 * plain[:, 0] / plain[:, 1])


def test_anchors_are_stratified(classifier):
    y = np.repeat([0, 1, 2], [60, 30, 1])
    model = classifier.set_params(max_anchors=10).fit(y[:, None], y)
    assert_array_equal(np.bincount(model.y_anchors_), [6, 3, 1])
    with pytest.raises(ValueError, match="max_anchors=2"):
        classifier.set_params(max_anchors=2).fit(y[:, None], y)


def test_self_training_pseudo_labels(classifier):
    X, y = load_iris(return_X_y=True)
    labelled = np.arange(len(y)) % 5 == 0
    model = SelfTrainingClassifier(classifier, max_iter=2).fit(X, np.where(labelled, y, -1))
    added = model.labeled_iter_ > 0
    assert added.sum() > 60
    assert np.mean(model.transduction_[added] == y[added]) > 0.9
