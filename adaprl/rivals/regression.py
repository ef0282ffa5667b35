"""Losses that replace L2 on any regression target."""

import math

import torch
from torch import Tensor, nn

from adaprl.checks import check_like_prediction, check_positive
from adaprl.pointwise import residual, weighted_mean, widen

_EPSILON = 1e-7


def gar_loss(
    prediction: Tensor, target: Tensor, *, alpha: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Gradient aligned regression (Zhu et al., arXiv 2402.06104).

    It is a soft maximum of the logs of MAE, the error's variance and 1 − correlation.
    With two or more dimensions the last is the target. Sample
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


class HLGauss(nn.Module):
    """The histogram loss with Gaussian targets (Imani and White, arXiv 1806.04613).

    It is the cross-entropy over equal bins, against a Gaussian around each label.
    The network gives ``bins`` logits for each value. Of those, ``padding`` lie below ``low`` and
    as many above ``high``, so that labels at the ends keep their mean. ``smoothing`` is the
    Gaussian's σ in bin widths. A label beyond the bins counts as the nearest edge.
    """

    edges: Tensor

    def __init__(
        self, low: float, high: float, bins: int = 64, smoothing: float = 0.75, padding: int = 3
    ) -> None:
        super().__init__()
        check_positive("smoothing", smoothing)
        if not low <= high:
            raise ValueError(f"low must not exceed high; got {low} and {high}")
        if not 0 <= 2 * padding < bins:
            raise ValueError(f"bins must exceed twice the padding; got {bins} and {padding}")
        width = ((high - low) or 1.0) / (bins - 2 * padding)
        self.outputs, self.sigma = bins, smoothing * width
        self.register_buffer("edges", low + width * (torch.arange(bins + 1.0) - padding))

    def histogram(self, target: Tensor) -> Tensor:
        """Return each label's probabilities, shaped (*target.shape, bins)."""
        centre = widen(target).clamp(self.edges[0], self.edges[-1])[..., None]
        mass = torch.special.ndtr((self.edges - centre) / self.sigma).diff()
        return mass / mass.sum(dim=-1, keepdim=True)

    def predict(self, logits: Tensor) -> Tensor:
        """Return the expected bin centre."""
        return (widen(logits).softmax(dim=-1) * (self.edges[:-1] + self.edges[1:])).sum(dim=-1) / 2

    def forward(self, logits: Tensor, target: Tensor, *, weight: Tensor | None = None) -> Tensor:
        if logits.shape != (*target.shape, self.outputs):
            wanted = (*target.shape, self.outputs)
            raise ValueError(f"logits must be shaped {wanted}; got {tuple(logits.shape)}")
        entropy = -(self.histogram(target) * widen(logits).log_softmax(dim=-1)).sum(dim=-1)
        return weighted_mean(entropy, None, weight)
