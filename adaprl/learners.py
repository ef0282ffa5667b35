"""Networks with their optimiser: one alone, or a stack of copies that step together.

Both classes have the same methods, and call the networks that they hold rows.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import torch
from torch import Tensor, nn

from adaprl.network import Dropout, Embedding, Scalar, look_up
from adaprl.objective import Objective
from adaprl.randomness import Stream
from adaprl.schedule import Schedule
from adaprl.uncertainty import LastLayer

Progress = tuple[int, int, int]  # the epoch, the batch, and the batches in an epoch
# The weights and activations of a stack. On a CPU, more would leave the cache and gain nothing.
_MOST_VALUES = {"cpu": 2**19, "cuda": 2**26, "meta": 2**26}
# Rows of this many values take the same vector instructions, so equal rows stay exactly equal.
_ROW_ALIGNMENT = 16


class Model(nn.Module):
    """A network and, if its objective has one, its variance head."""

    def __init__(self, network: Any, head: nn.Module | None, stream: Stream) -> None:
        super().__init__()
        self.network, self.head = network, head
        self.stream = stream  # the one that initialised the network, and goes on to its dropout

    def forward(self, *inputs: Tensor) -> tuple[Any, Tensor | None]:
        with self.stream:
            output = self.network(*inputs)
        if self.head is None or not self.training:
            return output, None
        return output, self.head(output.features, *inputs)


class Single:
    """One network of any kind, under one of torch's optimisers."""

    def __init__(self, model: Model, schedule: Schedule, device: torch.device) -> None:
        self.model, self.schedule, self.device = model, schedule, device
        # One each, or LAMB would clip the head's gradient jointly with the network's.
        self.optimizers = [
            schedule.build_optimizer(_parameter_groups(part), device) for part in model.children()
        ]
        self.scaler = torch.amp.GradScaler(device.type, enabled=schedule.precision == "float16")

    def forward(self, inputs: tuple[Tensor, ...]) -> tuple[Any, Tensor | None]:
        with self.schedule.autocast(self.device):
            return self.model(*inputs)

    def last_weight(self) -> Tensor:
        return self.model.network.last_weight()

    def update(self, losses: list[Tensor], progress: Progress) -> None:
        torch.autograd.backward(self.scaler.scale(losses))
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.schedule.rate(*progress)
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()

    def weights(self, row: int) -> Any:
        return {name: x.to("cpu", copy=True) for name, x in self.model.state_dict().items()}

    def with_weights(self, weights: Any, model: Model) -> Model:
        model.load_state_dict(weights)
        return model.eval()

    def state(self, row: int) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts()]}

    def load(self, row: int, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)

    def _parts(self) -> list[Any]:
        return [self.model, self.scaler, *self.optimizers]


class Stack:
    """K copies of a network, each with its own weights and its own schedule for Adam.

    The batch is repeated K times along its first dimension, and each layer with weights applies
    copy k's to the k-th repeat, in one batched product. So the network's own code runs unchanged,
    provided that it keeps the batch first and never mixes samples. On a CPU this takes about half
    the time of `torch.func.vmap`.
    """

    def __init__(self, model: Model, schedules: Sequence[Schedule]) -> None:
        self.model, self.schedules = model, list(schedules)
        first = torch.cat([matrix.flatten() for matrix in _matrices(model)])
        first = nn.functional.pad(first, (0, -len(first) % _ROW_ALIGNMENT))
        # A row per copy of: the weights, their gradient, and Adam's two moments.
        self.memory = first.new_zeros(4, len(schedules), len(first))
        self.memory[0] = first
        self.steps = torch.zeros((), dtype=torch.float32, device=first.device)
        self._bind()

    def forward(self, inputs: tuple[Tensor, ...]) -> tuple[Any, Tensor | None]:
        """The outputs of all copies, end to end along the first dimension."""
        count = len(self.schedules)
        return self.model(*(_repeated(x, count) if count > 1 else x for x in inputs))

    def last_weight(self) -> Tensor:
        """All copies of the last layer's weight."""
        wanted = self.model.network.last_weight()
        pairs = zip(self.model.parameters(), self._leaves, strict=True)
        return next(leaf for parameter, leaf in pairs if parameter is wanted)

    def update(self, losses: list[Tensor], progress: Progress) -> None:
        # The graph is kept, so that the trainer can try again without a loss that failed.
        found = torch.autograd.grad(losses, self._leaves, retain_graph=True, materialize_grads=True)
        parts = [each.reshape(len(self.schedules), -1) for each in found]
        torch.cat([*parts, self._padding], 1, out=self._gradient)
        self.steps += 1
        # torch.optim spends longer on each parameter group than this kernel does on its rows.
        for schedule, decay, rows in self._rows_by_schedule:
            adam = torch._fused_adamw_ if schedule.optimizer == "adamw" else torch._fused_adam_
            adam(
                *rows,
                lr=schedule.rate(*progress),
                beta1=0.9,
                beta2=0.999,
                weight_decay=decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )

    def keep(self, rows: list[int]) -> None:
        """Drop every other copy."""
        self.memory, self.schedules = self.memory[:, rows], [self.schedules[row] for row in rows]
        self._bind()

    def weights(self, row: int) -> Any:
        return self.memory[0, row].clone()

    def with_weights(self, weights: Any, model: Model) -> Model:
        matrices = _matrices(model)
        for matrix, values in zip(matrices, _split(weights, matrices), strict=True):
            matrix.copy_(values)
        return model.eval()

    def state(self, row: int) -> dict[str, Any]:
        return {"memory": self.memory[:, row].clone(), "steps": self.steps}

    def load(self, row: int, state: dict[str, Any]) -> None:
        self.memory[:, row] = state["memory"]
        self.steps.copy_(state["steps"])

    def _bind(self) -> None:
        """Point each layer and the optimiser at their parts of the memory."""
        count, matrices = len(self.schedules), _matrices(self.model)
        weights, self._gradient = self.memory[:2]
        self._padding = weights.new_zeros(count, -sum(x.numel() for x in matrices) % _ROW_ALIGNMENT)
        # A stack of one loses its leading axis, and with it the reshaping of batched products.
        self._leaves = [x.detach().requires_grad_() for x in _split(weights.squeeze(0), matrices)]
        leaves = iter(self._leaves)
        layer: Any
        for layer in self.model.modules():
            if type(layer) in _STACKED_LAYERS:
                own = [next(leaves) for _ in layer.parameters()]
                layer.forward = partial(_STACKED_LAYERS[type(layer)], layer, *own)
            elif isinstance(layer, Dropout) and layer.dropped:
                layer.forward = partial(_same_dropout, layer, count)  # type: ignore[method-assign]
        exempt, rows = _exempt_from_decay(self.model), defaultdict(list)
        kinds = groupby(self.model.parameters(), exempt.__contains__)
        exempted, sizes = zip(*((x, sum(map(Tensor.numel, own))) for x, own in kinds), strict=True)
        parts = self.memory.tensor_split(list(accumulate(sizes[:-1])), dim=2)
        for is_exempt, part in zip(exempted, parts, strict=True):
            for row, schedule in enumerate(self.schedules):
                decay = 0.0 if is_exempt else schedule.weight_decay
                rows[schedule, decay].append(part[:, row].unbind())
        self._rows_by_schedule: list[tuple[Schedule, float, Any]] = [
            (*key, (*zip(*own, strict=True), [], [self.steps] * len(own)))
            for key, own in rows.items()
        ]


def may_stack(objective: Objective, schedule: Schedule, device: torch.device) -> bool:
    """Whether a run's loss, optimiser and device allow a stack."""
    return (
        (objective.stacked is not None or not objective.needs_own_stack)
        and schedule.optimizer in ("adam", "adamw")
        and schedule.precision == "float32"
        and device.type in _MOST_VALUES
    )


def stack_size(model: Model, inputs: tuple[Tensor, ...]) -> int:
    """How many copies one stack should hold: 0 if stacking is impossible, or would not pay."""
    if not all(map(_is_stackable, model.modules())):
        return 0
    sizes = [parameter.numel() for parameter in model.parameters()]
    hooks = [
        layer.register_forward_hook(lambda _, __, output: sizes.append(output.numel()))
        for layer in model.modules()
        if type(layer) in _STACKED_LAYERS
    ]
    with torch.no_grad():
        model.eval()(*inputs)
    for hook in hooks:
        hook.remove()
    return _MOST_VALUES[inputs[0].device.type] // sum(sizes)


def _is_stackable(layer: nn.Module) -> bool:
    own = list(layer.parameters(recurse=False))
    if type(layer) in _STACKED_LAYERS:
        return len(own) == (1 if isinstance(layer, Embedding | Scalar) else 2)
    return not own and not isinstance(layer, nn.Dropout)


def _matrices(model: nn.Module) -> list[Tensor]:
    """Views of the parameters, each shaped as its layer multiplies by it."""
    return [
        torch.atleast_2d(x.detach().t() if isinstance(layer, nn.Linear) else x.detach())
        for layer in model.modules()
        for x in layer.parameters(recurse=False)
    ]


def _split(flat: Tensor, like: list[Tensor]) -> list[Tensor]:
    sizes = [matrix.numel() for matrix in like]
    parts = flat[..., : sum(sizes)].split(sizes, dim=-1)
    return [part.unflatten(-1, matrix.shape) for part, matrix in zip(parts, like, strict=True)]


def _repeated(values: Tensor, count: int) -> Tensor:
    if values.stride(0) == 0:  # a constant, such as the calendar of series without dates
        return values[:1].expand(count * len(values), *values.shape[1:])
    return torch.cat([values] * count)


def _linear(layer: nn.Linear, weight: Tensor, bias: Tensor, values: Tensor) -> Tensor:
    if weight.dim() == 2:
        return torch.addmm(bias, values, weight) if values.dim() == 2 else values @ weight + bias
    by_copy = values.reshape(len(weight), -1, layer.in_features)
    if layer.out_features == 1:  # a batched product with one column is five times slower
        return ((by_copy * weight.mT).sum(2, keepdim=True) + bias).view(*values.shape[:-1], 1)
    return torch.baddbmm(bias, by_copy, weight).view(*values.shape[:-1], layer.out_features)


def _layer_norm(layer: nn.LayerNorm, weight: Tensor, bias: Tensor, values: Tensor) -> Tensor:
    normal = nn.functional.layer_norm(values, layer.normalized_shape, eps=layer.eps)
    by_copy = normal.view(*weight.shape[:-2], -1, values.shape[-1])
    return torch.addcmul(bias, by_copy, weight).view_as(normal)


def _embedding(layer: Embedding, weight: Tensor, rows: Tensor) -> Tensor:
    if weight.dim() == 2:
        return look_up(weight, rows)
    count, size = weight.shape[:2]
    starts = torch.arange(0, count * size, size, device=rows.device)
    return look_up(weight.flatten(0, 1), (rows.reshape(count, -1) + starts[:, None]).view_as(rows))


def _same_dropout(layer: Dropout, count: int, values: Tensor) -> Tensor:
    """Give every copy the mask that it would draw alone."""
    if not layer.training:
        return values
    by_copy = values.unflatten(0, (count, -1))
    return (by_copy * Dropout.forward(layer, values.new_ones(by_copy.shape[1:]))).flatten(0, 1)


_STACKED_LAYERS: dict[type, Callable[..., Tensor]] = {
    nn.Linear: _linear,
    LastLayer: _linear,
    nn.LayerNorm: _layer_norm,
    Embedding: _embedding,
    Scalar: lambda _, weight: weight[..., 0, 0],
}


def _exempt_from_decay(network: nn.Module) -> dict[Tensor, None]:
    return {
        parameter: None
        for module in network.modules()
        if getattr(module, "no_weight_decay", False) is True  # in timm's models it is a method
        for parameter in module.parameters()
    }


def _parameter_groups(network: nn.Module) -> list[dict[str, Any]]:
    exempt = _exempt_from_decay(network)
    decayed = {"params": [x for x in network.parameters() if x not in exempt]}
    return [decayed, {"params": list(exempt), "weight_decay": 0.0}] if exempt else [decayed]
