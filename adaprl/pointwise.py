"""The pointwise part of equation 15: L2, L1 or Huber, with masks and sample weights."""

import torch
from torch import Tensor
from torch.nn import functional

from adaprl.checks import check_choice, check_like_prediction, check_positive, check_tensor
from adaprl.kernels.portable import label_dtype

BASES = ("l2", "l1", "huber")
_WIDE = (torch.float32, torch.float64)


def widen(values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Convert to at least float32, where squares do not overflow, and zero the masked values."""
    if values.dtype not in _WIDE:
        values = values.to(torch.promote_types(values.dtype, torch.float32))
    return values if mask is None else values.where(mask, 0.0)


def residual(prediction: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return prediction − target in at least float32, without rounding integer targets first."""
    if target.is_floating_point():
        return widen(prediction, mask) - widen(target, mask)
    prediction = widen(prediction, mask)
    return (prediction - widen(target.to(label_dtype(target)), mask)).to(prediction.dtype)


def squared_error(prediction: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return the square of `residual`, as one autograd node where that is possible."""
    if mask is None and _same_wide_type(prediction, target):
        return functional.mse_loss(prediction, target.expand_as(prediction), reduction="none")
    return residual(prediction, target, mask).square()


def _same_wide_type(prediction: Tensor, target: Tensor) -> bool:
    return prediction.dtype is target.dtype and prediction.dtype in _WIDE


def spread_weight(weight: Tensor, like: Tensor) -> Tensor:
    """Expand weights given per row or per step to one weight per value."""
    check_tensor("weight", weight)
    if weight.dim() == 0 or weight.shape != like.shape[: weight.dim()]:
        raise ValueError(
            f"weight must have the shape of prediction, {tuple(like.shape)}, or its leading "
            f"dimensions; got {tuple(weight.shape)}"
        )
    return weight.reshape(*weight.shape, *[1] * (like.dim() - weight.dim())).expand(like.shape)


def weighted_mean(
    values: Tensor, mask: Tensor | None, weight: Tensor | None, stacked: bool = False
) -> Tensor:
    """Return Σ w·value / Σ w over the unmasked values, or 0 if nothing counts.

    If ``stacked``, each member along the first axis gets its own mean.
    """
    axes = tuple(range(1, values.dim())) if stacked else None
    if mask is None and weight is None:
        return values.mean(axes) if values.numel() else values.sum(axes)
    like = values.detach()[0] if stacked else values
    share = widen(torch.ones_like(like) if weight is None else spread_weight(weight, like), mask)
    total = share.sum()
    return (values * share).sum(axes) / total.where(total != 0, 1.0)


def per_member(name: str, setting: Tensor, stack: Tensor) -> Tensor:
    """Reshape one setting per member so that it broadcasts against the stack."""
    if setting.shape != stack.shape[:1]:
        raise ValueError(
            f"{name} must hold one value for each of {len(stack)} members; "
            f"got {tuple(setting.shape)}"
        )
    return setting.reshape(-1, *[1] * (stack.dim() - 1))


def pointwise_loss(
    prediction: Tensor,
    target: Tensor,
    *,
    base: str = "l2",
    mask: Tensor | None = None,
    weight: Tensor | None = None,
    huber_delta: float | Tensor = 1.0,
    stacked: bool = False,
) -> Tensor:
    """Return the (weighted) mean of the squared, absolute or Huber error, as a scalar tensor.

    With ``stacked``, ``prediction`` has a first axis of K networks which the other tensors lack,
    ``huber_delta`` may be a (K,) tensor, and the result is (K,).
    """
    check_like_prediction(prediction, stacked=stacked, target=target, mask=mask)
    check_choice("base", base, BASES)
    if base == "l2":
        is_plain = mask is None and weight is None and not stacked
        if is_plain and prediction.numel() and _same_wide_type(prediction, target):
            return functional.mse_loss(prediction, target)  # a small batch's cost is its nodes
        return weighted_mean(squared_error(prediction, target, mask), mask, weight, stacked)
    error = residual(prediction, target, mask)
    if base == "l1":
        values = error.abs()
    elif stacked and isinstance(huber_delta, Tensor):
        size = error.abs()
        inner = size.clamp(max=per_member("huber_delta", huber_delta, error))
        values = inner * (size - inner / 2)
    else:
        check_positive("huber_delta", huber_delta)
        values = functional.huber_loss(
            error, torch.zeros_like(error), reduction="none", delta=float(huber_delta)
        )
    return weighted_mean(values, mask, weight, stacked)
