"""How a network is optimised: batches, optimiser, learning rate, precision and stopping."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from adaprl.checks import check_choice, check_positive, check_range

OPTIMIZERS = ("adam", "adamw", "lamb")
DECAYS = ("constant", "halving", "cosine")
PRECISIONS = ("float32", "bfloat16", "float16")


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int  # epochs without a better validation error before stopping
    batch_size: int
    learning_rate: float
    optimizer: str = "adam"
    weight_decay: float = 0.0
    decay: str = "constant"  # "halving" halves the rate in each epoch after the second
    warmup: float = 0.0  # the share of all steps over which the rate rises from 0
    drop_last: bool = False  # for training only: every sample is always scored
    monitor: str = "mse"
    precision: str = "float32"
    evaluation_batch_size: int | None = None
    steps_per_epoch: int | None = None  # without it, an epoch is one pass over the samples

    def __post_init__(self) -> None:
        for name in ("epochs", "patience", "batch_size", "learning_rate"):
            check_positive(name, getattr(self, name))
        if self.steps_per_epoch is not None:
            check_positive("steps_per_epoch", self.steps_per_epoch)
        check_range("weight_decay", self.weight_decay)
        check_range("warmup", self.warmup, below=1)
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        check_choice("decay", self.decay, DECAYS)
        check_choice("monitor", self.monitor, ("mse", "mae"))
        check_choice("precision", self.precision, PRECISIONS)

    @property
    def batching(self) -> tuple[int, bool, int | None]:
        """The settings that `batches` depends on."""
        return self.batch_size, self.drop_last, self.steps_per_epoch

    def batches(
        self, samples: int, generator: torch.Generator, device: torch.device | str = "cpu"
    ) -> list[Tensor]:
        """Return one epoch's shuffled row numbers, in the same order on every device."""
        size = min(self.batch_size, samples)
        rows = size * self.steps_per_epoch if self.steps_per_epoch else samples
        passes = [torch.randperm(samples, generator=generator) for _ in range(0, rows, samples)]
        batches = list(torch.cat(passes)[:rows].to(device).split(size))
        if self.drop_last and len(batches) > 1 and len(batches[-1]) < self.batch_size:
            batches.pop()
        return batches

    def rate(self, epoch: int, batch: int, batches: int) -> float:
        """Return the learning rate; ``epoch`` and ``batch`` count from 0."""
        step, steps = epoch * batches + batch, self.epochs * batches
        rising = round(self.warmup * steps)
        if step < rising:
            return self.learning_rate * (step + 1) / rising
        if self.decay == "halving":
            return self.learning_rate * 0.5 ** max(0, epoch - 1)
        if self.decay == "cosine":
            progress = (step - rising) / (steps - rising)
            return self.learning_rate * (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate

    def build_optimizer(
        self, parameters: list[dict[str, Any]], device: torch.device
    ) -> torch.optim.Optimizer:
        """Create the optimiser for these parameter groups."""
        if self.optimizer == "lamb":
            from timm.optim import Lamb

            return Lamb(parameters, lr=self.learning_rate, weight_decay=self.weight_decay)
        optimizer = torch.optim.Adam if self.optimizer == "adam" else torch.optim.AdamW
        return optimizer(
            parameters,
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
            fused=device.type in ("cpu", "cuda"),
        )

    def autocast(self, device: torch.device) -> AbstractContextManager:
        if self.precision == "float32":
            return nullcontext()
        return torch.autocast(device.type, dtype=getattr(torch, self.precision))
