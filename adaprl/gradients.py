"""Make a kernel's loss differentiable, by the gradient that the kernel returns with it.

A stored gradient has no derivative of its own, which is right for the MAE type only.
"""

from typing import Any

import torch
from torch import Tensor

from adaprl import kernels
from adaprl.kernels.portable import Inputs, Options, loss_dtype

_NO_SECOND_DERIVATIVE = (
    'kind="rmse" has no second derivative (create_graph=True); '
    'use kind="mae" or adaprl.reference.dense_pairwise_loss'
)


def differentiable_loss(inputs: Inputs, options: Options) -> Tensor:
    """Return the loss of checked arguments, as one autograd node."""
    prediction, target, variance, *others = inputs
    if prediction.numel() == 0:
        return prediction.sum(tuple(range(-target.dim(), 0)), dtype=loss_dtype(prediction, target))
    if variance is not None and variance.requires_grad:
        variance = variance.detach()
    if not kernels.is_transformed():
        return _Loss.apply(options, prediction, target, variance, *others)
    detached = Inputs(prediction.detach(), target.detach(), variance, *others)
    loss, gradient = kernels.loss_and_gradient(detached, options._replace(backend="torch"))
    return _TransformableLoss.apply(prediction, target, loss, gradient, options.squared)


def _scale(upstream: Tensor, gradient: Tensor) -> Tensor:
    """Multiply each member's gradient by the upstream gradient of its own loss."""
    if upstream.dim():
        upstream = upstream.reshape(-1, *[1] * (gradient.dim() - 1))
    return upstream * gradient


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, options: Options, *tensors: Any) -> Tensor:
        loss, gradient = kernels.loss_and_gradient(Inputs(*tensors), options)
        ctx.save_for_backward(gradient, tensors[0] if options.with_l2 else None)
        ctx.squared = options.squared
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient, prediction = ctx.saved_tensors
        if torch.is_grad_enabled():
            if ctx.squared:
                raise RuntimeError(_NO_SECOND_DERIVATIVE)
            if prediction is not None:  # adds zero, and gives the MSE its second derivative
                gradient = gradient + 2 * (prediction - prediction.detach()) / prediction.numel()
        gradient = _scale(upstream, gradient)
        # Autograd sums a stack's gradients to the shape of the shared target.
        return None, gradient, -gradient if ctx.needs_input_grad[2] else None, *[None] * 4


class _TransformableLoss(torch.autograd.Function):
    """The form of autograd function that `torch.func` needs, which is slower to call."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        prediction: Tensor, target: Tensor, loss: Tensor, gradient: Tensor, squared: bool
    ) -> Tensor:
        return loss.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        prediction, target, _, gradient, ctx.squared = inputs
        ctx.save_for_backward(gradient, prediction, target)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # `torch.func.grad` always builds a graph, so the error has to wait until that is used.
        saved = ctx.saved_tensors
        gradient = _scale(upstream, _NotDifferentiable.apply(*saved) if ctx.squared else saved[0])
        return gradient, -gradient, None, None, None


class _NotDifferentiable(torch.autograd.Function):
    """Return the gradient unchanged, and raise if it is differentiated in turn."""

    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, prediction: Tensor, target: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        raise RuntimeError(_NO_SECOND_DERIVATIVE)
