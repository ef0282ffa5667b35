"""Attach a loss to torch's graph, given the gradient that its kernel has worked out.

A stored gradient has no derivative of its own, which is right for the MAE type only.
"""

from typing import Any

import torch
from torch import Tensor

_NO_CURVATURE = (
    'kind="rmse" has no second derivative (create_graph=True); '
    'use kind="mae" or adaprl.reference.dense_pairwise_loss'
)


def is_transformed() -> bool:
    """Inside `torch.func.grad` or `vmap`, a tensor has no memory that a kernel could read."""
    return not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active()


def attach(
    prediction: Tensor,
    target: Tensor,
    loss: Tensor,
    gradient: Tensor,
    curved: bool,
    with_l2: bool = False,
) -> Tensor:
    """Return ``loss`` as one autograd node, whose gradient in ``prediction`` is ``gradient``.

    ``curved`` refuses a second derivative. ``with_l2`` says that the loss includes the MSE.
    """
    if is_transformed():
        return _Transformable.apply(prediction, target, loss, gradient, curved)
    return _KnownGradient.apply(prediction, target, loss, gradient, curved, with_l2)


def _times(upstream: Tensor, gradient: Tensor) -> Tensor:
    """Scale each member's gradient by the upstream gradient of its own loss."""
    if upstream.dim():
        upstream = upstream.reshape(-1, *[1] * (gradient.dim() - 1))
    return upstream * gradient


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        prediction: Tensor,
        target: Tensor,
        loss: Tensor,
        gradient: Tensor,
        curved: bool,
        with_l2: bool,
    ) -> Tensor:
        ctx.save_for_backward(gradient, prediction if with_l2 else None)
        ctx.curved = curved
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient, prediction = ctx.saved_tensors
        if torch.is_grad_enabled():
            if ctx.curved:
                raise RuntimeError(_NO_CURVATURE)
            if prediction is not None:  # adds zero, and gives the MSE its second derivative
                gradient = gradient + 2 * (prediction - prediction.detach()) / prediction.numel()
        gradient = _times(upstream, gradient)
        # Autograd sums a stack's gradients to the shape of the shared target.
        return gradient, -gradient if ctx.needs_input_grad[1] else None, None, None, None, None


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
        gradient = _times(upstream, _Final.apply(*saved) if ctx.curved else saved[0])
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
