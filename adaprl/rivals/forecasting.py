"""Losses for forecasts shaped (batch, horizon, series). Each replaces L2."""

import math
from collections.abc import Iterable
from functools import lru_cache

import torch
from torch import Tensor, nn

from adaprl.checks import check_like_prediction, check_range, check_tensor
from adaprl.pointwise import residual, widen
from adaprl.rivals.features import padded_size

_LONGEST_PATCH, _PS_EPSILON = 24, 1e-5


def fredf_loss(prediction: Tensor, target: Tensor, *, share: float = 0.8) -> Tensor:
    """FreDF (Wang et al., ICLR 2025): (1 − share)·MSE + share·(mean modulus of the error's FFT).

    The transform is not normalised, so its term grows with the horizon.
    """
    _check_shares(share=share)
    error = _error(prediction, target)
    return (1 - share) * error.square().mean() + share * torch.fft.rfft(error, dim=1).abs().mean()


class TimeO1(nn.Module):
    """Time-o1 (NeurIPS 2025): (1 − share)·MSE + share·(MAE in the targets' principal components).

    ``targets`` holds the training windows, shaped (N, horizon, series), whole or in batches. Each
    series gets its own components, from its standardised steps. The largest ``kept`` share of them
    counts, so with ``share=1`` and ``kept`` below 1, errors along the others are never trained.
    """

    projection: Tensor  # (series, horizon, components)

    def __init__(
        self, targets: Tensor | Iterable[Tensor], share: float = 1.0, kept: float = 1.0
    ) -> None:
        super().__init__()
        _check_shares(share=share, kept=kept)
        covariance = _covariance(targets.split(256) if isinstance(targets, Tensor) else targets)
        deviation = covariance.diagonal(dim1=1, dim2=2).sqrt()[..., None]
        deviation = deviation.where(deviation > 0, 1.0)
        axes = torch.linalg.eigh(covariance / deviation / deviation.mT).eigenvectors
        self.share, components = share, max(1, math.floor(kept * axes.shape[1] + 1e-9))
        projection = (axes[..., -components:] / deviation).to(torch.get_default_dtype())
        self.register_buffer("projection", projection, persistent=False)

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        error, (series, horizon, _) = _error(prediction, target), self.projection.shape
        if error.shape[1:] != (horizon, series):
            raise ValueError(
                f"prediction must be shaped (B, {horizon}, {series}), like the training targets; "
                f"got {tuple(error.shape)}"
            )
        components = widen(error.permute(2, 0, 1) @ self.projection.to(error.dtype))
        return (1 - self.share) * error.square().mean() + self.share * components.abs().mean()


def _covariance(batches: Iterable[Tensor]) -> Tensor:
    """Return each series' covariance between the steps of a window, in one pass."""
    origin, count = None, 0
    total = products = torch.zeros(())
    for batch in batches:
        _check_forecasts("targets", batch)
        windows = batch.detach().cpu().double().permute(2, 0, 1)
        # Measured from the first window, large values lose no digits to the subtraction below.
        origin = windows[:, :1] if origin is None else origin
        windows, count = windows - origin, count + len(batch)
        total, products = total + windows.sum(dim=1, keepdim=True), products + windows.mT @ windows
    if not count:
        raise ValueError("targets must hold at least one window")
    return (products - total.mT @ total / count) / count


def db_loss(
    prediction: Tensor, target: Tensor, *, beta: float = 0.5, smoothing: float = 0.2
) -> Tensor:
    """DBLoss (NeurIPS 2025): MAE of the error's trend, and MSE of the rest, weighted by ``beta``.

    The trend is an exponential moving average that gives the newest step the weight
    ``smoothing``. Its term is rescaled to the size of the other, without a gradient. So the value
    is that MSE whatever ``beta`` is, and cannot drive early stopping.
    """
    _check_shares(beta=beta, smoothing=smoothing)
    error = _error(prediction, target).mT
    trend = widen(error @ _moving_average(error.shape[2], smoothing, error.dtype, error.device))
    seasonal, absolute = (error - trend).square().mean(), trend.abs().mean()
    return beta * seasonal + (1 - beta) * absolute * (seasonal / (absolute + 1e-8)).detach()


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # or a matrix cached in an evaluation could not be trained through
def _moving_average(steps: int, rate: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return the matrix whose entry (s, t) is the weight of step s in the average at step t."""
    times = torch.arange(steps, dtype=dtype, device=device)
    weights = ((1 - rate) ** (times - times[:, None]).clamp(min=0)).triu()
    weights[1:] *= rate
    # Denormal numbers would slow the product down on a CPU.
    return weights.where(weights > torch.finfo(dtype).eps ** 2, 0.0)


def ps_loss(
    prediction: Tensor, target: Tensor, last_weight: Tensor, *, strength: float = 3.0
) -> Tensor:
    """Patch-wise structural loss (ICML 2025): MSE + strength·(three terms over short patches).

    The terms compare the patches' correlation, spread and mean. They are weighted so that their
    gradients have one size on ``last_weight``, the weight of the network's last layer. That takes
    three more backward passes through that layer, so call this with gradients enabled.
    """
    check_range("strength", strength)
    check_tensor("last_weight", last_weight)
    error = _error(prediction, target)
    if not (prediction.requires_grad and last_weight.requires_grad):
        raise ValueError("prediction must have a gradient with respect to last_weight")
    predicted, actual = widen(prediction).mT, widen(target).mT
    terms = _patch_terms(predicted, actual)
    gradients = torch.stack(
        [torch.autograd.grad(term, last_weight, retain_graph=True)[0].flatten() for term in terms]
    )
    with torch.no_grad():
        norms = widen(gradients).norm(dim=1)
        weights = (widen(gradients).mean(dim=0).norm() / norms).where(norms > 0, 0.0)
        # The mean matters more once the whole forecast has the right shape and spread.
        everywhere = torch.full_like(actual[0, 0], 1 / actual.shape[2])
        correlation, deviations, variances = _compare(predicted, actual, everywhere)
        spread = (2 * deviations + _PS_EPSILON) / (variances + _PS_EPSILON)
        weights[2] *= ((1 + correlation) / 2 * spread).mean()
    return error.square().mean() + strength * (weights * torch.stack(terms)).sum()


def _patch_terms(predicted: Tensor, actual: Tensor) -> list[Tensor]:
    """Return PS's correlation, spread and mean terms, for tensors (batch, series, horizon)."""
    horizon, device = actual.shape[2], actual.device
    spectrum = torch.fft.rfft(actual).abs().mean(dim=(0, 1))
    spectrum[:1].fill_(-1)
    period = horizon // spectrum.argmax().clamp(min=1)
    length = (period // 2).clamp(2, _LONGEST_PATCH).clamp(max=horizon)
    stride = (length // 2).clamp(min=1)
    count = (horizon - length) // stride + 1

    patches = torch.arange(padded_size(count, horizon), device=device)
    offsets = torch.arange(padded_size(length, _LONGEST_PATCH), device=device)
    steps = (patches[:, None] * stride + offsets).clamp(max=horizon - 1)
    ours, theirs = (
        x.index_select(2, steps.flatten()).unflatten(2, steps.shape) for x in (predicted, actual)
    )
    inside = offsets < length
    within, across = inside.to(ours.dtype) / length, (patches < count).to(ours.dtype) / count

    lowest = torch.finfo(ours.dtype).min / 2
    log_ours, log_theirs = (x.where(inside, lowest).log_softmax(dim=3) for x in (ours, theirs))
    by_patch = (
        1 - _compare(ours, theirs, within)[0],
        (log_theirs.exp() * (log_theirs - log_ours)).sum(dim=3),
        ((ours - theirs) * within).sum(dim=3).abs(),
    )
    return [(term * across).sum(dim=2).mean() for term in by_patch]


def _compare(first: Tensor, second: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the correlation, σ₁σ₂ and σ₁² + σ₂² along the last axis, weighted by `shares`."""
    first, second = (x - (x * shares).sum(dim=-1, keepdim=True) for x in (first, second))
    one, other, covariance = (
        (a * b * shares).sum(dim=-1) for a, b in ((first, first), (second, second), (first, second))
    )
    # The root has no finite gradient at 0, which a constant patch reaches.
    deviations = one.clamp(min=1e-20).sqrt() * other.sqrt()
    return (covariance + _PS_EPSILON) / (deviations + _PS_EPSILON), deviations, one + other


def _error(prediction: Tensor, target: Tensor) -> Tensor:
    check_like_prediction(prediction, target=target)
    _check_forecasts("prediction", prediction)
    return residual(prediction, target)


def _check_forecasts(name: str, value: Tensor) -> None:
    check_tensor(name, value)
    if value.dim() != 3 or not value.numel():
        raise ValueError(
            f"{name} must be shaped (B, T, N), and not empty; got {tuple(value.shape)}"
        )


def _check_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{name} must be in [0, 1]; got {share!r}")
