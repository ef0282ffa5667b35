"""The estimators that `compare` tries on a table."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline, make_pipeline

from adaprl.columns import ColumnEncoder
from adaprl.estimator import AdaPRLRegressor, auto_batch_size
from adaprl.pdl import PairwiseDifferenceRegressor
from adaprl.rows import Rows
from benchmarks.harness.domain import Protocol, Settings
from benchmarks.harness.methods import parse_method
from benchmarks.own_data.contest import CONSTANT, LOSSES, Entrant, Fit, loss_grid

PROTOCOL = Protocol({}, seeds=5, alphas=(0.05, 0.2, 0.8), seconds=2)
MOST_EPOCHS = 200
BOOSTING_ROUNDS = (10, 30, 100, 300)
PDL_MOST_TRAINING_ROWS = 600
PDL_MOST_FEATURES = 100

Maker = Callable[[Settings, int], Any]


def entrants(training: Rows, validation: Rows, metric: str, steps: int) -> list[Entrant]:
    def fitter(make: Maker) -> Callable[[Settings, int], Fit]:
        def fit(settings: Settings, seed: int) -> Fit:
            model = fit_model(make(settings, seed), training, validation)
            errors = losses(model.predict(validation.X), validation.y, metric)
            return Fit(model, float(np.average(errors, weights=validation.weight)))

        return fit

    rows, columns = training.X.shape
    schedule = _schedule(rows, steps) | {"monitor": metric}
    found = [
        Entrant(name, title, fitter(partial(network, name, schedule)), loss_grid(name, PROTOCOL))
        for name, title in LOSSES.items()
    ]
    rounds = {"max_iter": BOOSTING_ROUNDS}
    boosting = fitter(partial(_boosting, metric, rows))
    found.append(Entrant("boosting", "Gradient boosting", boosting, dict(rounds)))
    if rows <= PDL_MOST_TRAINING_ROWS and columns <= PDL_MOST_FEATURES:
        found.append(Entrant("pdl", "PDL", fitter(_pdl)))
    constant = fitter(lambda *_: DummyRegressor(strategy="mean" if metric == "mse" else "median"))
    return [*found, Entrant(CONSTANT, "Constant", constant, seeded=False)]


def network(method: str, schedule: Settings, settings: Settings, seed: int) -> AdaPRLRegressor:
    """The estimator that trains on the objective of one of the harness's methods."""
    parsed = parse_method(method)
    options: dict[str, Any] = {"alpha": 0.0, **schedule, **settings}
    return AdaPRLRegressor(
        base=parsed.names[0], uncertainty=parsed.auxiliary, random_state=seed, **options
    )


def fit_model(model: Any, training: Rows, validation: Rows) -> Any:
    X, y, weight = training
    if isinstance(model, AdaPRLRegressor):
        X_val, y_val, weight_val = validation
        return model.fit(X, y, weight, X_val=X_val, y_val=y_val, sample_weight_val=weight_val)
    step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
    # Boosting stops splitting where the weights sum to little, so they are given a mean of 1.
    options = {} if weight is None else {f"{step}sample_weight": weight / weight.mean()}
    return model.fit(X, y, **options)


def losses(prediction: np.ndarray, target: np.ndarray, metric: str) -> np.ndarray:
    return np.square(prediction - target) if metric == "mse" else np.abs(prediction - target)


def constructor(model: Any) -> str:
    """Python, on one line, that builds the model unfitted."""
    if isinstance(model, Pipeline):
        return f"make_pipeline({', '.join(constructor(step) for _, step in model.steps)})"
    return " ".join(model.__repr__(N_CHAR_MAX=sys.maxsize).split())


def _schedule(rows: int, steps: int) -> dict[str, Any]:
    """Whole epochs of about `steps` steps in all. Counting steps, not seconds, lets runs repeat."""
    batch_size = auto_batch_size(rows)
    epochs = min(MOST_EPOCHS, max(1, steps // math.ceil(rows / batch_size)))
    return {"batch_size": batch_size, "max_epochs": epochs, "patience": max(3, epochs // 6)}


def _boosting(metric: str, rows: int, settings: Settings, seed: int) -> Pipeline:
    trees = HistGradientBoostingRegressor(
        loss="squared_error" if metric == "mse" else "absolute_error",
        min_samples_leaf=min(20, max(2, rows // 20)),
        max_features=0.8,
        early_stopping=False,
        random_state=seed,
        **settings,
    )
    return make_pipeline(ColumnEncoder(), trees)


def _pdl(settings: Settings, seed: int) -> Pipeline:
    learner = HistGradientBoostingRegressor(early_stopping=False)
    pdl = PairwiseDifferenceRegressor(learner, max_anchors=100, max_pairs=20_000, random_state=seed)
    return make_pipeline(ColumnEncoder(), pdl)
