"""A study is blocks of rows; the executor runs their cells, and the report reads the same ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchmarks.harness.datasets import DATASETS, Dataset
from benchmarks.harness.planning import Cell
from benchmarks.harness.request import Request
from benchmarks.harness.spec import RunSpec

L2, PRL, ADAPRL = "l2", "l2+prl", "l2+adaprl"
RIVALS = ("l2+ranksim", "l2+ordinal-entropy")
# Under `cpu`, the controls and sweeps on the slow data sets take this many seeds.
CPU_SWEEP_SEEDS = 3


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


@dataclass(frozen=True)
class Block:
    title: str
    rows: list[Row]
    gains: list[tuple[Row, Row]] = field(default_factory=list)  # a method and its baseline
    level_name: str = ""
    paper_table: int | None = None

    @property
    def datasets(self) -> list[Dataset]:
        return [DATASETS[name] for name in dict.fromkeys(c.dataset for c in self.rows[0].cells)]

    def row(self, method: str, level: float | None = None) -> Row:
        return next(row for row in self.rows if (row.method, row.level) == (method, level))


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    blocks: Callable[[Request], list[Block]] = lambda _: []
    tasks: Callable[[Request], list[RunSpec]] = lambda _: []  # runs that train no network
    counted: Sequence[str] = ()  # data sets of which only a description is needed

    def cells(self, request: Request) -> list[Cell]:
        return [cell for block in self.blocks(request) for row in block.rows for cell in row.cells]


def method_block(
    request: Request,
    levels: Mapping[float | None, Sequence[Cell]],
    methods: Sequence[str],
    gains: Sequence[tuple[str, str]],
    *,
    title: str | None = None,
    level_name: str = "",
    paper_table: int | None = None,
) -> Block:
    """Each method that applies, at each level. The cells' own methods are placeholders.

    The methods that the user added come last, each against L2.
    """
    dataset = DATASETS[next(iter(levels.values()))[0].dataset]
    added = [method for method in request.methods if method not in methods]
    wanted = dict.fromkeys([*([L2] if added and L2 not in methods else []), *methods, *added])
    applicable = [method for method in wanted if request.method(method).applies_to(dataset)]
    pairs = [*gains, *((method, L2) for method in added if method != L2)]
    block = Block(title or dataset.label, [], [], level_name, paper_table)
    for level, cells in levels.items():
        rows = {
            method: Row(tuple(replace(cell, method=method) for cell in cells), level)
            for method in applicable
        }
        block.rows.extend(rows.values())
        block.gains.extend((rows[a], rows[b]) for a, b in pairs if a in rows and b in rows)
    return block


def sweep_seeds(dataset: str, request: Request) -> int | None:
    slow = DATASETS[dataset].stands_in_for is None
    return CPU_SWEEP_SEEDS if request.profile == "cpu" and slow else None
