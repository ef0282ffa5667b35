"""Baselines that are no networks: a constant, ridge regression and gradient boosting."""

from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from adaprl.metrics import Metrics
from benchmarks.core.dataset import Context, TrainedDataset
from benchmarks.core.spec import RunSpec

_PENALTIES = (1.0, 10.0, 1e2, 1e3, 1e4, 1e5, 1e6)


def run_references(dataset: TrainedDataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    """Score a constant and a tuned ridge regression, to show whether the networks learn at all."""
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import OneHotEncoder

    problem = dataset.problem(dataset.full.settings.read(spec.settings), spec.seed, context)
    parts = (problem.training, problem.validation, problem.test)
    training, validation, test = (part.batch(torch.arange(len(part))) for part in parts)
    inputs = [batch.inputs[0].flatten(1).numpy() for batch in (training, validation, test)]
    if not training.inputs[0].is_floating_point():
        encoder = OneHotEncoder(handle_unknown="ignore").fit(inputs[0])
        inputs = [encoder.transform(codes) for codes in inputs]

    labels = training.target.numpy()
    weight = None if training.weight is None else training.weight.numpy()
    ridges = [Ridge(penalty).fit(inputs[0], labels, sample_weight=weight) for penalty in _PENALTIES]
    best = min(ridges, key=lambda ridge: score(ridge.predict(inputs[1]), *validation[1:])["mse"])
    return {
        "constant": score(np.full(len(test.target), np.average(labels, weights=weight)), *test[1:]),
        "ridge": score(best.predict(inputs[2]), *test[1:]),
        "ridge_penalty": best.alpha,
    }


def run_baselines(dataset: TrainedDataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    """Score the baselines that the data set's own domain offers."""
    problem = dataset.problem(dataset.full.settings.read(spec.settings), spec.seed, context)
    parts = {"on_validation": problem.validation, "yardsticks": problem.test}
    content: dict[str, Any] = {key: {} for key in parts}
    for name, model in problem.baselines.items():
        for (key, samples), prediction in zip(parts.items(), model(), strict=True):
            content[key][name] = score(prediction, *samples.batch(torch.arange(len(samples)))[1:])
    return content


def score(prediction: Any, target: Any, weight: Any = None) -> dict[str, Any]:
    """Return the metrics of predictions. Each argument is an array or a tensor."""
    metrics = Metrics()
    weight = None if weight is None else torch.asarray(weight, copy=True)
    metrics.add(torch.asarray(prediction, copy=True), torch.asarray(target, copy=True), weight)
    return metrics.result()


def fit_boosting(training: tuple, validation: tuple, patience: int, **parameters: Any) -> Any:
    """Fit gradient boosting on (X, y, weight), and keep its rounds up to the best on validation.

    The result's parameters repeat the fit without the validation rows.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor

    trees = HistGradientBoostingRegressor(**parameters, early_stopping=False)
    plain, (X_val, y_val, weight_val) = trees.get_params(), validation
    trees.set_params(early_stopping=True, n_iter_no_change=patience, tol=0)
    with threadpool_limits(1):  # the import above may have loaded OpenMP after the caller's limit
        trees.fit(*training, X_val=X_val, y_val=y_val, sample_weight_val=weight_val)
    rounds = 1 + int(trees.validation_score_[1:].argmax())
    del trees._predictors[rounds:]  # scikit-learn keeps the rounds after the best one
    return trees.set_params(**plain | {"max_iter": rounds})
