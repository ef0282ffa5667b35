"""Scoring trained networks: metrics, the quality of σ, and a forecast to plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.stats import kurtosis, skew, spearmanr
from torch import Tensor, nn

from adaprl.metrics import Metrics
from adaprl.network import Output
from adaprl.objective import WithLosses
from adaprl.samples import Samples
from adaprl.schedule import Schedule
from adaprl.training import DivergedError, Trained, predict
from benchmarks.core.dataset import Example, Problem

SIGMA_BINS = 10
ERROR_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
# Ranks need all their values at once; a forecast has up to a billion, so those are thinned.
_MOST_RANKED = 500_000


class Average(nn.Module):
    """Predicts the mean of several networks' predictions."""

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, *inputs: Tensor) -> Output:
        return Output(torch.stack([each(*inputs).prediction for each in self.networks]).mean(0))


def evaluate(trained: Trained, problem: Problem, schedule: Schedule) -> dict[str, Any]:
    result: dict[str, Any] = {"validation": score(trained.main, problem.validation, schedule)}
    if trained.auxiliary is None:
        result["test"] = score(trained.main, problem.test, schedule)
    else:
        result |= _score_both(trained.main, trained.auxiliary, problem.test, schedule)
    if not np.isfinite(result["test"]["mse"]):
        raise DivergedError("training diverged: the test error is not finite")
    if problem.corrupted:
        result["corrupted"] = {
            level: score(trained.main, samples(), schedule, ranks=False)
            for level, samples in problem.corrupted.items()
        }
    if problem.describes_residuals:
        result["residuals"] = _shape_of_residuals(trained.main, problem.validation, schedule)
    if problem.example:
        result["example"] = _forecast(trained, problem.test, problem.example)
    if isinstance(trained.main, WithLosses) and (learnt := _learnt(trained.main)):
        result["learnt"] = learnt
    return result


def _learnt(network: WithLosses) -> dict[str, float]:
    """Return the mean of each parameter of the losses, or of each value of their `learnt()`."""
    found: dict[str, Tensor] = {}
    for loss, module in network.by_name.items():
        values = module.learnt() if hasattr(module, "learnt") else dict(module.named_parameters())
        found |= {
            f"{loss}.{name}": torch.as_tensor(x).double().mean() for name, x in values.items()
        }
    return {name: float(f"{mean.item():.4g}") for name, mean in found.items()}


def score(
    network: nn.Module, samples: Samples, schedule: Schedule, ranks: bool = True
) -> dict[str, float | None]:
    metrics = Metrics(ranks)
    for batch, output in predict(network, samples, schedule):
        metrics.add(output.prediction, batch.target, batch.weight)
    return metrics.result()


def _shape_of_residuals(
    network: nn.Module, samples: Samples, schedule: Schedule
) -> dict[str, float]:
    parts = [
        batch.target - output.prediction for batch, output in predict(network, samples, schedule)
    ]
    residuals = torch.cat(parts).double().cpu().numpy()
    shape = {"skewness": skew(residuals), "kurtosis": kurtosis(residuals)}
    return {name: round(float(np.nan_to_num(value)), 4) for name, value in shape.items()}


class Calibration:
    """Measures, batch by batch, how well σ predicts the size of the main network's errors."""

    def __init__(self, values: int) -> None:
        # Odd, and no multiple of 3, 5 or 7, so that it meets every step and channel of a forecast.
        self._stride = max(1, values // _MOST_RANKED)
        while np.gcd(self._stride, 2 * 3 * 5 * 7) > 1:
            self._stride += 1
        self._seen = 0
        self._within = np.zeros(2)
        self._kept: list[np.ndarray] = []

    def add(self, error: Tensor, sigma: Tensor) -> None:
        both = torch.stack([error.abs().flatten(), sigma.flatten()]).cpu().numpy()
        self._within += [np.count_nonzero(both[0] <= width * both[1]) for width in (1, 2)]
        self._kept.append(both[:, -self._seen % self._stride :: self._stride].copy())
        self._seen += both.shape[1]

    def result(self) -> dict[str, Any]:
        error, sigma = np.concatenate(self._kept, axis=1)
        bins = np.array_split(sigma.argsort(kind="stable"), min(SIGMA_BINS, len(sigma)))
        varies = np.ptp(sigma) > 0 and np.ptp(error) > 0
        return {
            "within_1_sigma": self._within[0] / self._seen,
            "within_2_sigma": self._within[1] / self._seen,
            "rank_correlation": float(spearmanr(sigma, error).statistic) if varies else None,
            "sigma_by_bin": _rounded(np.array([sigma[rows].mean() for rows in bins])),
            "error_by_bin": [_rounded(np.quantile(error[rows], ERROR_QUANTILES)) for rows in bins],
        }


def _score_both(
    main: nn.Module, auxiliary: nn.Module, test: Samples, schedule: Schedule
) -> dict[str, Any]:
    metrics = {name: Metrics() for name in ("test", "auxiliary", "ensemble")}
    calibration = Calibration(len(test) * test.batch(torch.tensor([0])).target.numel())
    outputs = zip(predict(main, test, schedule), predict(auxiliary, test, schedule), strict=True)
    for (batch, first), (_, second) in outputs:
        assert second.variance is not None
        if not (second.prediction.isfinite().all() and second.variance.isfinite().all()):
            raise DivergedError("training diverged: the auxiliary network's output is not finite")
        average = (first.prediction + second.prediction) / 2
        predictions = (first.prediction, second.prediction, average)
        for totals, prediction in zip(metrics.values(), predictions, strict=True):
            totals.add(prediction, batch.target, batch.weight)
        calibration.add(first.prediction - batch.target, second.variance.sqrt())
    scores = {name: totals.result() for name, totals in metrics.items()}
    return scores | {"uncertainty": calibration.result()}


@torch.no_grad()
def _forecast(trained: Trained, test: Samples, example: Example) -> dict[str, list[float]]:
    batch = test.batch(torch.tensor([example.sample])).to(next(trained.main.parameters()).device)
    series = {"actual": batch.target, "forecast": trained.main(*batch.inputs).prediction}
    if trained.auxiliary is not None:
        series["sigma"] = trained.auxiliary(*batch.inputs).variance.sqrt()
    lines = {name: values[0, :, example.target].cpu() for name, values in series.items()}
    return {name: _rounded(x.numpy()) for name, x in (lines | {"history": example.history}).items()}


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.4g}") for value in values]
