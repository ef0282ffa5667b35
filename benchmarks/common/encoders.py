"""Problems on a pretrained encoder: fine-tuned whole, or frozen under a trained MLP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adaprl.network import Regressor
from adaprl.randomness import Stream
from adaprl.samples import TensorSamples
from adaprl.tabular import mlp
from benchmarks.core.dataset import Problem
from benchmarks.core.profiles import ProfileOverrides, thorough
from benchmarks.core.protocol import Settings, Values

TINY = "tiny"  # a small random encoder that needs no download
_FROZEN_HEAD = {
    "frozen": True,
    "epochs": 40,
    "patience": 5,
    "batch_size": 256,
    "learning_rate": 1e-3,
    "optimizer": "adamw",
    "weight_decay": 0.01,
    "decay": "constant",
    "warmup": 0.0,
    "mixed_precision": False,
}


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(Settings):
    encoder: str
    frozen: bool = False
    # Of the MLP on a frozen encoder:
    hidden: Sequence[int] = field(default_factory=lambda: [256, 128])
    dropout: float = 0.1


def profiles(tiny: Values, cpu: ProfileOverrides, seconds: float) -> dict[str, ProfileOverrides]:
    """Return a data set's overrides by profile. On a CPU, the encoder is frozen."""
    note = "the pretrained encoder is frozen, and an MLP is trained on its features"
    # The smoke run covers both paths: it freezes the encoder only where a CPU tunes the head.
    smoke = {"encoder": TINY, "hidden": [16], "epochs": 1, "frozen": bool(cpu.schedules), **tiny}
    return {
        "cpu": replace(cpu, settings=_FROZEN_HEAD, seconds=seconds, notes=(note,)),
        "smoke": ProfileOverrides(smoke),
    }


def thorough_head(seeds: int) -> ProfileOverrides:
    return thorough((1e-4, 3e-4, 1e-3, 3e-3), (0.01, 1.0, 10.0), seeds)


def frozen_encoder(build: Callable[[], nn.Module], device: str) -> nn.Module:
    with Stream(0, "frozen encoder", torch.device("cpu")):  # a random one must not vary by run
        return build().requires_grad_(False).eval().to(device)


def frozen_problem(
    features: np.ndarray, labels: np.ndarray, split: list[np.ndarray], settings: EncoderSettings
) -> Problem:
    """Return the problem of training an MLP on an encoder's standardised features."""
    training = features[split[0]]
    scaled = (features - training.mean(axis=0)) / (training.std(axis=0) + 1e-3)
    trunk = partial(mlp, features.shape[1], settings.hidden, settings.dropout)
    return problem((torch.from_numpy(scaled),), labels, split, trunk, settings.hidden[-1])


def problem(
    inputs: tuple[Tensor, ...],
    labels: np.ndarray,
    split: list[np.ndarray],
    build_trunk: Callable[[], Any],
    width: int | None = None,
) -> Problem:
    """Return the problem of training a trunk that gives `width` features, or `trunk.width`."""
    everything = TensorSamples(inputs, torch.tensor(labels, dtype=torch.float32))
    training, validation, test = (everything.take(torch.from_numpy(rows)) for rows in split)
    offset, scale = float(training.target.mean()), float(training.target.std()) or 1.0

    def build(gaussian: bool) -> nn.Module:
        trunk = build_trunk()
        return Regressor(trunk, width or trunk.width, gaussian, offset=offset, scale=scale)

    return Problem(training, validation, test, build)
