"""A profile turns a data set's full protocol into the one that runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from adaprl.schedule import DECAYS
from benchmarks.core.protocol import Grid, S, TrainingProtocol, Values


@dataclass(frozen=True)
class ProfileOverrides:
    """How one data set departs from its full protocol under one profile."""

    settings: Values = field(default_factory=dict)
    alphas: tuple[float, ...] | None = None
    seeds: int | None = None
    seeds_in: Mapping[str, int] = field(default_factory=dict)
    seconds: float | None = None
    tune_at: Values = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    alphas_on_other_bases: tuple[float, ...] | None = None
    schedules: Grid = field(default_factory=dict)


def thorough(
    rates: Sequence[float], weight_decays: Sequence[float], seeds: int, other_seeds: int = 30
) -> ProfileOverrides:
    """Return overrides for a cheap data set: a tuned schedule, wider grids and more seeds."""
    return ProfileOverrides(
        seeds=other_seeds,
        seeds_in=dict.fromkeys(("l2", "l2+prl", "l2+adaprl"), seeds) | {"sweeps": other_seeds},
        schedules={"learning_rate": rates, "decay": DECAYS, "weight_decay": weight_decays},
    )


@dataclass(frozen=True)
class Profile:
    folder: str  # the default for --out
    narrow: Callable[[TrainingProtocol, ProfileOverrides], TrainingProtocol]
    is_check: bool = False  # it tests the code: its numbers mean nothing, and it fetches little

    def apply(
        self, full: TrainingProtocol[S], overrides: ProfileOverrides | None
    ) -> TrainingProtocol[S]:
        overrides = overrides or ProfileOverrides()
        narrowed = self.narrow(full, overrides)
        return replace(
            narrowed,
            settings=replace(narrowed.settings, **overrides.settings),
            seeds=overrides.seeds or narrowed.seeds,
            seeds_in=overrides.seeds_in,
            seconds=overrides.seconds or narrowed.seconds,
            tune_at=overrides.tune_at,
            alphas_on_other_bases=overrides.alphas_on_other_bases,
            reductions=(*narrowed.reductions, *overrides.notes),
        )


def _on_a_cpu(full: TrainingProtocol, overrides: ProfileOverrides) -> TrainingProtocol:
    if overrides.schedules:
        # RankSim's term is a sum over the batch, and can drown L2 at the paper's smallest weight.
        weights = (0.0001, 0.0005, 0.002, 0.01, *full.rival_weights)
        choice = (
            "the learning rate, its decay and the weight decay are tuned on L2 and frozen for "
            "every method; a weight at the edge of its grid is tried one step further out"
        )
        full = replace(full, rival_weights=weights, choices=(*full.choices, choice))
        return replace(full, schedules=overrides.schedules, widens=True)
    if overrides.alphas is None:
        return full
    note = f"each weight is tuned over three values (α: {len(full.alphas)} in the paper)"
    full = replace(full, alphas=overrides.alphas, rival_weights=(0.05, 0.2, 0.8))
    return replace(full, reductions=(*full.reductions, note))


def _tiny(full: TrainingProtocol, _: ProfileOverrides) -> TrainingProtocol:
    lengths = {"epochs": 2, "steps_per_epoch": full.settings.steps_per_epoch and 4}
    return replace(
        full,
        settings=replace(full.settings, **lengths, batch_size=64),
        seeds=2,
        alphas=(full.alphas[0], full.alphas[-1]),
        kinds=full.kinds[:1],
        thresholds=full.thresholds[1:2] or full.thresholds,
        rival_weights=(full.rival_weights[0], full.rival_weights[-1]),
        schedules={key: values[:1] for key, values in full.schedules.items() if key not in lengths},
        seconds=0.2,
        reductions=("a tiny subset, a narrow model and a few steps",),
    )


PROFILES = {
    "smoke": Profile("out/smoke", _tiny, is_check=True),
    "cpu": Profile("out", _on_a_cpu),
    "paper": Profile("out/paper", lambda full, _: full),
}
