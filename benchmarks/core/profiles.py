"""A profile turns a data set's full protocol into the one that runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from benchmarks.core.protocol import S, TrainingProtocol, Values


@dataclass(frozen=True)
class Cut:
    """What one data set gives up under one profile."""

    settings: Values = field(default_factory=dict)
    alphas: tuple[float, ...] | None = None
    seeds: int | None = None
    seeds_in: Mapping[str, int] = field(default_factory=dict)
    seconds: float | None = None
    tune_at: Values = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    name: str
    folder: str  # the default for --out
    narrow: Callable[[TrainingProtocol, Cut], TrainingProtocol]
    is_check: bool = False  # it tests the code: its numbers mean nothing, and it fetches little

    def apply(self, full: TrainingProtocol[S], cuts: Mapping[str, Cut]) -> TrainingProtocol[S]:
        cut = cuts.get(self.name, Cut())
        narrowed = self.narrow(full, cut)
        return replace(
            narrowed,
            settings=replace(narrowed.settings, **cut.settings),
            seeds=cut.seeds or narrowed.seeds,
            seeds_in=cut.seeds_in,
            seconds=cut.seconds or narrowed.seconds,
            tune_at=cut.tune_at,
            cuts=(*narrowed.cuts, *cut.notes),
        )


def _three_values(full: TrainingProtocol, cut: Cut) -> TrainingProtocol:
    if cut.alphas is None:
        return full
    note = f"each weight is tuned over three values (α: {len(full.alphas)} in the paper)"
    return replace(full, alphas=cut.alphas, rival_weights=(0.05, 0.2, 0.8), cuts=(*full.cuts, note))


def _tiny(full: TrainingProtocol, _: Cut) -> TrainingProtocol:
    return replace(
        full,
        settings=replace(full.settings, epochs=2, batch_size=64),
        seeds=2,
        alphas=(full.alphas[0], full.alphas[-1]),
        kinds=full.kinds[:1],
        thresholds=full.thresholds[1:2] or full.thresholds,
        rival_weights=(full.rival_weights[0], full.rival_weights[-1]),
        seconds=0.2,
        cuts=("a tiny subset, a narrow model and a few steps",),
    )


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("smoke", "out/smoke", _tiny, is_check=True),
        Profile("cpu", "out", _three_values),
        Profile("paper", "out/paper", lambda full, _: full),
    )
}
