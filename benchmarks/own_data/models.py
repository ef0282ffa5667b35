"""The models that `compare` tries on a table."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from adaprl.blend import fit_weighted
from adaprl.columns import ColumnEncoder, as_frame
from adaprl.estimator import AdaPRLRegressor
from adaprl.network import Regressor
from adaprl.pdl import PairwiseDifferenceRegressor
from adaprl.rows import Rows, auto_batch_size
from adaprl.samples import TensorSamples
from adaprl.saved import constructor
from adaprl.training import Member, Trained, train_together
from adaprl.uncertainty import GaussianHead
from benchmarks.common.baselines import fit_boosting
from benchmarks.core.method import Stage
from benchmarks.core.protocol import Grid, Values
from benchmarks.errors import UserError
from benchmarks.own_data.selection import (
    CONSTANT,
    Candidate,
    Fit,
    Methods,
    Trial,
    TunedCandidate,
    in_order,
    one_by_one,
    was_improving,
)
from benchmarks.tabular.runner import TableDataset, build_network, usual_protocol

BOOSTING, PDL = "boosting", "pdl"
MOST_EPOCHS = 200
LEARNING_RATES = (1e-3, 3e-3, 1e-2)
BOOSTING_GRID: Grid = {"max_leaf_nodes": (4, 12, 36), "min_samples_leaf": (20, 4)}
MOST_ROUNDS, _BOOSTING_PATIENCE = 1000, 50
# Rounds × cells, which bounds boosting's time on a large table.
_MOST_BOOSTING_WORK = 3e8
PDL_MOST_TRAINING_ROWS = 600
PDL_MOST_FEATURES = 100

_BASES = ("l2", "l1", "huber")
# What the library's own estimator can train on, so that its constructor repeats the fit.
_BUILT_IN = [base + added for base in _BASES for added in ("", "+prl", "+adaprl")]


class TableModels:
    """Fits each method on a table's training rows, as a scikit-learn estimator."""

    def __init__(
        self, training: Rows, validation: Rows, metric: str, steps: int, methods: Methods
    ) -> None:
        self.training, self.validation = training, validation
        self.metric, self.steps, self.methods = metric, steps, methods
        # The budget counts steps, not seconds, so that a second run gives the same numbers.
        batch_size = auto_batch_size(len(training.y))
        epochs = min(MOST_EPOCHS, max(1, steps // math.ceil(len(training.y) / batch_size)))
        self._network = AdaPRLRegressor(
            0.0, batch_size=batch_size, max_epochs=epochs, patience=max(3, epochs // 6)
        ).set_params(monitor=metric)
        as_frame(self._network, training.X, reset=True)
        self._samples = self._network.encode([training, validation])

    def candidates(self) -> list[Candidate]:
        rows, columns = self.training.X.shape
        boosting, constant = one_by_one(self._fit_boosting), one_by_one(self._fit_constant)
        stages = [Stage(BOOSTING, BOOSTING_GRID)]
        baselines = [Candidate(BOOSTING, "Gradient boosting", boosting, stages)]
        if rows <= PDL_MOST_TRAINING_ROWS and columns <= PDL_MOST_FEATURES:
            baselines.append(Candidate(PDL, "PDL", one_by_one(self._fit_pdl)))
        elif PDL in self.methods.named:
            raise UserError(
                f"PDL takes up to {PDL_MOST_TRAINING_ROWS} training rows and {PDL_MOST_FEATURES} "
                f"features, and this table has {rows:,} and {columns}."
            )
        baselines.append(Candidate(CONSTANT, "Constant", constant, seeded=False))
        rates: Grid = {"learning_rate": LEARNING_RATES}
        protocol = replace(usual_protocol(rows), schedules=rates, widens=True)
        return self.methods.candidates(TableDataset, protocol, self._fit_networks, baselines)

    def refit(self, candidate: TunedCandidate, model: Any, rows: Rows) -> Any:
        """Fit one of a candidate's models on other rows, for as many epochs or rounds as before."""
        if not candidate.is_network:
            return fit_weighted(clone(model), *rows)
        epochs = model.best_epoch_
        again: Any = copy(model)
        again.set_params(max_epochs=epochs, patience=epochs, validation_fraction=0.0)
        trial = Trial(candidate.name, candidate.choice.values)
        if isinstance(next(self._train([again], [trial], again.encode([rows]) * 2)), Exception):
            raise UserError(
                f"Refitting {candidate.title} failed. Look for extreme values in the file."
            )
        # With no rows held out, its own factor would fit σ to the training errors.
        again.sigma_factor_ = model.sigma_factor_
        return again

    def constructor(self, candidate: TunedCandidate) -> str:
        """Return Python that builds the candidate, with a comment where that is only near it."""
        text, backbone = constructor(candidate.fits[0].model), self.methods.backbone
        if not candidate.is_network or (candidate.name in _BUILT_IN and not backbone):
            return text
        with_backbone = f" with the backbone {backbone.name}" if backbone else ""
        return f"{text}  # but trained on {candidate.name}{with_backbone}"

    def _fit_networks(self, trials: Sequence[Trial], seed: int) -> Iterator[Fit | Exception]:
        models = [self._configured(*trial, seed) for trial in trials]
        for outcome in self._train(models, trials, self._samples):
            if isinstance(outcome, Exception):
                yield outcome
                continue
            standard = outcome.history_[outcome.best_epoch_ - 1]["validation"]
            error = standard * float(outcome.target_scale_) ** (2 if self.metric == "mse" else 1)
            yield Fit(outcome, error, cut_short=was_improving(outcome.history_, outcome.max_epochs))

    def _configured(self, name: str, values: Values, seed: int) -> AdaPRLRegressor:
        method = self.methods.catalog.method(name)
        known = {key: x for key, x in values.items() if key in self._network.get_params()}
        return copy(self._network).set_params(
            base=method.names[0] if method.names[0] in _BASES else "l2",
            uncertainty=method.auxiliary,
            auxiliary="head" if method.on_features else "network",
            random_state=seed,
            **known,
        )

    def _train(
        self, models: list[AdaPRLRegressor], trials: Sequence[Trial], samples: list[TensorSamples]
    ) -> Iterator[AdaPRLRegressor | Exception]:
        """Train the models together, each on its trial's loss."""
        training, validation = samples
        backbone, seed = self.methods.backbone, models[0].random_state
        members = [
            Member(self.methods.catalog.method(name).objective(values), x.schedule(len(training)))
            for x, (name, values) in zip(models, trials, strict=True)
        ]
        build = partial(build_network, models[0], backbone)
        found = train_together(build, members, training, validation, seed=seed, stack=not backbone)
        for model, outcome in zip(models, in_order(found), strict=True):
            if isinstance(outcome, Exception):
                yield outcome
            else:
                yield model.set_networks(_for_prediction(outcome), validation)

    def _fit_boosting(self, _: str, shape: Values, seed: int) -> Fit:
        encoder = ColumnEncoder().fit(self.training.X)
        # Boosting stops splitting where the weights sum to little, so they get a mean of 1.
        training, validation = (
            (encoder.transform(X), y, None if weight is None else weight / weight.mean())
            for X, y, weight in (self.training, self.validation)
        )
        rounds = min(MOST_ROUNDS, int(_MOST_BOOSTING_WORK / self.training.X.size))
        trees = fit_boosting(
            training,
            validation,
            _BOOSTING_PATIENCE,
            loss="squared_error" if self.metric == "mse" else "absolute_error",
            learning_rate=0.05 if rounds == MOST_ROUNDS else 0.1,
            max_iter=rounds,
            max_leaf_nodes=shape["max_leaf_nodes"],
            min_samples_leaf=min(shape["min_samples_leaf"], max(2, len(self.training.y) // 20)),
            max_features=0.5,
            random_state=seed,
        )
        fit = self._validated(make_pipeline(encoder, trees))
        return fit._replace(
            found={"max_iter": trees.max_iter}, cut_short=trees.max_iter > 0.99 * rounds
        )

    def _fit_pdl(self, _: str, values: Values, seed: int) -> Fit:
        trees = HistGradientBoostingRegressor(early_stopping=False)
        pdl = PairwiseDifferenceRegressor(
            trees, max_anchors=100, max_pairs=20_000, random_state=seed
        )
        return self._validated(fit_weighted(make_pipeline(ColumnEncoder(), pdl), *self.training))

    def _fit_constant(self, _: str, values: Values, seed: int) -> Fit:
        constant = DummyRegressor(strategy="mean" if self.metric == "mse" else "median")
        return self._validated(fit_weighted(constant, *self.training))

    def _validated(self, model: Any) -> Fit:
        X, y, weight = self.validation
        errors = row_losses(model.predict(X), y, self.metric)
        return Fit(model, float(np.average(errors, weights=weight)))


def _for_prediction(trained: Trained) -> Trained:
    """Drop what only training needs: the losses' modules and the main network's own variance."""
    if getattr(trained.main, "owner", None):  # a loss's module makes the prediction
        return trained
    network = next(each for each in trained.main.modules() if isinstance(each, Regressor))
    if isinstance(network.head, GaussianHead):
        network.head = network.head.mean
    return trained._replace(main=network)


def check_can_save(methods: Methods) -> None:
    """Refuse a plugin's layers, since opening a saved model runs no code."""
    terms = [x for method in methods.losses((BOOSTING, PDL, CONSTANT)) for x in method.terms]
    heads = [term.title + (f" ({term.file})" if term.file else "") for term in terms if term.head]
    parts = [f"the output head of {name}" for name in heads]
    if methods.backbone and methods.backbone.file:
        parts.append(f"the backbone {methods.backbone.name} ({methods.backbone.file})")
    if parts:
        raise UserError(
            f"--save cannot store {parts[0]}, since a saved model has only the usual layers. "
            "Leave out --save, or that part; --method picks the methods."
        )


def row_losses(prediction: np.ndarray, target: np.ndarray, metric: str) -> np.ndarray:
    return np.square(prediction - target) if metric == "mse" else np.abs(prediction - target)
