"""Simple models beside the networks, to show whether those learn at all, and how well."""

from typing import Any

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

from adaprl.metrics import Metrics
from adaprl.samples import Batch
from benchmarks.core.dataset import Context, TrainedDataset
from benchmarks.core.spec import RunSpec

_PENALTIES = (1.0, 10.0, 1e2, 1e3, 1e4, 1e5, 1e6)


def run_references(dataset: TrainedDataset, spec: RunSpec, context: Context) -> dict[str, Any]:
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
    best = min(ridges, key=lambda ridge: _score(ridge.predict(inputs[1]), validation)["mse"])
    return {
        "constant": _score(np.full(len(test.target), np.average(labels, weights=weight)), test),
        "ridge": _score(best.predict(inputs[2]), test),
        "ridge_penalty": best.alpha,
    }


def run_yardsticks(dataset: TrainedDataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    problem = dataset.problem(dataset.full.settings.read(spec.settings), spec.seed, context)
    test = problem.test.batch(torch.arange(len(problem.test)))
    scores = {name: _score(model().numpy(), test) for name, model in problem.yardsticks.items()}
    return {"yardsticks": scores}


def _score(prediction: np.ndarray, batch: Batch) -> dict[str, Any]:
    metrics = Metrics()
    metrics.add(torch.from_numpy(prediction), batch.target, batch.weight)
    return metrics.result()
