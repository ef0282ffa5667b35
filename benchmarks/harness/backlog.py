"""The runs that one data set still needs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from benchmarks.core.dataset import Dataset
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, plan
from benchmarks.harness.records import Record, Records, failed


@dataclass
class Needs:
    """The cells and tasks that the chosen studies need on one data set, stored or not."""

    dataset: Dataset
    options: StudyOptions
    cells: list[Cell] = field(default_factory=list)
    tasks: list[RunSpec] = field(default_factory=list)


class Backlog:
    """The missing runs, kept up to date: a new record replans only the cells that waited for it."""

    def __init__(self, needs: Needs, records: Records) -> None:
        self.dataset, self.options, self.records = needs.dataset, needs.options, records
        self.needs = needs
        self.attempted: set[str] = set()  # a failure is retried once per command
        # Tasks and trials go first, since other runs wait for the trials.
        self._first = {spec.key: spec for spec in needs.tasks if not self._settled(spec)}
        self._rest: dict[str, RunSpec] = {}
        self._awaited: dict[Cell, set[str]] = {}
        self._waiting_for: dict[str, list[Cell]] = defaultdict(list)
        self._later: dict[Cell, list[RunSpec]] = {}
        # Placeholders for the runs whose settings tuning has yet to choose.
        self.later: list[RunSpec] = []
        self._plan(list(dict.fromkeys(needs.cells)))

    def __len__(self) -> int:
        return len(self._first) + len(self._rest) + len(self.later)

    def ready(self) -> Iterator[RunSpec]:
        """Return the runs that can start now, or have started."""
        return chain(self._first.values(), self._rest.values())

    def settle(self, record: Record) -> None:
        """Mark a run as done, once its record is among the records."""
        key = RunSpec(**record["spec"]).key
        self.attempted.add(key)
        self._first.pop(key, None)
        self._rest.pop(key, None)
        waiting = self._waiting_for.pop(key, [])
        for cell in waiting:
            self._awaited[cell].remove(key)
        if decided := [cell for cell in waiting if not self._awaited[cell]]:
            self._plan(decided)

    def _plan(self, cells: list[Cell]) -> None:
        for cell in cells:
            planned = plan(cell, self.options, self._score)
            trials, runs, self._later[cell] = (
                [spec for spec in specs if not self._settled(spec)]
                for specs in (planned.trials, planned.runs, planned.later)
            )
            self._awaited[cell] = {spec.key for spec in trials}
            for key in self._awaited[cell]:
                self._waiting_for[key].append(cell)
                self._rest.pop(key, None)
            self._first |= {spec.key: spec for spec in trials}
            self._rest |= {spec.key: spec for spec in runs if spec.key not in self._first}
        later = {spec.key: spec for specs in self._later.values() for spec in specs}
        counted = self._first.keys() | self._rest.keys() | self.attempted
        self.later = [spec for key, spec in later.items() if key not in counted]

    def _settled(self, spec: RunSpec) -> bool:
        record = self.records.find(spec)
        return record is not None and (not failed(record) or spec.key in self.attempted)

    def _score(self, spec: RunSpec) -> float | None:
        return self.records.validation_error(spec) if self._settled(spec) else None
