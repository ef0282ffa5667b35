"""Gradient aligned regression (Zhu et al., arXiv 2402.06104)."""

import math

import torch
from torch import Tensor

from adaprl.checks import check_like_prediction, check_positive
from adaprl.pointwise import residual, weighted_mean, widen

_EPSILON = 1e-7


def gar_loss(
    prediction: Tensor, target: Tensor, *, alpha: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """A soft maximum of the logs of three terms: MAE, error variance and 1 − correlation.

    It replaces the regression loss. With two or more dimensions the last is the target. Sample
    weights apply to the MAE term. The value is rescaled per batch, so it cannot drive early
    stopping. For a batch of one, only the MAE term has a gradient.
    """
    check_like_prediction(prediction, target=target)
    check_positive("alpha", alpha)
    absolute = weighted_mean(residual(prediction, target).abs(), None, weight)
    targets = 1 if prediction.dim() == 1 else prediction.shape[-1]
    predicted, actual = widen(prediction).reshape(-1, targets), widen(target).reshape(-1, targets)
    spread = (predicted - actual).var(dim=0, correction=0).mean() / 2
    shape = (_standardise(predicted) - _standardise(actual)).square().mean() / 2

    logs = (torch.stack([absolute, spread, shape]) + _EPSILON).log()
    if alpha != 1:
        logs = logs - (logs.max() if alpha < 1 else logs.min()).detach()
    return alpha * (torch.logsumexp(logs / alpha, dim=0) - math.log(3))


def _standardise(columns: Tensor) -> Tensor:
    centred = columns - columns.mean(dim=0)
    variance = centred.square().sum(dim=0) / max(1, len(columns) - 1)
    return centred / variance.clamp(min=_EPSILON**2).sqrt()
