"""What a domain supplies: a protocol, a description of its data, and a problem to train on."""

import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from adaprl.network import NetworkBuilder
from adaprl.samples import Samples

Settings = Mapping[str, Any]
PROFILES = ("smoke", "cpu", "paper")
RIVAL_WEIGHTS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
SMOKE_SETTINGS = {"epochs": 2, "batch_size": 64}


@dataclass(frozen=True)
class Protocol:
    """How one data set is trained and tuned under one profile."""

    settings: Settings
    seeds: int
    alphas: tuple[float, ...]
    seconds: float  # a rough cost of one plain run on one core
    metrics: tuple[str, ...] = ("mse", "mae", "kendall_tau")
    kinds: tuple[str, ...] = ("mae", "rmse")
    thresholds: tuple[float, ...] = (0.0,)
    rival_weights: tuple[float, ...] = RIVAL_WEIGHTS
    tune_at: Settings = field(default_factory=dict)  # tune in this variant, and reuse the choice
    cuts: tuple[str, ...] = ()  # where this falls short of the paper's protocol
    choices: tuple[str, ...] = ()  # where it departs from the paper, or the paper is silent


@dataclass(frozen=True)
class Files:
    data_dir: Path
    cache_dir: Path
    stamp: str = ""  # changes whenever the data's files do, so that it can key caches


@dataclass(frozen=True)
class Description:
    """A data set as counted from its files."""

    fingerprint: str
    samples: int
    fields: int | None
    features: int
    notes: tuple[str, ...] = ()
    former_fingerprint: str | None = None  # an earlier release's, so that its runs still count

    def matches(self, fingerprint: str) -> bool:
        return fingerprint in (self.fingerprint, self.former_fingerprint)


@dataclass(frozen=True)
class Problem:
    training: Samples
    validation: Samples
    test: Samples
    build: NetworkBuilder
    # Damaged copies of the test set, by level.
    corrupted: Mapping[str, Callable[[], Samples]] = field(default_factory=dict)
    # One test sample and target, whose forecast is stored for plotting.
    example: "Example | None" = None


class Example(typing.NamedTuple):
    sample: int
    target: int
    history: Tensor


class Domain(typing.Protocol):
    """A domain's ``runner`` module."""

    VERSION: int  # rises with every change that alters results

    def protocol(self, dataset: str, profile: str, variant: Settings) -> Protocol: ...

    def describe(self, dataset: str, settings: Settings, files: Files) -> Description: ...

    def problem(
        self, dataset: str, settings: Settings, files: Files, seed: int, device: str
    ) -> Problem: ...
