"""Attach a loss to torch's graph, given the gradient that its kernel has worked out.

A stored gradient has no derivative of its own, which is right for the MAE type only.
"""

from typing import Any

import torch
from torch import Tensor

from adaprl.kernels import compiled

_NO_CURVATURE = (
    'kind="rmse" has no second derivative (create_graph=True); '
    'use kind="mae" or adaprl.reference.dense_pairwise_loss'
)


def is_transformed() -> bool:
    """Inside `torch.func.grad` or `vmap`, a tensor has no memory that a kernel could read."""
    return not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active()


def attach(
    prediction: Tensor, target: Tensor, loss: Tensor, gradient: Tensor, curved: bool
) -> Tensor:
    """``gradient`` is with respect to the residuals."""
    function = _Transformable if is_transformed() else _KnownGradient
    return function.apply(prediction, target, loss, gradient, curved)


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, prediction: Tensor, target: Tensor, loss: Tensor, gradient: Tensor, curved: bool
    ) -> Tensor:
        ctx.save_for_backward(gradient)
        ctx.curved = curved
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.curved and torch.is_grad_enabled():
            raise RuntimeError(_NO_CURVATURE)
        gradient = upstream * ctx.saved_tensors[0]
        return gradient, -gradient if ctx.needs_input_grad[1] else None, None, None, None


class WithL2(torch.autograd.Function):
    """Both terms of equation 15 as one node, which a small batch runs in a third of the time."""

    @staticmethod
    def forward(
        ctx: Any, prediction: Tensor, target: Tensor, variance: Tensor | None, options: tuple
    ) -> Tensor:
        loss, ctx.gradient = compiled.with_l2(prediction, target, variance, *options)
        ctx.save_for_backward(prediction)
        ctx.curved = options[1]
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient = ctx.gradient
        if torch.is_grad_enabled():
            if ctx.curved:
                raise RuntimeError(_NO_CURVATURE)
            (prediction,) = ctx.saved_tensors
            gradient = gradient + 2 * (prediction - prediction.detach()) / prediction.numel()
        return upstream * gradient, None, None, None


class _Transformable(torch.autograd.Function):
    """The form that `torch.func` needs; it is too slow to call for every batch."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        prediction: Tensor, target: Tensor, loss: Tensor, gradient: Tensor, curved: bool
    ) -> Tensor:
        return loss.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        prediction, target, _, gradient, ctx.curved = inputs
        ctx.save_for_backward(gradient, prediction, target)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # `torch.func.grad` always builds a graph, so the refusal has to wait until it is used.
        saved = ctx.saved_tensors
        gradient = upstream * (_Final.apply(*saved) if ctx.curved else saved[0])
        return gradient, -gradient, None, None, None


class _Final(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, prediction: Tensor, target: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        raise RuntimeError(_NO_CURVATURE)
