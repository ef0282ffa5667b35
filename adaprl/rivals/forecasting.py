"""Losses for forecasts shaped (batch, horizon, series)."""

import torch
from torch import Tensor

from adaprl.checks import check_like_prediction
from adaprl.pointwise import residual


def fredf_loss(prediction: Tensor, target: Tensor, *, share: float = 0.8) -> Tensor:
    """FreDF (Wang et al., ICLR 2025): (1 − share)·MSE + share·(mean modulus of the error's FFT).

    The transform is not normalised, so its term grows with the horizon T.
    """
    check_like_prediction(prediction, target=target)
    if prediction.dim() != 3:
        raise ValueError(f"prediction must be shaped (B, T, N); got {tuple(prediction.shape)}")
    if not 0 <= share <= 1:
        raise ValueError(f"share must be in [0, 1]; got {share!r}")
    error = residual(prediction, target)
    return (1 - share) * error.square().mean() + share * torch.fft.rfft(error, dim=1).abs().mean()
