"""The auxiliary network's output layer and its likelihood (equation 8)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaprl.checks import check_like_prediction, check_range
from adaprl.pointwise import per_member, squared_error, weighted_mean, widen

VARIANCE_FLOOR = 1e-6
_SOFTPLUS_OF_ONE = math.log(math.e - 1)


def to_variance(raw: Tensor, floor: float = VARIANCE_FLOOR) -> Tensor:
    """Map a layer's output to a positive variance; an output of 0 gives about 1."""
    return functional.softplus(widen(raw) + _SOFTPLUS_OF_ONE) + floor


class LastLayer(nn.Linear):
    """A linear layer that runs in at least float32, under autocast or with half-precision weights.

    In bfloat16, a prediction above 64 could only move in steps of a half.
    """

    def forward(self, features: Tensor) -> Tensor:
        device = features.device.type
        if device != "meta" and torch.is_autocast_enabled(device):
            with torch.autocast(device, enabled=False):
                return self._in_full_precision(features)
        if self.weight.dtype.itemsize < 4:
            return self._in_full_precision(features)
        return super().forward(features)

    def _in_full_precision(self, features: Tensor) -> Tensor:
        weight, bias = widen(self.weight), None if self.bias is None else widen(self.bias)
        return functional.linear(features.to(weight.dtype), weight, bias)


class GaussianHead(nn.Module):
    """A last layer that returns ``(mean, variance)``.

    Both are shaped (B,), or (B, targets) where ``targets`` is given. The variance is at least
    ``floor``, and both are at least float32, even under autocast.
    """

    def __init__(
        self, in_features: int, targets: int | None = None, floor: float = VARIANCE_FLOOR
    ) -> None:
        super().__init__()
        self.targets = targets
        self.floor = floor
        self.mean = LastLayer(in_features, targets or 1)
        self.spread = LastLayer(in_features, targets or 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = self.mean(features), to_variance(self.spread(features), self.floor)
        if self.targets is None:
            return mean.squeeze(-1), variance.squeeze(-1)
        return mean, variance


class VarianceHead(nn.Module):
    """Predicts a variance from the main network's features, in place of a second network.

    It detaches the features. Train it by `gaussian_nll` on the detached prediction, and it leaves
    the main network's gradients as they are. The variance is shaped as in `GaussianHead`.
    """

    def __init__(self, in_features: int, targets: int | None = None, hidden: int = 32) -> None:
        super().__init__()
        self.targets = targets
        self.layers = nn.Sequential(
            nn.Linear(in_features, hidden), nn.ReLU(), LastLayer(hidden, targets or 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        variance = to_variance(self.layers(features.detach()))
        return variance if self.targets else variance.squeeze(-1)


def gaussian_nll(
    mean: Tensor,
    target: Tensor,
    variance: Tensor,
    *,
    mask: Tensor | None = None,
    weight: Tensor | None = None,
    beta: float | Tensor = 0.0,
    stacked: bool = False,
) -> Tensor:
    """Return the mean of ((y − μ)² / v + log v) / 2, as a scalar tensor.

    ``beta`` > 0 gives β-NLL (Seitzer et al., arXiv 2203.09168): each value is scaled by its own
    detached v^β, so that hard samples still move the mean.

    With ``stacked``, ``mean`` and ``variance`` have a first axis of K networks which the other
    tensors lack, ``beta`` may be a (K,) tensor, and the result is (K,).
    """
    check_like_prediction(mean, stacked=stacked, target=target, mask=mask)
    check_like_prediction(mean, variance=variance)
    if stacked and isinstance(beta, Tensor):
        beta = per_member("beta", beta, mean)
    else:
        check_range("beta", beta)
    variance = widen(variance) if mask is None else widen(variance).where(mask, 1.0)
    values = torch.addcdiv(variance.log(), squared_error(mean, target, mask), variance)
    if isinstance(beta, Tensor) or beta:
        values = values * variance.detach() ** beta
    return weighted_mean(values, mask, weight, stacked) / 2
