"""The estimators that `compare` tries on a table."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline, make_pipeline

from adaprl.blend import fit_weighted
from adaprl.columns import ColumnEncoder
from adaprl.estimator import AdaPRLRegressor, auto_batch_size
from adaprl.pdl import PairwiseDifferenceRegressor
from adaprl.rows import Rows
from adaprl.training import check_converged
from benchmarks.core.method import Stage
from benchmarks.core.protocol import Grid, Values
from benchmarks.errors import UserError
from benchmarks.own_data.contest import CONSTANT, Candidate, Fit, Lineup, was_improving
from benchmarks.tabular.backbone import TableModel
from benchmarks.tabular.runner import own_table

MOST_EPOCHS = 200
LEARNING_RATES = (1e-3, 3e-3, 1e-2)
BOOSTING_GRID: Grid = {"max_leaf_nodes": (4, 12, 36), "min_samples_leaf": (20, 4)}
MOST_ROUNDS, _IDLE_ROUNDS = 1000, 50
# Rounds × cells, which bounds boosting's time on a large table.
_MOST_BOOSTING_WORK = 3e8
PDL_MOST_TRAINING_ROWS = 600
PDL_MOST_FEATURES = 100

_OTHERS = ("boosting", "pdl", CONSTANT)
# What the library's own estimator can train on, so that its constructor repeats the fit.
_BUILT_IN = [base + added for base in ("l2", "l1", "huber") for added in ("", "+prl", "+adaprl")]

Maker = Callable[[str, Values, int], Any]


def entrants(
    training: Rows, validation: Rows, metric: str, steps: int, lineup: Lineup
) -> list[Candidate]:
    def fitter(make: Maker) -> Callable[[str, Values, int], Fit]:
        def fit(method: str, settings: Values, seed: int) -> Fit:
            model = fit_model(make(method, settings, seed), training, validation)
            check_converged(getattr(model, "history_", []))
            errors = losses(model.predict(validation.X), validation.y, metric)
            error = float(np.average(errors, weights=validation.weight))
            if isinstance(model, AdaPRLRegressor):
                return Fit(model, error, cut_short=was_improving(model.history_, model.max_epochs))
            if method != "boosting":
                return Fit(model, error)
            rounds = model[-1].max_iter
            return Fit(model, error, {"max_iter": rounds}, rounds > 0.99 * _most_rounds(training))

        return fit

    rows, columns = training.X.shape
    boosting = fitter(_boosting(training, validation, metric))
    others = [
        Candidate("boosting", "Gradient boosting", boosting, [Stage("boosting", BOOSTING_GRID)])
    ]
    if rows <= PDL_MOST_TRAINING_ROWS and columns <= PDL_MOST_FEATURES:
        others.append(Candidate("pdl", "PDL", fitter(_pdl)))
    elif "pdl" in lineup.named:
        raise UserError(
            f"PDL takes up to {PDL_MOST_TRAINING_ROWS} training rows and {PDL_MOST_FEATURES} "
            f"features, and this table has {rows:,} and {columns}."
        )
    constant = fitter(lambda *_: DummyRegressor(strategy="mean" if metric == "mse" else "median"))
    others.append(Candidate(CONSTANT, "Constant", constant, seeded=False))
    networks = fitter(partial(network, lineup, _schedule(rows, steps) | {"monitor": metric}))
    table = own_table("file", lambda _: training)
    tuned = replace(table.full, schedules={"learning_rate": LEARNING_RATES}, widens=True)
    return lineup.entrants(replace(table, full=tuned), networks, others)


def network(
    lineup: Lineup, schedule: Values, name: str, settings: Values, seed: int
) -> AdaPRLRegressor:
    method = lineup.catalog.method(name)
    if name in _BUILT_IN and lineup.backbone is None:
        options: dict[str, Any] = {"alpha": 0.0, "base": method.names[0], **schedule, **settings}
        return AdaPRLRegressor(uncertainty=method.auxiliary, random_state=seed, **options)
    rate = {key: value for key, value in settings.items() if key == "learning_rate"}
    model = TableModel(alpha=0.0, random_state=seed, **schedule, **rate)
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


def fit_model(model: Any, training: Rows, validation: Rows) -> Any:
    if not isinstance(model, AdaPRLRegressor):
        return fit_weighted(model, *training)
    X_val, y_val, weight_val = validation
    return model.fit(*training, X_val=X_val, y_val=y_val, sample_weight_val=weight_val)


def refit(model: Any, rows: Rows) -> Any:
    """The same model on other rows, for as long as validation let it train the first time."""
    if not isinstance(model, AdaPRLRegressor):
        return fit_weighted(clone(model), *rows)
    epochs = model.best_epoch_
    again = copy(model).set_params(max_epochs=epochs, patience=epochs, validation_fraction=0.0)
    # With no rows held out, its own factor would fit σ to the training errors.
    again.fit(*rows).sigma_factor_ = model.sigma_factor_
    return storable(again)


def storable(network: AdaPRLRegressor) -> AdaPRLRegressor:
    return network.plain() if isinstance(network, TableModel) else network


def losses(prediction: np.ndarray, target: np.ndarray, metric: str) -> np.ndarray:
    return np.square(prediction - target) if metric == "mse" else np.abs(prediction - target)


def _schedule(rows: int, steps: int) -> dict[str, Any]:
    """Whole epochs of about `steps` steps in all. Counting steps, not seconds, lets runs repeat."""
    batch_size = auto_batch_size(rows)
    epochs = min(MOST_EPOCHS, max(1, steps // math.ceil(rows / batch_size)))
    return {"batch_size": batch_size, "max_epochs": epochs, "patience": max(3, epochs // 6)}


def _most_rounds(training: Rows) -> int:
    return min(MOST_ROUNDS, int(_MOST_BOOSTING_WORK / training.X.size))


def _boosting(training: Rows, validation: Rows, metric: str) -> Maker:
    def trees(max_leaf_nodes: int, min_samples_leaf: int, **rest: Any) -> Any:
        return HistGradientBoostingRegressor(
            loss="squared_error" if metric == "mse" else "absolute_error",
            learning_rate=0.05 if _most_rounds(training) == MOST_ROUNDS else 0.1,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_leaf=min(min_samples_leaf, max(2, len(training.y) // 20)),
            max_features=0.5,
            **rest,
        )

    @cache
    def best_rounds(**shape: int) -> int:
        encoder = ColumnEncoder().fit(training.X)
        # Its tolerance is in the target's units, so the search uses standard ones.
        centre, scale = training.y.mean(), training.y.std()
        X, X_val = (encoder.transform(rows.X) for rows in (training, validation))
        y, y_val = ((rows.y - centre) / scale for rows in (training, validation))
        weight = None if training.weight is None else training.weight / training.weight.mean()
        stopping = {"early_stopping": True, "n_iter_no_change": _IDLE_ROUNDS}
        search = trees(**shape, **stopping, max_iter=_most_rounds(training), random_state=0)
        search.fit(X, y, weight, X_val=X_val, y_val=y_val, sample_weight_val=validation.weight)
        return max(1, int(search.validation_score_.argmax()))

    def make(_: str, shape: Values, seed: int) -> Pipeline:
        rounds = best_rounds(**shape)
        model = trees(**shape, max_iter=rounds, early_stopping=False, random_state=seed)
        return make_pipeline(ColumnEncoder(), model)

    return make


def _pdl(_: str, settings: Values, seed: int) -> Pipeline:
    learner = HistGradientBoostingRegressor(early_stopping=False)
    pdl = PairwiseDifferenceRegressor(learner, max_anchors=100, max_pairs=20_000, random_state=seed)
    return make_pipeline(ColumnEncoder(), pdl)
