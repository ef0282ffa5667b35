"""Runs what the backlogs hold and stores it, until nothing is new."""

from collections.abc import Callable, Iterable

from benchmarks.core.spec import RunSpec
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.executor import Executor
from benchmarks.harness.jobs import Job
from benchmarks.harness.records import Record
from benchmarks.harness.store import Store


def coordinate(
    backlogs: Iterable[Backlog],
    store: Store,
    executor: Executor,
    on_record: Callable[[Record], None],
    on_finished: Callable[[Backlog], None],
    deterministic: bool = False,
) -> None:
    """``backlogs`` is drawn from only when the earlier ones have nothing more to start."""
    upcoming = iter(backlogs)
    active: dict[str, Backlog] = {}
    running: set[str] = set()

    def start_all_ready() -> bool:
        for backlog in active.values():
            options = backlog.options
            for spec in (spec for spec in backlog.ready() if spec.key not in running):
                fingerprint = store.records.fingerprint(spec)
                assert fingerprint is not None
                job = Job(
                    spec, options.profile, fingerprint, options.plugins, deterministic=deterministic
                )
                if not executor.submit(job):
                    return False
                running.add(spec.key)
        return True

    while True:
        for name in [name for name, backlog in active.items() if not len(backlog)]:
            on_finished(active.pop(name))
        if start_all_ready() and (backlog := next(upcoming, None)) is not None:
            active[backlog.dataset.name] = backlog
            continue
        if not active:
            return
        for record in executor.collect():
            store.append(record)
            running.remove(RunSpec(**record["spec"]).key)
            active[record["spec"]["dataset"]].settle(record)
            on_record(record)
