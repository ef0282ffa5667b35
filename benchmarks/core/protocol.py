"""How a data set is trained and tuned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic, Self, TypeVar

import torch

from adaprl.schedule import Schedule

# Settings as a record holds them, or a part of them.
Values = Mapping[str, Any]
# Each setting's values, ascending, the weight first: ties in tuning go to the earlier value.
Grid = dict[str, Sequence[Any]]
SCHEDULE_SETTINGS = frozenset(field.name for field in fields(Schedule))
LEARNING_RATES = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)  # for a backbone with no published rate
LEADERBOARD = "leaderboard"  # as a variant's "protocol", it selects the leaderboard's


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of a run that all domains share. A None is left out of the run's id."""

    rows: int = 0  # use a subset of this size; 0 for all the data
    dropout: float
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    optimizer: str | None = None
    weight_decay: float | None = None
    decay: str | None = None
    warmup: float | None = None
    drop_last: bool | None = None
    evaluation_batch_size: int | None = None
    steps_per_epoch: int | None = None
    monitor: str | None = None  # the validation error that stops and tunes a run, if not the MSE
    mixed_precision: bool | None = None
    repeat: int | None = None  # in the leaderboard's protocol: which split or origin

    def as_values(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    @classmethod
    def read(cls, values: Values) -> Self:
        return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})

    def schedule(self, device: str) -> Schedule:
        precision = "float32"
        if self.mixed_precision and torch.device(device).type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            precision = "bfloat16" if native else "float16"
        own = {key: value for key, value in self.as_values().items() if key in SCHEDULE_SETTINGS}
        return Schedule(**own, precision=precision)


S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class TrainingProtocol(Generic[S]):
    """A data set's settings, number of seeds and tuning grids."""

    settings: S
    seeds: int
    alphas: tuple[float, ...]
    seconds: float  # a rough cost of one plain run on one core
    metrics: tuple[str, ...] = ("mse", "mae", "kendall_tau")
    kinds: tuple[str, ...] = ("mae", "rmse")
    thresholds: tuple[float, ...] = (0.0,)
    rival_weights: tuple[float, ...] = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
    alphas_on_other_bases: tuple[float, ...] | None = None  # if not those on L2
    schedules: Grid = field(default_factory=dict)  # tuned on L2, and then frozen for every method
    widens: bool = False  # a weight at the edge of its grid is tried one step further out
    equal_trials: bool = False  # see `leaderboard_protocol`
    seeds_in: Mapping[str, int] = field(default_factory=dict)  # by study, or else by method
    tune_at: Values = field(default_factory=dict)  # tune in this variant, and reuse the choice
    reductions: tuple[str, ...] = ()  # where this falls short of the paper's protocol
    choices: tuple[str, ...] = ()  # where it departs from the paper, or the paper is silent


def leaderboard_protocol(
    settings: S, rates: Sequence[float], lengths: Grid, seconds: float, metrics: tuple[str, ...]
) -> TrainingProtocol[S]:
    """Return the protocol that gives each loss nine trials, and runs its choice on fresh seeds.

    L2 first chooses among `lengths` and the weight decays. A loss's trials then cross the rates
    with three values of its own setting, or else with the weight decays.
    """
    decays = (0.01, 0.1, 1.0)
    usual: dict[str, Any] = {"learning_rate": rates[1], "weight_decay": decays[1]}
    usual |= {key: values[-1] for key, values in lengths.items()}
    settings = replace(settings, **usual, optimizer="adamw", decay="cosine", repeat=0)
    return TrainingProtocol(
        replace(settings, patience=settings.epochs),  # the cosine always runs to its end
        seeds=3,
        alphas=(0.3, 1.0, 3.0),
        seconds=seconds,
        metrics=metrics,
        kinds=("mae",),
        rival_weights=(0.0001, 0.01, 1.0),
        schedules={"learning_rate": rates, "weight_decay": decays, **lengths},
        equal_trials=True,
    )


@dataclass(frozen=True)
class Splitting:
    """Maps seeds to splits. If there are several splits, split 0 is used for tuning only."""

    unit_name: str
    splits: int | None  # beside split 0; None for a new one with every seed

    def split(self, seed: int) -> int:
        if seed == 0 or self.splits == 0:
            return 0
        return seed if self.splits is None else (seed - 1) % self.splits + 1

    def seeds(self, count: int) -> range:
        return range(count) if self.splits == 0 else range(1, count + 1)

    def unit(self, seed: int) -> int:
        """Return the seed's unit. Seeds of one unit are averaged, and intervals are over units."""
        return self.split(seed) or seed


ONE_SPLIT, SPLIT_PER_SEED = Splitting("seeds", 0), Splitting("splits", None)
