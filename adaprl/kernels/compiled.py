"""The CPU kernel as torch sees it: loaded on first use, and opaque to torch.compile."""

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
    from adaprl.kernels import cpu

    dtype = loss_dtype(prediction, target)
    gradient = prediction.new_empty(prediction.shape, dtype=dtype)
    loss = cpu.loss_and_gradient(
        prediction.to(dtype).numpy(),
        target.to(label_dtype(target)).numpy(),
        None if variance is None else variance.to(label_dtype(variance)).numpy(),
        None if mask is None else mask.numpy(),
        None if groups is None else groups.numpy(),
        squared,
        threshold,
        out=gradient.numpy(),
    )
    return gradient.new_tensor(loss), gradient


_operator = torch.library.custom_op("adaprl::over_all_pairs", _run, mutates_args=())


@_operator.register_fake
def _shapes(prediction: Tensor, target: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    dtype = loss_dtype(prediction, target)
    return prediction.new_empty((), dtype=dtype), prediction.new_empty(
        prediction.shape, dtype=dtype
    )
