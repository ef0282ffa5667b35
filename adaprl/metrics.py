"""Regression metrics, computed over all samples rather than averaged over batches."""

import math

import torch
from torch import Tensor

from adaprl.checks import check_like_prediction
from adaprl.pointwise import spread_weight

HIGHER_IS_BETTER = ("kendall_tau", "weighted_r2")


def kendall_tau(prediction: Tensor, target: Tensor) -> float | None:
    """Return Kendall's τ-b, or None where it is undefined, as for constant predictions."""
    from scipy.stats import kendalltau

    check_like_prediction(prediction, target=target)
    if prediction.numel() < 2:
        return None
    values = (x.detach().flatten().cpu().double().numpy() for x in (prediction, target))
    tau = float(kendalltau(*values, variant="b").statistic)
    return None if math.isnan(tau) else tau


class Metrics:
    """Accumulates MSE, MAE, weighted R² and Kendall's τ-b, batch by batch.

    Weights apply to all but τ. Weighted R² is Jane Street's 1 − Σw(y − s)² / Σwy², which
    subtracts no mean. τ needs every value at once, so it is kept only with ``ranks`` and for a
    single target; otherwise memory does not grow with the samples.
    """

    def __init__(self, ranks: bool = True) -> None:
        self._sums = torch.zeros(4, dtype=torch.float64)
        self._ranks = ranks
        self._kept: list[Tensor] = []

    def add(self, prediction: Tensor, target: Tensor, weight: Tensor | None = None) -> None:
        check_like_prediction(prediction, target=target)
        prediction, target = prediction.detach().cpu().double(), target.cpu().double()
        error = (prediction - target).flatten()
        labels = target.flatten()
        if weight is None:
            share = torch.ones_like(error)
        else:
            share = spread_weight(weight.cpu().double(), target).flatten()
        terms = [share.sum(), share @ error.square(), share @ error.abs(), share @ labels.square()]
        self._sums += torch.stack(terms)
        if self._ranks and prediction.numel() == len(prediction):
            self._kept.append(torch.stack([prediction.flatten(), labels]))

    def result(self) -> dict[str, float | None]:
        weight, squared, absolute, energy = self._sums.tolist()
        if weight <= 0:
            raise ValueError("no sample with a positive weight was scored")
        return {
            "mse": squared / weight,
            "mae": absolute / weight,
            "kendall_tau": kendall_tau(*torch.cat(self._kept, dim=1)) if self._kept else None,
            "weighted_r2": 1 - squared / energy if energy else None,
        }
