"""Behaviour that the regressor and the classifier share."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from adaprl.pdl import (
    PairwiseDifferenceClassifier,
    PairwiseDifferenceRegressor,
    PDCDataTransformer,
    ensembles,
    pairs,
)


class Recorder(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weight_, self.batches_ = X, y, sample_weight, []
        return self

    def predict(self, X):
        self.batches_.append(len(X))
        return X[:, -1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        PairwiseDifferenceRegressor(DecisionTreeRegressor(), max_pairs=2000, max_anchors=30),
        PairwiseDifferenceRegressor(Ridge(), max_anchors=30, anchor_weighting="L2"),
        PairwiseDifferenceClassifier(DecisionTreeClassifier(), max_pairs=2000, max_anchors=30),
        PairwiseDifferenceClassifier(
            DecisionTreeClassifier(), max_pairs=2000, use_prior=True, anchor_weighting="KLD"
        ),
    ],
)
def test_scikit_learn_conventions(model):
    reason = "A repeated row adds pairs and may be drawn twice; a weight does neither."
    results = check_estimator(
        model, expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason}
    )
    assert sum(result["status"] == "passed" for result in results) > 45


def test_all_ordered_pairs_by_hand():
    X = np.array([[3], [5]], dtype=np.uint8)
    y = np.array([1, 4], dtype=np.uint8)
    model = PairwiseDifferenceRegressor(Recorder()).fit(X, y, sample_weight=[1, 3])
    assert_array_equal(model.estimator_.X_, [[3, 3, 0], [3, 5, -2], [5, 3, 2], [5, 5, 0]])
    assert_array_equal(model.estimator_.y_, [0, -3, 3, 0])
    assert_array_equal(model.estimator_.weight_, [1, 3, 3, 9])
    assert_array_equal(model.sample_weight_, [0.25, 0.75])


def test_many_rows_are_sampled_and_predicted_in_chunks():
    X = np.arange(20_000.0)[:, None]
    model = PairwiseDifferenceRegressor(Recorder(), random_state=0).fit(X, X[:, 0])
    trained_on = model.estimator_.X_
    assert len(np.unique(trained_on[:, 0] * len(X) + trained_on[:, 1])) == 100_000
    assert_allclose(trained_on[:, :2].mean(axis=0), 10_000, rtol=0.01)
    assert_allclose(model.predict(X[:5000]), X[:5000, 0], atol=1e-8)
    assert sum(model.estimator_.batches_) == 2 * 5000 * 500
    assert 3 * max(model.estimator_.batches_) <= pairs.CHUNK_VALUES


def test_wide_tables_get_fewer_pairs():
    first, _ = pairs.choose_pairs(600, 1000, "auto", np.random.default_rng(0))
    assert len(first) == 2**26 // 3000


def test_too_many_pairs_are_refused():
    with pytest.raises(ValueError, match=r"1,000,000,000,000 pairs.*max_pairs"):
        PairwiseDifferenceRegressor(max_pairs=None).fit(np.zeros((10**6, 1)), np.zeros(10**6))


def test_chunk_size_changes_nothing(case, output, monkeypatch):
    model, X, y, X_val, _ = case
    expected = output(model.fit(X, y), X_val), model.loop_violation(X_val)
    monkeypatch.setattr(pairs, "CHUNK_VALUES", 50)
    assert_allclose(output(model.fit(X, y), X_val), expected[0])
    assert_allclose(model.loop_violation(X_val), expected[1])


def test_zero_weight_anchors_are_never_evaluated():
    X = np.arange(10.0)[:, None]
    model = PairwiseDifferenceRegressor(Recorder()).fit(X, X[:, 0] ** 2)
    model.set_sample_weight([0, 1, 0, 3, 0, 0, 0, 0, 0, 0])
    assert model.predict([[20]]) == pytest.approx((1 + 19) / 4 + (9 + 17) * 3 / 4)
    assert model.estimator_.batches_ == [2, 2]


def test_zero_weight_rows_are_dropped(case, output):
    model, X, y, X_val, _ = case
    weighted = clone(model).fit(X, y, sample_weight=np.arange(len(y)) >= 5)
    assert_allclose(output(weighted, X_val), output(model.fit(X[5:], y[5:]), X_val))


def test_the_seed_fixes_sampling_and_the_default_learner(case, output):
    model, X, y, X_val, _ = case
    model.set_params(estimator=None, max_pairs=60, max_anchors=6)
    first, again, other = (
        output(model.set_params(random_state=seed).fit(X, y), X_val) for seed in (1, 1, 2)
    )
    assert_allclose(first, again)
    assert not np.allclose(first, other)


def test_missing_values_are_left_to_the_base_learner(regression):
    X, y, *_ = regression
    X[3, 1] = np.nan
    model = PairwiseDifferenceRegressor(ensemble.HistGradientBoostingRegressor(max_iter=5)).fit(
        X, y
    )
    assert np.isfinite(model.predict(X)).all()
    with pytest.raises(ValueError, match="NaN"):
        PairwiseDifferenceRegressor(Ridge()).fit(X, y)


def test_frames_are_encoded():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], dtype="Int64"),
            "size": pd.Categorical(["low", "high", "low"], categories=["low", "high"]),
            "town": ["Ulm", None, "Bonn"],
        }
    )
    model = PairwiseDifferenceRegressor(Recorder()).fit(frame, [1, -1, 0])
    assert_array_equal(model.X_anchors_, [[1, 0, 1], [np.nan, 1, -1], [3, 0, 0]])
    # The target is the town's code, and the recorder returns that column's difference.
    assert_allclose(
        model.predict(frame.assign(town=["Bonn", "Ulm", "Kiel"])), [0, 1, -1], atol=1e-9
    )
    with pytest.raises(ValueError, match="'count'"):
        model.predict(frame.assign(count="many"))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["town", "size", "count"]])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_polars_and_arrow_tables_give_what_pandas_gives(case, output, convert):
    model, X, y, *_ = case
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0.5, "up", "down")})
    frame["size"] = pd.Categorical(np.where(X[:, 0] > 0.5, "large", "small"))
    frame.loc[3, "side"] = None
    expected = output(clone(model).fit(frame, y), frame)
    model.fit(convert(frame), y)
    assert_array_equal(output(model, convert(frame)), expected)
    assert_array_equal(output(model, frame), expected)
    assert model.feature_names_in_.tolist() == ["x", "side", "size"]
    transformer = PDCDataTransformer()
    assert_array_equal(transformer.fit_transform(convert(frame)), transformer.fit_transform(frame))


@pytest.mark.parametrize(
    ("learner", "is_compiled"),
    [
        (ensemble.HistGradientBoostingRegressor(max_iter=8), True),
        (ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=[4]), False),
        (ensemble.ExtraTreesRegressor(3), True),
        (ensemble.RandomForestClassifier(3, max_depth=6), True),
    ],
)
def test_compiled_prediction_is_scikit_learns_to_the_last_bit(learner, is_compiled, monkeypatch):
    rng = np.random.default_rng(0)
    # Tenths put many differences on a threshold, where float32 and float64 disagree.
    X = np.column_stack([rng.integers(0, 9, (70, 3)) / 10, np.ones(70), rng.integers(0, 3, 70)])
    y = X[:, 0] + rng.integers(0, 2, 70)
    X[rng.random(X.shape) < 0.1] = np.nan
    if is_classifier(learner):
        model = PairwiseDifferenceClassifier(learner, random_state=0).fit(X[:30], y[:30] > 1)
        by_anchor = model.predict_similarity_samples
    else:
        model = PairwiseDifferenceRegressor(learner, random_state=0).fit(X[:30], y[:30])
        by_anchor = model.predict_samples
    expected = by_anchor(X), model.loop_violation(X)
    monkeypatch.setattr(pairs, "COMPILED_FROM_PAIRS", 0)
    model.estimator_.n_jobs = 2
    assert ensembles.supports(model.estimator_) == is_compiled
    assert_array_equal(by_anchor(X), expected[0])
    # scikit-learn evaluates the pairs of two anchors, and its threads add in any order.
    assert_allclose(model.loop_violation(X), expected[1], rtol=0, atol=1e-14)


@pytest.mark.parametrize("values", [pd.date_range("2020", periods=2), ["a", 1]])
def test_unusable_columns_are_named(regressor, values):
    with pytest.raises(ValueError, match="'odd'"):
        regressor.fit(pd.DataFrame({"odd": values}), [1, 2])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_pairs", 0),
        ("max_pairs", "all"),
        ("max_anchors", 0.5),
        ("anchor_weighting", "l3"),
        ("validation_fraction", 1),
        ("estimator", "tree"),
    ],
)
def test_bad_arguments_are_named(case, name, value):
    model, X, y, *_ = case
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize("weights", [[1, 1], [-1] + [1] * 29, [0] * 30, [np.nan] * 30])
def test_bad_weights_are_named(regressor, regression, weights):
    X, y, *_ = regression
    with pytest.raises(ValueError, match="sample_weight"):
        regressor.fit(X, y, sample_weight=weights)
    with pytest.raises(ValueError, match="sample_weight"):
        regressor.fit(X, y).set_sample_weight(weights)


def test_weights_need_a_learner_that_takes_them():
    with pytest.raises(ValueError, match=r"sample_weight.*KNeighborsRegressor"):
        PairwiseDifferenceRegressor(KNeighborsRegressor()).fit([[0], [1]], [0, 1], [1, 2])


def test_models_survive_pickle_and_skops(case, output):
    model, X, y, *_ = case
    if hasattr(model, "predict_proba"):
        model.set_params(estimator=LogisticRegression(), class_weight="balanced")
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0.5, "up", "down")})
    model.set_params(anchor_weighting="L2").fit(frame, y)
    saved = skops.io.dumps(model)
    untrusted = skops.io.get_untrusted_types(data=saved)
    assert all(name.startswith(("adaprl.pdl.", "sklearn.")) for name in untrusted)
    for copy in (pickle.loads(pickle.dumps(model)), skops.io.loads(saved, trusted=untrusted)):
        assert_array_equal(output(copy, frame), output(model, frame))


def test_the_subpackage_imports_no_torch():
    # A bare parent package leaves out whatever adaprl/__init__.py imports.
    code = """
import importlib.util, sys
sys.modules["adaprl"] = importlib.util.module_from_spec(importlib.util.find_spec("adaprl"))
import adaprl.pdl
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
