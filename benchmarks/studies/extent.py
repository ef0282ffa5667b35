"""How far each study goes under each profile."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.harness.options import StudyOptions
from benchmarks.pdl import datasets, runner

_TENTHS = tuple(tenths / 10 for tenths in range(10))


@dataclass(frozen=True, kw_only=True)
class Extent:
    horizons: int | None = None  # how many of a series' horizons the tables have
    # Whether sweeps and controls take every series and horizon, or the affordable ones' first.
    every_series: bool = False
    example_horizon: int = 336
    # Each sweep starts from the clean, complete data.
    noise: tuple[float, ...]
    fractions: tuple[float, ...]
    sparsities: tuple[float, ...] = _TENTHS
    costly_sparsities: tuple[float, ...] = _TENTHS  # on the series that are not affordable
    tunes_each_sparsity: bool = False
    timed_sparsities: tuple[float, ...] = (0.0, 0.5, 0.9)
    timed_rows: int = 32 * 96
    noise_sparsities: tuple[float, ...] = (0.1, 0.5, 0.9)
    noise_batches: int = 16
    leaderboard_data: tuple[str, ...] = ()  # if not all of them
    repeats: int = 3
    timed_data: tuple[str, str] = ("california-housing", "etth2")  # a table and a series
    turns: int = 9
    noises: tuple[str, ...] = ()  # if not every kind
    strengths: tuple[float, ...] = (0.5, 1.5)
    samples: tuple[int, ...] = (500, 4000)
    draws: int = 5
    pdl_collection: datasets.Collection = datasets.SMALL_TABLES
    pdl_tables: tuple[str, ...] = ()  # if not all of them
    pdl_learners: tuple[str, ...] = runner.CPU_LEARNERS
    pdl_classifiers: tuple[str, ...] = ()  # further learners, on the classification tables alone
    pdl_plan: dict[str, Any] = field(default_factory=dict)


_EXTENTS = {
    "smoke": Extent(
        horizons=1,
        example_horizon=96,
        noise=(0.0, 1.0),
        fractions=(1.0, 0.5),
        sparsities=(0.0, 0.5),
        costly_sparsities=(0.0, 0.5),
        timed_sparsities=(0.0, 0.5),
        timed_rows=256,
        noise_sparsities=(0.5,),
        noise_batches=3,
        leaderboard_data=("california-housing", "etth2", "m4-hourly"),
        repeats=1,
        turns=1,
        noises=("skewed",),
        strengths=(0.5,),
        samples=(200,),
        draws=1,
        pdl_tables=("iris", "baskball"),
        pdl_learners=runner.CPU_LEARNERS[:1],
        pdl_plan={"repeats": 1, "folds": 2, "tuned": False, "max_pairs": 400},
    ),
    "cpu": Extent(
        noise=(0.0, 0.4, 1.0),
        fractions=(1.0, 0.5, 0.2),
        costly_sparsities=(0.0, 0.5, 0.9),
        pdl_classifiers=("extra_trees",),  # the talk's best, so that this claim has a verdict
        pdl_plan={"repeats": 1, "folds": 5, "tuned": False, "max_pairs": runner.CPU_MAX_PAIRS},
    ),
    "paper": Extent(
        every_series=True,
        noise=(0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
        fractions=(1.0, 0.8, 0.6, 0.4, 0.2, 0.1),
        tunes_each_sparsity=True,
        pdl_collection=datasets.OPENML,
        pdl_learners=tuple(runner.LEARNERS),
        pdl_plan={"repeats": 5, "folds": 5, "tuned": True, "max_pairs": 0},
    ),
}


def extent(options: StudyOptions) -> Extent:
    return _EXTENTS[options.profile]
