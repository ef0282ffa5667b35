"""Losses that replace L2 on any regression target."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from adaprl.checks import check_like_prediction, check_positive
from adaprl.network import Scalar
from adaprl.pointwise import residual, weighted_mean, widen

_EPSILON = 1e-7


def gar_loss(
    prediction: Tensor,
    target: Tensor,
    *,
    alpha: float | Tensor = 1.0,
    weight: Tensor | None = None,
    stacked: bool = False,
) -> Tensor:
    """Gradient aligned regression (Zhu et al., arXiv 2402.06104).

    It is a soft maximum of the logs of MAE, the error's variance and 1 − correlation. With two or
    more dimensions the last is the target. Sample weights apply to the MAE term. The value is
    rescaled per batch, so it cannot drive early stopping. For a batch of one, only the MAE term
    has a gradient.

    With ``stacked``, ``prediction`` has a first axis of K networks which the other tensors lack,
    ``alpha`` may be a (K,) tensor, and the result is (K,).
    """
    check_like_prediction(prediction, stacked=stacked, target=target)
    if not (stacked and isinstance(alpha, Tensor)):
        check_positive("alpha", alpha)
    absolute = weighted_mean(residual(prediction, target).abs(), None, weight, stacked)
    table = (-1, 1 if target.dim() == 1 else target.shape[-1])
    predicted = _centre(widen(prediction).reshape(*absolute.shape, *table))
    actual = _centre(widen(target).reshape(table))
    spread = (predicted - actual).square().mean(dim=(-2, -1)) / 2
    shape = (_standardise(predicted) - _standardise(actual)).square().mean(dim=(-2, -1)) / 2

    logs = (torch.stack([absolute, spread, shape]) + _EPSILON).log()
    low, high = logs.detach().aminmax(dim=0)
    logs = logs - (high * (alpha < 1) + low * (alpha > 1))
    return alpha * (torch.logsumexp(logs / alpha, dim=0) - math.log(3))


def _centre(columns: Tensor) -> Tensor:
    return columns - columns.mean(dim=-2, keepdim=True)


def _standardise(centred: Tensor) -> Tensor:
    variance = centred.square().sum(dim=-2, keepdim=True) / max(1, centred.shape[-2] - 1)
    return centred * variance.clamp(min=_EPSILON**2).rsqrt()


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

    def forward(
        self, logits: Tensor, target: Tensor, *, weight: Tensor | None = None, stacked: bool = False
    ) -> Tensor:
        if logits.shape[stacked:] != (wanted := (*target.shape, self.outputs)):
            raise ValueError(f"logits must be shaped {wanted}; got {tuple(logits.shape)}")
        entropy = -(self.histogram(target) * widen(logits).log_softmax(dim=-1)).sum(dim=-1)
        return weighted_mean(entropy, None, weight, stacked)


class BarronLoss(nn.Module):
    """Barron's adaptive robust loss (CVPR 2019): a likelihood whose shape and scale are learnt.

    The shape ``alpha`` moves between Cauchy's loss (0) and L2 (2). It and ``scale`` start at 1, so
    standardise the labels. Train both with the network, and without weight decay. Under skewed
    noise the best prediction is not the mean.
    """

    no_weight_decay = True
    nodes: Tensor
    log_weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.raw_alpha, self.raw_scale = Scalar(), Scalar()
        # The trapezoid rule in t, for x = sinh t, which copes with both Gaussian and heavy tails.
        spacing = 0.05
        t = spacing * (torch.arange(400) + 0.5)
        self.register_buffer("nodes", t.sinh(), persistent=False)
        self.register_buffer("log_weights", (2 * spacing * t.cosh()).log(), persistent=False)

    @property
    def alpha(self) -> Tensor:
        return 0.001 + 1.998 * widen(self.raw_alpha()).sigmoid()

    @property
    def scale(self) -> Tensor:
        return 1e-5 + (1 - 1e-5) * softplus(widen(self.raw_scale()) + math.log(math.e - 1))

    def learnt(self) -> dict[str, Tensor]:
        return {"alpha": self.alpha, "scale": self.scale}

    def log_partition(self, alpha: Tensor) -> Tensor:
        """Return the log of the integral of exp(−ρ) at scale 1. Without it, α would fall to 0."""
        return (self.log_weights - _barron_rho(widen(self.nodes), alpha[..., None])).logsumexp(-1)

    def forward(
        self,
        prediction: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        stacked: bool = False,
    ) -> Tensor:
        check_like_prediction(prediction, stacked=stacked, target=target)
        alpha, scale, shape = self.alpha, self.scale, (-1, *[1] * target.dim())[1 - stacked :]
        rho = _barron_rho(residual(prediction, target) / scale.view(shape), alpha.view(shape))
        return weighted_mean(rho, None, weight, stacked) + scale.log() + self.log_partition(alpha)


def _barron_rho(error: Tensor, alpha: Tensor) -> Tensor:
    gap = 2 - alpha
    return gap / alpha * torch.expm1(alpha / 2 * torch.log1p(error.square() / gap))
