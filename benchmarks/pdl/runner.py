"""The protocol of the PDL study: base learners alone and wrapped, scored fold by fold."""

from functools import partial
from math import isqrt
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.metrics import f1_score, mean_absolute_error
from sklearn.model_selection import (
    GridSearchCV,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    train_test_split,
)
from sklearn.preprocessing import StandardScaler

from adaprl.pdl import (
    WEIGHTING_METHODS,
    PairwiseDifferenceClassifier,
    PairwiseDifferenceRegressor,
)
from adaprl.pdl.weights import AbsoluteError, learn_weights
from benchmarks.errors import UserError
from benchmarks.pdl import GRIDS, INNER_FOLDS, LEARNERS, VALIDATION_SHARE

Task = Literal["classification", "regression"]

# name: (classifier, regressor)
CLASSES: dict[str, tuple[type, type]] = {
    "extra_trees": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
    "random_forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "bagging": (ensemble.BaggingClassifier, ensemble.BaggingRegressor),
    "hist_boosting": (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
    ),
    "extra_tree": (tree.ExtraTreeClassifier, tree.ExtraTreeRegressor),
    "decision_tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
    "boosting": (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
}


def cross_validate(
    X: pd.DataFrame,
    y: pd.Series,
    task: Task,
    *,
    learner: str,
    repeats: int,
    folds: int,
    tuned: bool,
    max_pairs: int | None,
    seed: int,
    use_prior: bool | str = True,
) -> dict[str, list[float]]:
    """Return the test scores per fold: macro F1 for classification, MAE for regression.

    "alone" and "pdl" train on the whole training fold. Regression adds "uniform" and each
    weighting: one model, trained without the 30% of the fold on which the weights are learnt.
    `tuned` and `use_prior` affect classification only, as the talk tunes no regressor.

    `max_pairs=None` is the talk's protocol, with all pairs and every row an anchor. A number also
    caps the anchors at its square root, or predicting would cost more than training.
    """
    if learner not in LEARNERS:
        raise UserError(f"Unknown learner {learner!r}. Choose from {', '.join(LEARNERS)}.")
    classifies = task == "classification"
    features = _numeric_table(X)
    target = pd.factorize(y, sort=True)[0] if classifies else y.to_numpy(dtype=float)
    splitter = (RepeatedStratifiedKFold if classifies else RepeatedKFold)(
        n_splits=folds, n_repeats=repeats, random_state=seed
    )
    base = CLASSES[learner][0 if classifies else 1](random_state=seed)
    metric = partial(f1_score, average="macro") if classifies else mean_absolute_error
    settings: dict[str, Any] = {
        "max_anchors": None if max_pairs is None else isqrt(max_pairs),
        "max_pairs": max_pairs,
        "random_state": seed,
    }

    scores: dict[str, list[float]] = {}
    for train, test in splitter.split(features, target):
        fold = (features[train], target[train], features[test])
        if classifies:
            grid = GRIDS[learner] if tuned else None
            predictions = _classify(base, settings | {"use_prior": use_prior}, grid, *fold)
        else:
            predictions = _regress(base, settings, *fold)
        for name, predicted in predictions.items():
            scores.setdefault(name, []).append(float(metric(target[test], predicted)))
    return scores


def _numeric_table(X: pd.DataFrame) -> np.ndarray:
    """Standardise numbers and number the categories, before splitting as the talk does."""
    return np.column_stack(
        [
            StandardScaler().fit_transform(column.to_numpy(dtype=float, na_value=np.nan)[:, None])
            if is_numeric_dtype(column)
            else pd.factorize(column, sort=True)[0]
            for _, column in X.items()
        ]
    )


def _classify(
    base: Any,
    settings: dict[str, Any],
    grid: dict[str, list] | None,
    X: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray,
) -> dict[str, np.ndarray]:
    alone = clone(base)
    # Pairs need balanced weights; the plain learner gets them too, so that only pairing differs.
    if "class_weight" in alone.get_params():
        alone.set_params(class_weight="balanced")
    paired = PairwiseDifferenceClassifier(clone(alone), **settings)
    if grid is not None:
        nested = {f"estimator__{name}": values for name, values in grid.items()}
        alone = GridSearchCV(alone, grid, cv=INNER_FOLDS, scoring="accuracy")
        paired = GridSearchCV(paired, nested, cv=INNER_FOLDS, scoring="accuracy")
    return {"alone": alone.fit(X, y).predict(X_test), "pdl": paired.fit(X, y).predict(X_test)}


def _regress(
    base: Any, settings: dict[str, Any], X: np.ndarray, y: np.ndarray, X_test: np.ndarray
) -> dict[str, np.ndarray]:
    paired = PairwiseDifferenceRegressor(base, **settings)
    predictions = {
        "alone": clone(base).fit(X, y).predict(X_test),
        "pdl": paired.fit(X, y).predict(X_test),
    }
    X_fit, X_val, y_fit, y_val = train_test_split(
        X, y, test_size=VALIDATION_SHARE, random_state=settings["random_state"]
    )
    paired.fit(X_fit, y_fit)
    loss = AbsoluteError(paired.predict_samples(X_val), y_val)
    by_anchor = paired.predict_samples(X_test)
    predictions["uniform"] = by_anchor.mean(axis=1)
    for method in WEIGHTING_METHODS:
        predictions[method] = by_anchor @ learn_weights(loss, paired.X_anchors_, method)
    return predictions
