"""The estimators that `compare` tries on a table."""

import math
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
from adaprl.training import check_converged
from benchmarks.core.method import Stage
from benchmarks.core.protocol import Values
from benchmarks.errors import UserError
from benchmarks.own_data.contest import CONSTANT, Entrant, Fit, Lineup
from benchmarks.tabular.backbone import TableModel
from benchmarks.tabular.runner import own_table

MOST_EPOCHS = 200
BOOSTING_ROUNDS = (10, 30, 100, 300)
PDL_MOST_TRAINING_ROWS = 600
PDL_MOST_FEATURES = 100

_OTHERS = ("boosting", "pdl", CONSTANT)
# What the library's own estimator can train on, so that its constructor repeats the fit.
_BUILT_IN = [base + added for base in ("l2", "l1", "huber") for added in ("", "+prl", "+adaprl")]

Maker = Callable[[str, Values, int], Any]


def entrants(
    training: Rows, validation: Rows, metric: str, steps: int, lineup: Lineup
) -> list[Entrant]:
    def fitter(make: Maker) -> Callable[[str, Values, int], Fit]:
        def fit(method: str, settings: Values, seed: int) -> Fit:
            model = fit_model(make(method, settings, seed), training, validation)
            check_converged(getattr(model, "history_", []))
            errors = losses(model.predict(validation.X), validation.y, metric)
            return Fit(model, float(np.average(errors, weights=validation.weight)))

        return fit

    rows, columns = training.X.shape
    boosting = fitter(partial(_boosting, metric, rows))
    rounds = [Stage("boosting", {"max_iter": BOOSTING_ROUNDS})]
    others = [Entrant("boosting", "Gradient boosting", boosting, rounds)]
    if rows <= PDL_MOST_TRAINING_ROWS and columns <= PDL_MOST_FEATURES:
        others.append(Entrant("pdl", "PDL", fitter(_pdl)))
    elif "pdl" in lineup.named:
        raise UserError(
            f"PDL takes up to {PDL_MOST_TRAINING_ROWS} training rows and {PDL_MOST_FEATURES} "
            f"features, and this table has {rows:,} and {columns}."
        )
    constant = fitter(lambda *_: DummyRegressor(strategy="mean" if metric == "mse" else "median"))
    others.append(Entrant(CONSTANT, "Constant", constant, seeded=False))
    networks = fitter(partial(network, lineup, _schedule(rows, steps) | {"monitor": metric}))
    return lineup.entrants(own_table("file", lambda _: training), networks, others)


def network(
    lineup: Lineup, schedule: Values, name: str, settings: Values, seed: int
) -> AdaPRLRegressor:
    method = lineup.catalog.method(name)
    if name in _BUILT_IN and lineup.backbone is None:
        options: dict[str, Any] = {"alpha": 0.0, "base": method.names[0], **schedule, **settings}
        return AdaPRLRegressor(uncertainty=method.auxiliary, random_state=seed, **options)
    model = TableModel(alpha=0.0, random_state=seed, **schedule)
    return model.using(method, settings, lineup.backbone)


def check_can_save(lineup: Lineup) -> None:
    """A saved model runs no code from a plugin, so it cannot hold a plugin's layers."""
    terms = [term for method in lineup.methods(_OTHERS) for term in method.terms]
    heads = [term.title + (f" ({term.file})" if term.file else "") for term in terms if term.head]
    parts = [f"the output head of {name}" for name in heads]
    if lineup.backbone and lineup.backbone.file:
        parts.append(f"the backbone {lineup.backbone.name} ({lineup.backbone.file})")
    if parts:
        raise UserError(
            f"--save cannot store {parts[0]}, since a saved model has only the usual layers. "
            "Leave out --save, or that part; --method picks the entrants."
        )


def for_saving(model: Any) -> Any:
    return model.plain() if isinstance(model, TableModel) else model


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


def _schedule(rows: int, steps: int) -> dict[str, Any]:
    """Whole epochs of about `steps` steps in all. Counting steps, not seconds, lets runs repeat."""
    batch_size = auto_batch_size(rows)
    epochs = min(MOST_EPOCHS, max(1, steps // math.ceil(rows / batch_size)))
    return {"batch_size": batch_size, "max_epochs": epochs, "patience": max(3, epochs // 6)}


def _boosting(metric: str, rows: int, _: str, settings: Values, seed: int) -> Pipeline:
    trees = HistGradientBoostingRegressor(
        loss="squared_error" if metric == "mse" else "absolute_error",
        min_samples_leaf=min(20, max(2, rows // 20)),
        max_features=0.8,
        early_stopping=False,
        random_state=seed,
        **settings,
    )
    return make_pipeline(ColumnEncoder(), trees)


def _pdl(_: str, settings: Values, seed: int) -> Pipeline:
    learner = HistGradientBoostingRegressor(early_stopping=False)
    pdl = PairwiseDifferenceRegressor(learner, max_anchors=100, max_pairs=20_000, random_state=seed)
    return make_pipeline(ColumnEncoder(), pdl)
