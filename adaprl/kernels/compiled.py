"""The CPU kernel as torch sees it: loaded on first use, and opaque to torch.compile."""

from functools import cache
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from adaprl.kernels.portable import label_dtype, loss_dtype


def over_all_pairs(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    mask: Tensor | None,
    groups: Tensor | None,
    squared: bool,
    threshold: float,
) -> tuple[Tensor, Tensor]:
    # The registered operator's dispatch costs a tenth of a small batch, so eager mode skips it.
    run = _operator if torch.compiler.is_compiling() else _run
    return run(prediction, target, variance, mask, groups, squared, threshold)


def _run(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    mask: Tensor | None,
    groups: Tensor | None,
    squared: bool,
    threshold: float,
) -> tuple[Tensor, Tensor]:
    dtype = loss_dtype(prediction, target)
    gradient = prediction.new_empty(prediction.shape, dtype=dtype)
    loss = _kernel().loss_and_gradient(
        _array(prediction.to(dtype)),
        _array(target.to(label_dtype(target))),
        None if variance is None else _array(variance.to(label_dtype(variance))),
        None if mask is None else _array(mask),
        None if groups is None else groups.numpy(),
        squared,
        threshold,
        gradient.numpy(),
    )
    return gradient.new_tensor(loss), gradient


def with_l2(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    targets: int,
    squared: bool,
    threshold: float,
    alpha: float,
) -> tuple[Tensor, Tensor]:
    """Equation 15 and its gradient, for float32 or float64 tensors of one type, without grad."""
    predicted = _array(prediction)
    gradient = np.empty_like(predicted)
    loss = _kernel().loss_and_gradient(
        predicted.reshape(-1, targets),
        _array(target).reshape(-1, targets),
        None if variance is None else _array(variance).reshape(-1, targets),
        None,
        None,
        squared,
        threshold,
        gradient.reshape(-1, targets),
        alpha,
        1.0,
    )
    return torch.from_numpy(np.array(loss, predicted.dtype)), torch.from_numpy(gradient)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy())


@cache
def _kernel() -> ModuleType:
    from adaprl.kernels import cpu

    return cpu


_operator = torch.library.custom_op("adaprl::over_all_pairs", _run, mutates_args=())


@_operator.register_fake
def _shapes(prediction: Tensor, target: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    dtype = loss_dtype(prediction, target)
    return prediction.new_empty((), dtype=dtype), prediction.new_empty(
        prediction.shape, dtype=dtype
    )
