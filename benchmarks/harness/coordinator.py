"""Asks the studies what they need, runs it and stores it, until nothing is new."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from benchmarks.harness.datasets import Dataset
from benchmarks.harness.executor import Executor
from benchmarks.harness.jobs import Job
from benchmarks.harness.planning import Cell, plan
from benchmarks.harness.plugins import Plugin
from benchmarks.harness.records import Record, Records, failed
from benchmarks.harness.request import Request
from benchmarks.harness.spec import RunSpec
from benchmarks.harness.store import Store


@dataclass
class Work:
    """What the requested studies need of one data set."""

    dataset: Dataset
    request: Request
    cells: list[Cell] = field(default_factory=list)
    tasks: list[RunSpec] = field(default_factory=list)
    attempted: set[str] = field(default_factory=set)  # a failure is retried once per command

    def outstanding(self, records: Records) -> tuple[list[RunSpec], list[RunSpec]]:
        """The runs that can start now, and stand-ins for those that wait on a choice."""

        def settled(spec: RunSpec) -> bool:
            record = records.find(spec)
            return record is not None and (not failed(record) or spec.key in self.attempted)

        def scores(spec: RunSpec) -> float | None:
            return records.validation_error(spec) if settled(spec) else None

        plans = [plan(cell, self.request, scores) for cell in self.cells]
        # Trials go early, since other runs wait for them.
        needed = self.tasks + [spec for each in plans for spec in each.trials]
        needed += [spec for each in plans for spec in each.runs]
        now = {spec.key: spec for spec in needed if not settled(spec)}
        later = {spec.key: spec for each in plans for spec in each.later if spec.key not in now}
        return list(now.values()), [spec for spec in later.values() if not settled(spec)]


def coordinate(
    works: Iterable[Work],
    store: Store,
    executor: Executor,
    plugins: list[Plugin],
    on_record: Callable[[Record], None],
    on_finished: Callable[[Work], None],
) -> None:
    """``works`` is drawn from only when the earlier ones have nothing more to start."""
    upcoming = iter(works)
    active: dict[str, Work] = {}
    ready: dict[str, list[RunSpec]] = {}
    running: set[str] = set()

    def refresh(work: Work) -> None:
        name = work.dataset.name
        ready[name] = work.outstanding(store.records)[0]
        if not ready[name]:
            del active[name], ready[name]
            on_finished(work)

    def start_all_ready() -> bool:
        waiting = [spec for specs in ready.values() for spec in specs if spec.key not in running]
        for spec in waiting:
            data = store.records.data(active[spec.dataset].dataset)
            assert data is not None
            if not executor.submit(Job(spec, data["profile"], data["data"], plugins)):
                return False
            running.add(spec.key)
        return True

    while True:
        if start_all_ready() and (work := next(upcoming, None)):
            active[work.dataset.name] = work
            refresh(work)
            continue
        if not active:
            return
        for record in executor.collect():
            store.append(record)
            spec = RunSpec(**record["spec"])
            running.remove(spec.key)
            active[spec.dataset].attempted.add(spec.key)
            on_record(record)
            refresh(active[spec.dataset])
