"""A study is blocks of rows; the executor runs their cells, and the report reads the same ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, protocol_of

L2, PRL, ADAPRL, PLACEBO = "l2", "l2+prl", "l2+adaprl", "placebo"
ONE_NETWORK = "l2+adaprl-head"
_BEYOND_THE_PAPER = {"leaderboard", "mechanism"}
RIVALS = ("l2+ranksim", "l2+ordinal-entropy")


@dataclass(frozen=True)
class Row:
    """One line of a table: per seed, the mean over its cells."""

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
    title: str
    rows: list[Row]
    gains: list[tuple[Row, Row]] = field(default_factory=list)  # a method and its baseline
    level_name: str = ""
    paper_table: int | None = None
    cuts: tuple[str, ...] = ()  # from the paper's protocol, beyond those of each run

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

    def cells(self, options: StudyOptions) -> list[Cell]:
        return [cell for block in self.blocks(options) for row in block.rows for cell in row.cells]

    def counted(self, options: StudyOptions) -> list[TrainedDataset]:
        every = options.catalog.appearing_in() if self.counts_data else []
        return [each for each in every if set(each.appears_in) - _BEYOND_THE_PAPER]


def method_block(
    options: StudyOptions,
    levels: Mapping[float | None, Sequence[Cell]],
    methods: Sequence[str],
    gains: Sequence[tuple[str, str]],
    *,
    title: str | None = None,
    level_name: str = "",
    paper_table: int | None = None,
) -> Block:
    """Each method that applies, at each level. The cells' own methods are placeholders.

    The methods that the user added come last, each against L2 and against AdaPRL.
    """
    dataset = next(iter(levels.values()))[0].dataset
    added = [m for m in options.methods if dataset.takes_method(options.catalog.method(m))]
    added = [method for method in added if method not in methods]
    wanted = dict.fromkeys(
        [
            *([L2] if added and L2 not in methods else []),
            *methods,
            *([ADAPRL] if added else []),
            *added,
        ]
    )
    applicable = [m for m in wanted if dataset.takes_method(options.catalog.method(m))]
    pairs = [*gains, *((m, other) for m in added for other in (L2, ADAPRL) if m not in (L2, other))]
    block = Block(title or dataset.label, [], [], level_name, paper_table)
    for level, cells in levels.items():
        rows = {
            method: Row(tuple(replace(cell, method=method) for cell in cells), level)
            for method in applicable
        }
        block.rows.extend(rows.values())
        block.gains.extend((rows[a], rows[b]) for a, b in pairs if a in rows and b in rows)
    return block


def seeded_for(study: str, cell: Cell, options: StudyOptions) -> Cell:
    """The cell with the seeds that its data set gives to a study, or to the "sweeps"."""
    return replace(cell, seeds=protocol_of(cell, options).seeds_in.get(study))
