"""The histogram loss with Gaussian targets (Imani and White, arXiv 1806.04613)."""

import torch
from torch import Tensor, nn

from adaprl.checks import check_positive
from adaprl.pointwise import weighted_mean, widen


class HLGauss(nn.Module):
    """Cross-entropy over equal bins, against a Gaussian around each label.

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
        """Each label's probabilities, shaped (*target.shape, bins)."""
        centre = widen(target).clamp(self.edges[0], self.edges[-1])[..., None]
        mass = torch.special.ndtr((self.edges - centre) / self.sigma).diff()
        return mass / mass.sum(dim=-1, keepdim=True)

    def predict(self, logits: Tensor) -> Tensor:
        """The expected bin centre."""
        return (widen(logits).softmax(dim=-1) * (self.edges[:-1] + self.edges[1:])).sum(dim=-1) / 2

    def forward(self, logits: Tensor, target: Tensor, *, weight: Tensor | None = None) -> Tensor:
        if logits.shape != (*target.shape, self.outputs):
            wanted = (*target.shape, self.outputs)
            raise ValueError(f"logits must be shaped {wanted}; got {tuple(logits.shape)}")
        entropy = -(self.histogram(target) * widen(logits).log_softmax(dim=-1)).sum(dim=-1)
        return weighted_mean(entropy, None, weight)
