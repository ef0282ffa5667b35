"""Losses for forecasts shaped (batch, horizon, series). Each replaces L2.

With ``stacked``, ``prediction`` has a first axis of K networks, the loss's weight may be a (K,)
tensor, and the result is (K,).
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from adaprl.checks import check_like_prediction, check_range, check_tensor
from adaprl.pointwise import residual, widen
from adaprl.rivals.features import padded_size

_LONGEST_PATCH, _PS_EPSILON, _LEAST_VARIANCE = 24, 1e-5, 1e-20


def fredf_loss(
    prediction: Tensor, target: Tensor, *, share: float | Tensor = 0.8, stacked: bool = False
) -> Tensor:
    """FreDF (Wang et al., ICLR 2025): (1 − share)·MSE + share·(mean modulus of the error's FFT).

    The transform is not normalised, so its term grows with the horizon.
    """
    _check_shares(share=share)
    error = _error(prediction, target, stacked)
    parts = torch.view_as_real(torch.fft.rfft(error.mT))
    # Real parts, rather than torch's complex `abs`. The floor keeps the gradient finite at 0.
    modulus = (parts[..., 0].square() + parts[..., 1].square()).clamp(min=1e-30).sqrt()
    return (1 - share) * _mean(error.square()) + share * _mean(modulus)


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

    def forward(
        self,
        prediction: Tensor,
        target: Tensor,
        *,
        share: float | Tensor | None = None,
        stacked: bool = False,
    ) -> Tensor:
        error, (series, horizon, _) = _error(prediction, target, stacked), self.projection.shape
        if error.shape[-2:] != (horizon, series):
            raise ValueError(
                f"prediction must be shaped (B, {horizon}, {series}), like the training targets; "
                f"got {tuple(error.shape)}"
            )
        components = widen(torch.einsum("...ts,stc->...cs", error, self.projection.to(error.dtype)))
        share = self.share if share is None else share
        return (1 - share) * _mean(error.square()) + share * _mean(components.abs())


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
    prediction: Tensor,
    target: Tensor,
    *,
    beta: float | Tensor = 0.5,
    smoothing: float = 0.2,
    stacked: bool = False,
) -> Tensor:
    """DBLoss (NeurIPS 2025): MAE of the error's trend, and MSE of the rest, weighted by ``beta``.

    The trend is an exponential moving average that gives the newest step the weight
    ``smoothing``. Its term is rescaled to the size of the other, without a gradient. So the value
    is that MSE whatever ``beta`` is, and cannot drive early stopping.
    """
    _check_shares(beta=beta, smoothing=smoothing)
    error = _error(prediction, target, stacked).mT
    trend = widen(error @ _moving_average(error.shape[-1], smoothing, error.dtype, error.device))
    seasonal, absolute = _mean((error - trend).square()), _mean(trend.abs())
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
    prediction: Tensor,
    target: Tensor,
    last_weight: Tensor,
    *,
    strength: float | Tensor = 3.0,
    stacked: bool = False,
) -> Tensor:
    """Patch-wise structural loss (ICML 2025): MSE + strength·(three terms over short patches).

    The terms compare the patches' correlation, spread and mean. They are weighted so that their
    gradients have one size on ``last_weight``, the weight of the network's last layer. That takes
    three more backward passes through that layer, so call this with gradients enabled.
    """
    if not (stacked and isinstance(strength, Tensor)):
        check_range("strength", strength)
    check_tensor("last_weight", last_weight)
    error = _error(prediction, target, stacked)
    if not (prediction.requires_grad and last_weight.requires_grad):
        raise ValueError("prediction must have a gradient with respect to last_weight")
    predicted, actual = widen(prediction).mT, widen(target).mT
    terms, slopes = _patch_terms(predicted.detach(), actual)
    gradients = [
        torch.autograd.grad(predicted, last_weight, x, retain_graph=True)[0] for x in slopes
    ]
    with torch.no_grad():
        flat = widen(torch.stack(gradients)).reshape(*terms.shape, -1)
        norms = flat.norm(dim=-1)
        weights = (flat.mean(dim=0).norm(dim=-1) / norms).where(norms > 0, 0.0)
        # The mean matters more once the whole forecast has the right shape and spread.
        whole = _compare(_steps_first(predicted), _steps_first(actual), 1 / actual.shape[2])
        variances = whole.first_variance + whole.second_variance
        spread = (2 * whole.deviations + _PS_EPSILON) / (variances + _PS_EPSILON)
        weights[2] *= ((1 + whole.correlation) / 2 * spread).mean(dim=1).view_as(weights[2])
        slope = (weights[..., None, None, None] * slopes).sum(dim=0)
    # This is zero, and has the terms' gradient.
    linear = ((predicted - predicted.detach()) * slope).sum(dim=(-3, -2, -1))
    return _mean(error.square()) + strength * ((weights * terms).sum(dim=0) + linear)


@torch.no_grad()
def _patch_terms(predicted: Tensor, actual: Tensor) -> tuple[Tensor, Tensor]:
    """Return PS's correlation, spread and mean terms, and their gradients.

    The tensors are (batch, series, horizon). The gradients are derived by hand.
    """
    horizon, device = actual.shape[2], actual.device
    spectrum = torch.fft.rfft(actual).abs().mean(dim=(0, 1))
    spectrum[:1].fill_(-1)
    period = horizon // spectrum.argmax().clamp(min=1)
    length = (period // 2).clamp(2, _LONGEST_PATCH).clamp(max=horizon)
    stride = (length // 2).clamp(min=1)
    count = (horizon - length) // stride + 1

    patches = torch.arange(padded_size(count, horizon), device=device)
    offsets = torch.arange(padded_size(length, _LONGEST_PATCH), device=device)
    steps = (offsets[:, None] + patches * stride).clamp(max=horizon - 1)
    ours, theirs = (
        _steps_first(x).index_select(0, steps.flatten()).unflatten(0, steps.shape)
        for x in (predicted, actual)
    )
    inside = (offsets < length)[:, None, None, None]
    within = inside.to(ours.dtype) / length
    across = (patches < count).to(ours.dtype)[:, None, None] / (count * ours.shape[-1])

    each = _compare(ours, theirs, within)
    # The gradient of σ₁σ₂ is this times the centred prediction.
    stretch = each.deviations / each.first_variance.clamp(min=_LEAST_VARIANCE)
    stretch *= each.correlation * (each.first_variance >= _LEAST_VARIANCE)
    turn = (each.first * stretch - each.second).div_(each.deviations + _PS_EPSILON)
    lowest = torch.finfo(ours.dtype).min / 2
    log_ours, log_theirs = (x.where(inside, lowest).log_softmax(dim=0) for x in (ours, theirs))
    shares, gap = log_theirs.exp(), each.difference
    by_patch = (1 - each.correlation, (shares * (log_theirs - log_ours)).sum(dim=0), gap.abs())
    by_step = (turn.mul_(within), log_ours.exp_().sub_(shares), within * gap.sign())

    terms = torch.stack([(term * across).sum(dim=(0, 2)) for term in by_patch])
    slopes = ours.new_zeros(3, horizon, *ours.shape[2:])
    for slope, values in zip(slopes, by_step, strict=True):
        slope.index_add_(0, steps.flatten(), values.mul_(across).flatten(0, 1))
    return terms.view(3, *predicted.shape[:-3]), slopes.movedim(1, -1).reshape(3, *predicted.shape)


def _steps_first(values: Tensor) -> Tensor:
    """Lay out as (horizon, networks, batch × series), which vectorises the sums over steps."""
    batch, series, horizon = values.shape[-3:]
    return values.movedim(-1, 0).contiguous().view(horizon, -1, batch * series)


class _Moments(NamedTuple):
    first: Tensor  # centred
    second: Tensor
    difference: Tensor  # of the means
    first_variance: Tensor
    second_variance: Tensor
    deviations: Tensor  # σ₁σ₂
    correlation: Tensor


def _compare(first: Tensor, second: Tensor, shares: Tensor | float) -> _Moments:
    """Return the moments of two tensors along their first axis, weighted by `shares`."""
    means = [(x * shares).sum(dim=0) for x in (first, second)]
    first, second = first - means[0], second - means[1]
    weighted = first * shares
    one, covariance = (weighted * first).sum(dim=0), (weighted * second).sum(dim=0)
    other = (second.square() * shares).sum(dim=0)
    # The root has no finite gradient at 0, which a constant patch reaches.
    deviations = one.clamp(min=_LEAST_VARIANCE).sqrt() * other.sqrt()
    correlation = (covariance + _PS_EPSILON) / (deviations + _PS_EPSILON)
    return _Moments(first, second, means[0] - means[1], one, other, deviations, correlation)


def _mean(values: Tensor) -> Tensor:
    """Average over the batch, the steps and the series, but not over a stack's networks."""
    return values.mean(dim=(-3, -2, -1))


def _error(prediction: Tensor, target: Tensor, stacked: bool) -> Tensor:
    check_like_prediction(prediction, stacked=stacked, target=target)
    _check_forecasts("prediction", prediction[0] if stacked else prediction)
    return residual(prediction, target)


def _check_forecasts(name: str, value: Tensor) -> None:
    check_tensor(name, value)
    if value.dim() != 3 or not value.numel():
        raise ValueError(
            f"{name} must be shaped (B, T, N), and not empty; got {tuple(value.shape)}"
        )


def _check_shares(**shares: float | Tensor) -> None:
    for name, share in shares.items():
        if not isinstance(share, Tensor) and not 0 <= share <= 1:
            raise ValueError(f"{name} must be in [0, 1]; got {share!r}")
