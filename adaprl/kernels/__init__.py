"""Kernels that compute the pairwise loss and its gradient.

Every kernel takes the same arguments. ``target`` and ``mask`` are read as (rows, targets), and
``groups`` holds one integer per row. ``prediction`` has the shape of ``target``, or one more axis
in front for a stack of networks; ``variance`` has the shape of either. A kernel returns one loss
per network, and a gradient shaped like ``prediction``.

With residuals r and confidences c, a pair's weight is c_i + c_j. A kernel computes each value's
*pull*, the sum over its partners j of (c_i + c_j)·φ(r_i − r_j), where φ is the sign for the MAE
type and the identity for the RMSE type. The sum over all pairs is then pull · r, and the gradient
is a multiple of the pull. docs/method.md derives this.
"""

from functools import cache
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

from adaprl.kernels import portable
from adaprl.kernels.portable import Options


def is_transformed() -> bool:
    """Return whether this is inside `torch.func`, where tensors have no memory to read."""
    return not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active()


def loss_and_gradient(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    mask: Tensor | None,
    groups: Tensor | None,
    pairs: Tensor | None,
    options: Options,
) -> tuple[Tensor, Tensor]:
    """Run the kernel that suits the arguments. Call it without grad."""
    if pairs is not None:
        return portable.over_listed_pairs(prediction, target, variance, mask, pairs, options)
    if options.backend == "torch" or not prediction.is_cpu:
        return portable.over_all_pairs(prediction, target, variance, mask, groups, options)
    # The operator hides the kernel from torch.compile. Eager mode skips its costly dispatch.
    run = _operator if torch.compiler.is_compiling() else _run_compiled_kernel
    return run(prediction, target, variance, mask, groups, *options)


def _run_compiled_kernel(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    mask: Tensor | None,
    groups: Tensor | None,
    targets: int,
    squared: bool,
    threshold: float,
    backend: str,
    alpha: float,
    with_l2: bool,
) -> tuple[Tensor, Tensor]:
    options = Options(targets, squared, threshold, backend, alpha, with_l2)
    return _load("cpu").over_all_pairs(prediction, target, variance, mask, groups, options)


@cache
def _load(kernel: str) -> ModuleType:
    """Import a kernel on first use, since its compiler is slow to import."""
    return import_module(f"adaprl.kernels.{kernel}")


_operator = torch.library.custom_op("adaprl::over_all_pairs", _run_compiled_kernel, mutates_args=())


@_operator.register_fake
def _shapes(prediction: Tensor, target: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    dtype = portable.loss_dtype(prediction, target)
    loss = prediction.new_empty(portable.stack_shape(prediction, target), dtype=dtype)
    return loss, prediction.new_empty(prediction.shape, dtype=dtype)
