"""Problems on a pretrained encoder: fine-tuned whole, or frozen under a trained MLP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from adaprl.network import Regressor
from adaprl.randomness import Stream
from adaprl.samples import TensorSamples
from adaprl.tabular import mlp
from benchmarks.core.dataset import Problem
from benchmarks.core.profiles import ProfileOverrides, thorough
from benchmarks.core.protocol import Settings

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


def frozen(cut: ProfileOverrides) -> ProfileOverrides:
    note = "the pretrained encoder is frozen, and an MLP is trained on its features"
    return replace(cut, settings={**_FROZEN_HEAD, **cut.settings}, notes=(note,))


def thorough_head(seeds: int) -> ProfileOverrides:
    return thorough((1e-4, 3e-4, 1e-3, 3e-3), (0.01, 1.0, 10.0), seeds)


def frozen_encoder(build: Callable[[], nn.Module], device: str) -> nn.Module:
    with Stream(0, "frozen encoder", torch.device("cpu")):  # a random one must not vary by run
        return build().requires_grad_(False).eval().to(device)


def frozen_problem(
    features: np.ndarray, labels: np.ndarray, split: list[np.ndarray], settings: EncoderSettings
) -> Problem:
    training = features[split[0]]
    scaled = (features - training.mean(axis=0)) / (training.std(axis=0) + 1e-3)
    hidden = settings.hidden

    def trunk() -> tuple[nn.Module, int]:
        return mlp(features.shape[1], hidden, settings.dropout), hidden[-1]

    return encoder_problem((torch.from_numpy(scaled),), labels, split, trunk)


def encoder_problem(
    inputs: tuple[Tensor, ...],
    labels: np.ndarray,
    split: list[np.ndarray],
    trunk: Callable[[], tuple[nn.Module, int]],
) -> Problem:
    """``trunk`` builds a new module, and says how many features it gives."""
    everything = TensorSamples(inputs, torch.tensor(labels, dtype=torch.float32))
    training, validation, test = (everything.take(torch.from_numpy(rows)) for rows in split)
    offset, scale = float(training.target.mean()), float(training.target.std()) or 1.0

    def build(gaussian: bool) -> nn.Module:
        return Regressor(*trunk(), gaussian, offset=offset, scale=scale)

    return Problem(training, validation, test, build)
