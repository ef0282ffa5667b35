from unittest.mock import Mock
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    cross_val_score,
    train_test_split,
)
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from adaprl.pdl import WEIGHTING_METHODS, PairwiseDifferenceClassifier, PairwiseDifferenceRegressor
from benchmarks.errors import UserError
from benchmarks.harness.options import StudyOptions
from benchmarks.pdl import datasets, runner
from benchmarks.report import pdl_page
from benchmarks.studies import tasks
from data_prep import DataError

SETTINGS = {"learner": "decision_tree", "repeats": 1, "folds": 2, "max_pairs": None, "seed": 3}


@pytest.mark.parametrize("tuned", [False, True])
def test_classification_scores_match_scikit_learn(tuned, monkeypatch):
    monkeypatch.setitem(runner.GRIDS, "decision_tree", {"max_depth": [1, 3]})
    X, y = (part[::3] for part in load_wine(return_X_y=True, as_frame=True))
    scores = runner.cross_validate(X, y.astype(str), "classification", tuned=tuned, **SETTINGS)
    alone = DecisionTreeClassifier(class_weight="balanced", random_state=3)
    paired = PairwiseDifferenceClassifier(alone, use_prior=True)
    if tuned:
        alone = GridSearchCV(alone, {"max_depth": [1, 3]}, cv=3)
        paired = GridSearchCV(paired, {"estimator__max_depth": [1, 3]}, cv=3)
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=1, random_state=3)
    assert list(scores) == ["alone", "pdl"]
    for name, model in {"alone": alone, "pdl": paired}.items():
        assert_allclose(
            scores[name], cross_val_score(model, scale(X), y, cv=folds, scoring="f1_macro")
        )


def test_regression_scores_match_the_estimator(regression):
    _, _, X, y = regression
    scores = runner.cross_validate(
        pd.DataFrame(X), pd.Series(y), "regression", tuned=False, **SETTINGS
    )
    assert list(scores) == ["alone", "pdl", "uniform", *WEIGHTING_METHODS]
    # The runner's own rounding, which decides ties between anchors equally near a centroid.
    table = runner._numeric_table(pd.DataFrame(X))
    assert_allclose(table, scale(X))
    X = table
    train, test = next(RepeatedKFold(n_splits=2, n_repeats=1, random_state=3).split(X))
    fit, val = train_test_split(train, test_size=0.3, random_state=3)
    tree = DecisionTreeRegressor(random_state=3)
    model = PairwiseDifferenceRegressor(tree)

    def error(fitted):
        return pytest.approx(mean_absolute_error(y[test], fitted.predict(X[test])))

    assert scores["alone"][0] == error(tree.fit(X[train], y[train]))
    assert scores["pdl"][0] == error(model.fit(X[train], y[train]))
    assert scores["uniform"][0] == error(model.fit(X[fit], y[fit]))
    for method in WEIGHTING_METHODS:
        assert scores[method][0] == error(model.learn_anchor_weights(X[val], y[val], method=method))


def test_nominal_columns_and_a_pair_budget():
    y = pd.Series(["no", "yes"] * 15, dtype="category")
    X = pd.DataFrame({"answer": y, "constant": np.ones(30)})
    settings = {**SETTINGS, "repeats": 2, "max_pairs": 100}
    assert runner.cross_validate(X, y, "classification", tuned=False, **settings)["pdl"] == [1] * 4


def test_grids_have_the_published_sizes_and_valid_names():
    sizes = [len(ParameterGrid(runner.GRIDS[name])) for name in runner.CLASSES]
    assert sizes == [1000, 1000, 96, 486, 648, 350, 900]
    for name, (classifier, _) in runner.CLASSES.items():
        assert set(runner.GRIDS[name]) <= set(classifier().get_params())


def test_an_unknown_learner_is_named():
    with pytest.raises(UserError, match="svm"):
        runner.cross_validate(
            None, None, "regression", tuned=False, **{**SETTINGS, "learner": "svm"}
        )


def test_id_lists():
    assert len(set(datasets.CLASSIFICATION_IDS)) == 99
    assert len(set(datasets.REGRESSION_IDS)) == 231


def test_load_asks_by_id_and_caches(monkeypatch, tmp_path):
    X, y = pd.DataFrame({"a": [1]}), pd.Series([2])
    fetch = Mock(return_value=(X, y))
    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    loaded = datasets.load_openml(61, tmp_path)
    assert loaded[0] is X and loaded[1] is y
    fetch.assert_called_once_with(
        data_id=61, data_home=str(tmp_path), as_frame=True, return_X_y=True
    )


@pytest.mark.parametrize(
    "outcome", [URLError("no route"), ValueError("checksum"), [(pd.DataFrame(), None)]]
)
def test_load_failures_are_data_errors(monkeypatch, tmp_path, outcome):
    monkeypatch.setattr("sklearn.datasets.fetch_openml", Mock(side_effect=outcome))
    with pytest.raises(DataError, match="data set 61"):
        datasets.load_openml(61, tmp_path)


@pytest.mark.parametrize("use_prior", [None, "auto"])
@pytest.mark.parametrize("profile", ["cpu", "paper"])
def test_the_talks_best_classifier_is_planned_once_per_table_and_averaging(profile, use_prior):
    planned = [spec.settings for spec in tasks.pdl(StudyOptions(profile))]
    classifying = [run for run in planned if run["task"] == "classification"]
    led = [
        run["table"]
        for run in classifying
        if (run["learner"], run.get("use_prior")) == ("extra_trees", use_prior)
    ]
    assert led and sorted(led) == sorted({run["table"] for run in classifying})


def test_only_the_talks_posterior_misses_a_rare_class_whose_pairs_are_all_judged_rightly():
    # For a row of the rare class the posterior is 0.12 + 2 * 0.44 * 0.12 / 0.56 = 0.31, against
    # 0.35 for each other class. So its 6 rows in a fold of 50 all go to one class of 22.
    y = pd.Series([0] * 44 + [1] * 44 + [2] * 12)
    X = pd.DataFrame({"class": y})
    talk, default = (
        runner.cross_validate(X, y, "classification", tuned=False, **SETTINGS, **averaging)["pdl"]
        for averaging in ({}, {"use_prior": "auto"})
    )
    assert default == [1, 1]
    assert_allclose(talk, (1 + 44 / 50 + 0) / 3)


@pytest.mark.parametrize(("rival_f1", "verdict"), [(0.7, "holds"), (0.9, "fails")])
def test_the_best_classifier_must_lead_every_other(rival_f1, verdict):
    def tables(*scores):
        return {str(k): {"pdl": score} for k, score in enumerate(scores)}

    scores = {
        "extra_trees": tables(0.79, 0.80, 0.81),
        "decision_tree": tables(0.6, 0.6, 0.6),
        "bagging": tables(rival_f1, rival_f1, rival_f1),
    }
    assert pdl_page._other_claims(scores, {}).rows[0][1] == verdict


@pytest.mark.parametrize(
    ("task", "claimed"), [("classification", True), ("classification-default", False)]
)
def test_the_talks_gain_stands_beside_its_own_averaging_alone(task, claimed):
    scores = {"extra_trees": {str(k): {"alone": 0.5, "pdl": 0.6 + k / 100} for k in range(3)}}
    (row,) = pdl_page._classification(task, scores, comparable=True).rows
    assert "+11.00" in row and ("+1.60" in row) == claimed


def test_a_gain_in_f1_is_given_in_points_and_one_in_mae_in_percent():
    tables = {"bagging": {str(k): {"alone": 0.5, "pdl": 0.4} for k in range(3)}}
    scores = {"classification": tables, "classification-default": {}, "regression": tables}
    in_f1, _, in_mae = pdl_page._conclusion(scores, "three tables")
    assert "hurts by 10.00 points with bagged trees" in in_f1 and "helps by 20.00%" in in_mae
    assert "Gain (points)" in pdl_page._classification("classification", tables, False).headers


def test_every_learner_has_a_title():
    assert pdl_page._TITLES.keys() == runner.CLASSES.keys()
