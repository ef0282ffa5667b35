"""A constant and a ridge regression on each stand-in, to show whether its network learns at all."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

from adaprl.metrics import Metrics
from adaprl.samples import Batch
from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.planning import build_spec
from benchmarks.harness.request import Request
from benchmarks.harness.spec import RunSpec
from benchmarks.harness.training_run import Context

_PENALTIES = (1.0, 10.0, 1e2, 1e3, 1e4, 1e5, 1e6)


def spec_for(dataset: str, request: Request) -> RunSpec | None:
    """None where there are no fixed features to regress on, or the paper gives the yardstick."""
    if not (DATASETS[dataset].domain and DATASETS[dataset].stands_in_for):
        return None
    spec = build_spec(dataset, "", 0, {}, {}, request)
    return replace(spec, task="reference") if spec.settings.get("frozen", True) else None


def tasks(request: Request) -> list[RunSpec]:
    return [spec for name in DATASETS if (spec := spec_for(name, request))]


def run_references(spec: RunSpec, context: Context) -> dict[str, Any]:
    domain = DATASETS[spec.dataset].domain
    assert domain is not None
    problem = domain.problem(spec.dataset, spec.settings, context.files, spec.seed, context.device)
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


def _score(prediction: np.ndarray, batch: Batch) -> dict[str, Any]:
    metrics = Metrics()
    metrics.add(torch.from_numpy(prediction), batch.target, batch.weight)
    return metrics.result()
