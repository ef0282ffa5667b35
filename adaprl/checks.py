"""Argument checks shared by the losses. Each error names the argument."""

import math
from collections.abc import Collection
from numbers import Real

import torch
from torch import Tensor


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise ValueError(f"{name} must be a torch.Tensor; got {type(value).__name__}")


def check_like_prediction(
    prediction: Tensor, *, stacked: bool = False, **others: Tensor | None
) -> None:
    """Check that ``others`` have the shape and device of ``prediction`` (one member if stacked).

    Otherwise (B,) against (B, 1) would silently broadcast to (B, B).
    """
    check_tensor("prediction", prediction)
    if not prediction.is_floating_point():
        raise ValueError(f"prediction must be floating point; got {prediction.dtype}")
    shape, device = prediction.shape[1:] if stacked else prediction.shape, prediction.device
    for name, other in others.items():
        if other is None:
            continue
        check_tensor(name, other)
        if other.shape != shape:
            like = "one member's prediction" if stacked else "prediction"
            raise ValueError(
                f"{name} must have the shape of {like}, {tuple(shape)}; got {tuple(other.shape)}"
            )
        if other.device != device:
            raise ValueError(
                f"{name} must be on the device of prediction, {device}; got {other.device}"
            )
        if name == "mask" and other.dtype != torch.bool:
            raise ValueError(f"mask must be boolean; got {other.dtype}")


def check_integers(name: str, value: Tensor) -> None:
    check_tensor(name, value)
    if value.is_floating_point() or value.is_complex():
        raise ValueError(f"{name} must hold integers; got {value.dtype}")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_range(name: str, value: object, below: float = math.inf) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < below:
        raise ValueError(f"{name} must be a number in [0, {below:g}); got {value!r}")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive number; got {value!r}")


def check_features(features: Tensor, target: Tensor) -> None:
    check_tensor("features", features)
    check_tensor("target", target)
    if features.dim() != 2 or target.shape != features.shape[:1]:
        raise ValueError(
            f"features must be shaped (B, d) and target (B,); "
            f"got {tuple(features.shape)} and {tuple(target.shape)}"
        )
