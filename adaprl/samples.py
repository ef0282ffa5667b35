"""What the training loop reads its batches from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor


class Batch(NamedTuple):
    inputs: tuple[Tensor, ...]
    target: Tensor
    weight: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        return Batch(
            tuple(tensor.to(device) for tensor in self.inputs),
            self.target.to(device),
            None if self.weight is None else self.weight.to(device),
        )


class Samples(Protocol):
    """Anything that cuts a whole batch at once, which is far cheaper than item by item."""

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
        return Batch(
            tuple(tensor[rows] for tensor in self.inputs),
            self.target[rows],
            None if self.weight is None else self.weight[rows],
        )

    def take(self, rows: Tensor) -> "TensorSamples":
        return TensorSamples(*self.batch(rows))


def in_order(samples: Samples, batch_size: int) -> Iterator[Batch]:
    """Every sample once, the last partial batch included."""
    for rows in torch.arange(len(samples)).split(batch_size):
        yield samples.batch(rows)
