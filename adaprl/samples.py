"""What the training loop reads its batches from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

_MOST_OF_FREE_MEMORY = 0.1  # for one set of samples: other workers share the GPU


class Batch(NamedTuple):
    inputs: tuple[Tensor, ...]
    target: Tensor
    weight: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        return self if self.target.device == device else self.map(partial(_send, device=device))

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        weight = None if self.weight is None else change(self.weight)
        return Batch(tuple(map(change, self.inputs)), change(self.target), weight)


class Samples(Protocol):
    """Anything that cuts a whole batch at once, which is far cheaper than item by item.

    A dataclass of tensors that also has `to(device)` is kept on the GPU, if it fits there.
    """

    def __len__(self) -> int: ...

    def batch(self, rows: Tensor) -> Batch: ...


@dataclass(frozen=True)
class TensorSamples:
    """Samples along the first dimension of tensors, which may be overlapping views."""

    inputs: tuple[Tensor, ...]
    target: Tensor
    weight: Tensor | None = None

    def __len__(self) -> int:
        return len(self.target)

    def batch(self, rows: Tensor) -> Batch:
        return Batch(self.inputs, self.target, self.weight).map(lambda tensor: tensor[rows])

    def to(self, device: torch.device) -> "TensorSamples":
        whole = Batch(self.inputs, self.target, self.weight)
        return TensorSamples(*whole.map(partial(_move_view, device=device)))

    def take(self, rows: Tensor) -> "TensorSamples":
        return TensorSamples(*self.batch(rows))


class DeviceSamples:
    """Samples whose batches arrive on a device, with no wait for the host.

    Data that fits is moved there once. Larger data is cut on the CPU, batch by batch.
    """

    def __init__(self, samples: Any, device: torch.device) -> None:
        moves = device.type != "cpu" and hasattr(samples, "to") and _fits(samples, device)
        self.samples: Samples = samples.to(device) if moves else samples
        self.device = device
        self.rows_device = device if moves else torch.device("cpu")  # where `batch` wants its rows

    def __len__(self) -> int:
        return len(self.samples)

    def batch(self, rows: Tensor) -> Batch:
        return self.samples.batch(rows).to(self.device)

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        """Every sample once, the last partial batch included."""
        return map(self.batch, torch.arange(len(self), device=self.rows_device).split(batch_size))


def _fits(samples: Any, device: torch.device) -> bool:
    if device.type != "cuda":
        return True
    fields = [x if isinstance(x, tuple) else (x,) for x in vars(samples).values()]
    size = sum(x.untyped_storage().nbytes() for xs in fields for x in xs if isinstance(x, Tensor))
    return size < _MOST_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]


def _move_view(view: Tensor, device: torch.device) -> Tensor:
    """Move the memory under a view, since a copy of overlapping windows is many times larger."""
    memory = view.new_empty(0).set_(view.untyped_storage())
    return memory.to(device).as_strided(view.shape, view.stride(), view.storage_offset())


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
