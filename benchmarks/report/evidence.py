"""What the records say about a study's rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from statistics import fmean

from adaprl.gains import Interval, relative_gain, t_interval
from adaprl.metrics import HIGHER_IS_BETTER
from benchmarks.core.dataset import Dataset
from benchmarks.core.protocol import ONE_SPLIT, TrainingProtocol
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, Plan, plan, protocol_of, seed_count
from benchmarks.harness.records import Record, Records, failed
from benchmarks.harness.tuning import FIRST_SEED
from benchmarks.paper import printed
from benchmarks.studies import tasks
from benchmarks.studies.index import STUDIES
from benchmarks.studies.study import L2, Block, Row

BASELINE_TOLERANCE = 0.03
PAPER_PROTOCOL, REDUCED, STAND_IN, SMOKE = "paper's protocol", "reduced", "stand-in", "smoke run"
OWN_DATA = "the user's data"


@dataclass(frozen=True)
class Evidence:
    """One study's view of the records, through the same plans that asked for the runs."""

    records: Records
    options: StudyOptions
    study: str
    # A page asks for each of these dozens of times.
    _plans: dict[tuple[Cell, bool], Plan] = field(default_factory=dict)
    _runs: dict[tuple[Cell, ...], dict[int, list[Record]]] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Records, profile: str, study: str) -> "Evidence":
        return cls(records, records.options(study, profile), study)

    def blocks(self) -> list[Block]:
        return STUDIES[self.study].blocks(self.options)

    def plan(self, cell: Cell, so_far: bool = True) -> Plan:
        """`so_far` chooses among the stored trials, so that a wider grid hides no earlier run."""

        def error(spec: RunSpec) -> float | None:
            stored = self.records.validation_error(spec)
            return math.inf if stored is None and so_far else stored

        if (cell, so_far) not in self._plans:
            self._plans[cell, so_far] = plan(cell, self.options, error)
        return self._plans[cell, so_far]

    def title(self, row: Row) -> str:
        return row.title or self.options.catalog.method(row.method).title

    def protocol(self, row: Row) -> TrainingProtocol:
        return protocol_of(row.cells[0], self.options)

    def runs(self, row: Row) -> dict[int, list[Record]]:
        """Per seed, a record for each cell; a seed counts only if every cell has one."""
        if row.cells not in self._runs:
            by_seed: dict[int, list[Record]] = {}
            for spec in (spec for cell in row.cells for spec in self.plan(cell).runs):
                record = self.records.find(spec)
                if record and not failed(record):
                    by_seed.setdefault(spec.seed, []).append(record)
            self._runs[row.cells] = {s: x for s, x in by_seed.items() if len(x) == len(row.cells)}
        return self._runs[row.cells]

    def wanted_seeds(self, row: Row) -> int:
        return min(seed_count(cell, self.options) for cell in row.cells)

    def paper_seeds(self, block: Block) -> int:
        return block.datasets[0].protocol("paper").seeds

    def is_finished(self, *rows: Row) -> bool:
        """Whether every run that the rows need has ended, well or not."""
        plans = [self.plan(cell, so_far=False) for row in rows for cell in row.cells]
        return all(self.records.find(spec) for each in plans for spec in each.needed)

    def failures(self, rows: Sequence[Row]) -> list[Record]:
        specs = [spec for row in rows for cell in row.cells for spec in self.plan(cell).needed]
        found = (self.records.find(spec) for spec in specs)
        return list({each["id"]: each for each in found if each and failed(each)}.values())

    def values(self, row: Row, metric: str) -> dict[int, float]:
        """Per seed; a seed is left out where the metric is undefined."""
        values = {}
        for seed, records in self.runs(row).items():
            parts = [reduce(lambda at, key: at.get(key, {}), row.source, r) for r in records]
            if all(part.get(metric) is not None for part in parts):
                values[seed] = fmean(part[metric] for part in parts)
        return values

    def paired_seeds(self, *rows: Row) -> list[int]:
        """The seeds that every row has, on the same type of device and in the same precision."""
        hardware = [
            {seed: [(r["device"], r["precision"]) for r in found] for seed, found in runs.items()}
            for runs in map(self.runs, rows)
        ]
        return [s for s, first in hardware[0].items() if all(h.get(s) == first for h in hardware)]

    def paired(
        self, ours: Row, baseline: Row, metric: str, compare: Callable[[float, float], float]
    ) -> dict[int, float]:
        """Per unit: a seed, a split, or an origin with its seeds averaged."""
        a, b = self.values(ours, metric), self.values(baseline, metric)
        by_unit = defaultdict(list)
        for seed in self.paired_seeds(ours, baseline):
            if seed in a and seed in b:
                by_unit[ours.dataset.splitting.unit(seed)].append(compare(a[seed], b[seed]))
        return {unit: fmean(values) for unit, values in by_unit.items()}

    def gains(self, ours: Row, baseline: Row, metric: str) -> dict[int, float]:
        gain = partial(relative_gain, higher_is_better=metric in HIGHER_IS_BETTER)
        return self.paired(ours, baseline, metric, gain)

    def gain(self, ours: Row, baseline: Row, metric: str) -> Interval | None:
        gains = self.gains(ours, baseline, metric)
        return t_interval(list(gains.values())) if gains else None

    def paper_value(self, block: Block, row: Row, metric: str) -> printed.PaperValue | None:
        if any(map(self.is_generated, block.datasets)):
            return None
        return printed.lookup(block.paper_table, row.cells, metric)

    def paper_gain(self, block: Block, ours: Row, baseline: Row, metric: str) -> float | None:
        a, b = (self.paper_value(block, row, metric) for row in (ours, baseline))
        if a is None or b is None:
            return None
        return relative_gain(a.value, b.value, metric in HIGHER_IS_BETTER)

    def reference(self, row: Row) -> Record | None:
        """The scores of a constant and of a ridge regression, on the first split."""
        spec = tasks.reference(row.dataset, self.options)
        record = self.records.find(spec) if spec else None
        return record if record and not failed(record) else None

    def beside_reference(self, row: Row) -> float | None:
        """The row's mean test score on the same rows as the reference, in the main metric."""
        specs, metric = self.plan(row.cells[0]).runs, self.protocol(row).metrics[0]
        if row.dataset.splitting != ONE_SPLIT:
            specs = [replace(spec, seed=FIRST_SEED) for spec in specs[:1]]
        found = [r["test"][metric] for r in map(self.records.find, specs) if r and not failed(r)]
        return fmean(found) if found else None

    def lead_over_constant(self, row: Row) -> float | None:
        reference, metric = self.reference(row), self.protocol(row).metrics[0]
        if reference is None or (score := self.beside_reference(row)) is None:
            return None
        return relative_gain(score, reference["constant"][metric], metric in HIGHER_IS_BETTER)

    def baseline_offsets(self, block: Block) -> dict[float | None, float]:
        """Per level, how far our L2 is from the paper's, as a share, on the first metric."""
        offsets = {}
        for row in (row for row in block.rows if row.method == L2):
            metric = self.protocol(row).metrics[0]
            ours, theirs = self.values(row, metric), self.paper_value(block, row, metric)
            if ours and theirs:
                offsets[row.level] = fmean(ours.values()) / theirs.value - 1
        return offsets

    def is_generated(self, dataset: Dataset) -> bool:
        data = self.records.data(dataset)
        return bool(data and data["generated"])

    def scope(self, block: Block) -> str:
        if self.options.is_check:
            return SMOKE
        if any(each.plugin for each in block.datasets):
            return OWN_DATA
        if any(each.stands_in_for or self.is_generated(each) for each in block.datasets):
            return STAND_IN
        cuts = any(self.protocol(row).cuts for row in block.rows)
        complete = all(len(self.runs(row)) >= self.paper_seeds(block) for row in block.rows)
        drifted = any(abs(x) > BASELINE_TOLERANCE for x in self.baseline_offsets(block).values())
        cut = (
            cuts
            or not self.is_finished(*block.rows)
            or self.options.overrides
            or drifted
            or not complete
        )
        return REDUCED if cut else PAPER_PROTOCOL

    def command(self, datasets: Sequence[Dataset] = ()) -> str:
        only = "".join(f" --only {dataset.name}" for dataset in datasets)
        return f"adaprl reproduce {self.study}{only} {self.options.command_line()}"

    def has_results(self) -> bool:
        """Whether the study's page would show anything, if only a failure."""
        study, rows = STUDIES[self.study], [row for each in self.blocks() for row in each.rows]
        own_tasks = [spec for spec in study.tasks(self.options) if spec.task != "reference"]
        return bool(
            any(map(self.runs, rows))
            or self.failures(rows)
            or any(map(self.records.find, own_tasks))
            or any(map(self.records.data, study.counted(self.options)))
        )

    def filled(self, wholly: bool = True) -> dict[tuple[str, tuple[str, ...]], bool]:
        """For each cell, named and with its data sets: whether its runs are stored."""
        study, cells = STUDIES[self.study], {}
        for block in self.blocks():
            names = tuple(dataset.name for dataset in block.datasets)
            for number, row in enumerate(block.rows, start=1):
                complete = len(self.runs(row)) >= self.wanted_seeds(row) and self.is_finished(row)
                cells[f"{block.title}, row {number}", names] = (
                    complete if wholly else bool(self.runs(row))
                )
        for number, spec in enumerate(study.tasks(self.options), start=1):
            record = self.records.find(spec)
            cells[f"{spec.task} {number}", (spec.dataset,)] = bool(record and not failed(record))
        for dataset in study.counted(self.options):
            cells[dataset.name, (dataset.name,)] = self.records.data(dataset) is not None
        return cells
