"""The CPU kernel as torch sees it: loaded on first use, and opaque to torch.compile."""

from functools import cache
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from adaprl.kernels.portable import label_dtype, loss_dtype, stack_shape


def over_all_pairs(*arguments: object) -> tuple[Tensor, Tensor]:
    # The registered operator's dispatch costs a tenth of a small batch, so eager mode skips it.
    run = _operator if torch.compiler.is_compiling() else _run
    return run(*arguments)


def _run(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    mask: Tensor | None,
    groups: Tensor | None,
    targets: int,
    squared: bool,
    threshold: float,
    alpha: float,
    l2: float,
) -> tuple[Tensor, Tensor]:
    shape = target.numel() // targets, targets
    loss, gradient = _kernel().loss_and_gradient(
        _array(prediction, loss_dtype(prediction, target)).reshape(-1, *shape),
        _array(target, label_dtype(target)).reshape(shape),
        None if variance is None else _array(variance, label_dtype(variance)).reshape(-1, *shape),
        None if mask is None else _array(mask, torch.bool).reshape(shape),
        None if groups is None else groups.numpy(),
        squared,
        threshold,
        alpha,
        l2,
    )
    loss = loss.reshape(stack_shape(prediction, target))
    return torch.from_numpy(loss), torch.from_numpy(gradient.reshape(prediction.shape))


def _array(tensor: Tensor, dtype: torch.dtype) -> np.ndarray:
    tensor = tensor if tensor.dtype is dtype else tensor.to(dtype)
    return np.ascontiguousarray(tensor.numpy())


@cache
def _kernel() -> ModuleType:
    from adaprl.kernels import cpu

    return cpu


_operator = torch.library.custom_op("adaprl::over_all_pairs", _run, mutates_args=())


@_operator.register_fake
def _shapes(prediction: Tensor, target: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    dtype = loss_dtype(prediction, target)
    loss = prediction.new_empty(stack_shape(prediction, target), dtype=dtype)
    return loss, prediction.new_empty(prediction.shape, dtype=dtype)
