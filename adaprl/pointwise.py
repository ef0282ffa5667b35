"""The pointwise part of equation 15: L2, L1 or Huber, with masks and sample weights."""

import torch
from torch import Tensor
from torch.nn import functional

from adaprl.checks import check_choice, check_like_prediction, check_positive, check_tensor
from adaprl.kernels.portable import label_dtype

BASES = ("l2", "l1", "huber")


def widen(values: Tensor, mask: Tensor | None = None) -> Tensor:
    """At least float32, since squares overflow half precision; masked values become 0."""
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    return values if mask is None else values.where(mask, 0.0)


def residual(prediction: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
    """Widened. Whole-number targets are not rounded to float32 before they are subtracted."""
    if target.is_floating_point():
        return widen(prediction, mask) - widen(target, mask)
    prediction = widen(prediction, mask)
    return (prediction - widen(target.to(label_dtype(target)), mask)).to(prediction.dtype)


def spread_weight(weight: Tensor, like: Tensor) -> Tensor:
    """Expand weights given per row or per step to one weight per value."""
    check_tensor("weight", weight)
    if weight.dim() == 0 or weight.shape != like.shape[: weight.dim()]:
        raise ValueError(
            f"weight must have the shape of prediction, {tuple(like.shape)}, or its leading "
            f"dimensions; got {tuple(weight.shape)}"
        )
    return weight.reshape(*weight.shape, *[1] * (like.dim() - weight.dim())).expand(like.shape)


def weighted_mean(values: Tensor, mask: Tensor | None, weight: Tensor | None) -> Tensor:
    """Σ w·value / Σ w over the unmasked values, and 0 where nothing counts."""
    if mask is None and weight is None:
        return values.mean() if values.numel() else values.sum()
    share = widen(
        torch.ones_like(values) if weight is None else spread_weight(weight, values), mask
    )
    total = share.sum()
    return (values * share).sum() / total.where(total != 0, 1.0)


def pointwise_loss(
    prediction: Tensor,
    target: Tensor,
    *,
    base: str = "l2",
    mask: Tensor | None = None,
    weight: Tensor | None = None,
    huber_delta: float = 1.0,
) -> Tensor:
    """The (weighted) mean of the squared, absolute or Huber error, as a scalar tensor."""
    check_like_prediction(prediction, target=target, mask=mask)
    check_choice("base", base, BASES)
    error = residual(prediction, target, mask)
    if base == "huber":
        check_positive("huber_delta", huber_delta)
        values = functional.huber_loss(
            error, torch.zeros_like(error), reduction="none", delta=huber_delta
        )
    else:
        values = error.square() if base == "l2" else error.abs()
    return weighted_mean(values, mask, weight)
