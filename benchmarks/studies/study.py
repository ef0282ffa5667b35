"""What a study is made of (blocks of rows of cells), and its size under each profile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, protocol_of
from benchmarks.pdl import CPU_LEARNERS, CPU_MAX_PAIRS, LEARNERS, datasets

L2, PRL, ADAPRL, PLACEBO = "l2", "l2+prl", "l2+adaprl", "placebo"
ONE_NETWORK, SHUFFLED, L2_L1, L2_PAIR = "l2+adaprl-head", "l2+shuffled", "l2+l1", "l2-pair"
RIVALS = ("l2+ranksim", "l2+ordinal-entropy")
_NOT_IN_THE_PAPER = {"leaderboard", "mechanism", "forecast-losses"}
_TENTHS = tuple(tenths / 10 for tenths in range(10))


Gains = Sequence[tuple[str, str]]  # each is a method, and the baseline that it is compared with


@dataclass(frozen=True)
class Row:
    """One line of a table. Its score for a seed is the mean over its cells."""

    cells: tuple[Cell, ...]
    level: float | None = None  # a horizon, a noise level and so on
    source: tuple[str, ...] = ("test",)  # where in a record its metrics are
    title: str | None = None  # if not the method's

    @property
    def method(self) -> str:
        return self.cells[0].method

    @property
    def dataset(self) -> TrainedDataset:
        return self.cells[0].dataset


@dataclass(frozen=True)
class Block:
    """Rows that are shown and compared together, usually those of one data set."""

    title: str
    rows: list[Row]
    gains: list[tuple[Row, Row]] = field(default_factory=list)  # a method and its baseline
    level_name: str = ""
    paper_table: int | None = None
    reductions: tuple[str, ...] = ()  # how the block as a whole falls short of the paper's protocol
    main_metric: str | None = None  # if not the protocol's first

    @property
    def datasets(self) -> list[TrainedDataset]:
        return list(dict.fromkeys(cell.dataset for cell in self.rows[0].cells))

    def row(self, method: str, level: float | None = None) -> Row:
        return next(row for row in self.rows if (row.method, row.level) == (method, level))


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    blocks: Callable[[StudyOptions], list[Block]] = lambda _: []
    tasks: Callable[[StudyOptions], list[RunSpec]] = lambda _: []  # runs that train no network
    counts_data: bool = False  # it needs a description of every trained data set
    on_request: bool = False  # it has a page only where it was asked for, not from shared runs
    optional_data: tuple[str, ...] = ()  # data sets that run only if `--only` names them

    def cells(self, options: StudyOptions) -> list[Cell]:
        return [cell for block in self.blocks(options) for row in block.rows for cell in row.cells]

    def counted(self, options: StudyOptions) -> list[TrainedDataset]:
        every = options.catalog.appearing_in() if self.counts_data else []
        return [each for each in every if set(each.appears_in) - _NOT_IN_THE_PAPER]


def method_block(
    options: StudyOptions,
    levels: Mapping[float | None, Sequence[Cell]],
    methods: Sequence[str],
    gains: Gains,
    *,
    title: str | None = None,
    level_name: str = "",
    paper_table: int | None = None,
) -> Block:
    """Build a block with a row for each applicable method at each level.

    The cells' own methods are ignored. Methods from `--method` come last, and each is compared
    with L2 and with AdaPRL.
    """
    dataset = next(iter(levels.values()))[0].dataset

    def applicable(names: Sequence[str]) -> list[str]:
        return [name for name in names if dataset.takes_method(options.catalog.method(name))]

    added = [method for method in applicable(options.methods) if method not in methods]
    if added:
        first = [] if L2 in methods else [L2]
        methods = list(dict.fromkeys([*first, *methods, ADAPRL, *added]))
    pairs = [*gains, *((m, other) for m in added for other in (L2, ADAPRL) if m not in (L2, other))]
    block = Block(title or dataset.label, [], [], level_name, paper_table)
    for level, cells in levels.items():
        rows = {
            method: Row(tuple(replace(cell, method=method) for cell in cells), level)
            for method in applicable(methods)
        }
        block.rows.extend(rows.values())
        block.gains.extend((rows[a], rows[b]) for a, b in pairs if a in rows and b in rows)
    return block


def seeded_for(study: str, cell: Cell, options: StudyOptions) -> Cell:
    """Return the cell with the seeds that its data set gives to a study, or to the "sweeps"."""
    return replace(cell, seeds=protocol_of(cell, options).seeds_in.get(study))


@dataclass(frozen=True, kw_only=True)
class StudySize:
    """How many horizons, levels, repeats and tables the studies have under one profile."""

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
    loss_series: tuple[str, ...] = ()  # in `forecast-losses`, if not all of them
    leaderboard_data: tuple[str, ...] = ()  # if not all of them
    splits: int = 5  # of each of the leaderboard's tables
    origins: int = 3  # of each of its sets of series
    turns: int = 3
    noises: tuple[str, ...] = ()  # if not every kind
    strengths: tuple[float, ...] = (0.5, 1.5)
    samples: tuple[int, ...] = (500, 4000)
    draws: int = 6
    pdl_collection: datasets.Collection = datasets.SMALL_TABLES
    pdl_tables: tuple[str, ...] = ()  # if not all of them
    pdl_learners: tuple[str, ...] = CPU_LEARNERS
    pdl_classifiers: tuple[str, ...] = ()  # more learners, on the classification tables alone
    pdl_plan: dict[str, Any] = field(default_factory=dict)


_SIZES = {
    "smoke": StudySize(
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
        loss_series=("etth2", "weather-jena"),
        leaderboard_data=("california-housing", "etth2", "m4-hourly"),
        splits=1,
        origins=1,
        turns=1,
        noises=("skewed",),
        strengths=(0.5,),
        samples=(200,),
        draws=1,
        pdl_tables=("iris", "baskball"),
        pdl_learners=CPU_LEARNERS[:1],
        pdl_plan={"repeats": 1, "folds": 2, "tuned": False, "max_pairs": 400},
    ),
    "cpu": StudySize(
        noise=(0.0, 0.4, 1.0),
        fractions=(1.0, 0.5, 0.2),
        costly_sparsities=(0.0, 0.5, 0.9),
        pdl_classifiers=("extra_trees",),  # the talk's best, so that this claim has a verdict
        pdl_plan={"repeats": 1, "folds": 5, "tuned": False, "max_pairs": CPU_MAX_PAIRS},
    ),
    "paper": StudySize(
        every_series=True,
        noise=(0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
        fractions=(1.0, 0.8, 0.6, 0.4, 0.2, 0.1),
        tunes_each_sparsity=True,
        pdl_collection=datasets.OPENML,
        pdl_learners=LEARNERS,
        pdl_plan={"repeats": 5, "folds": 5, "tuned": True, "max_pairs": 0},
    ),
}


def size_of(options: StudyOptions) -> StudySize:
    return _SIZES[options.profile]
