"""Groups the ready runs into jobs, hands those to workers, and stores what comes back."""

import math
from collections.abc import Callable, Iterable

from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.executor import Executor
from benchmarks.harness.jobs import Job, Result
from benchmarks.harness.records import Record, failed
from benchmarks.harness.store import Store
from benchmarks.harness.training import sharing_key

MOST_RUNS_IN_A_JOB = 64


class Coordinator:
    def __init__(self, store: Store, executor: Executor, deterministic: bool = False) -> None:
        self.store, self.executor, self.deterministic = store, executor, deterministic
        self._active: dict[str, Backlog] = {}  # by data set
        # By the runs' keys:
        self._running: set[str] = set()
        self._sharing: dict[str, str] = {}

    def run(
        self,
        backlogs: Iterable[Backlog],
        on_record: Callable[[Record], None],
        on_finished: Callable[[Backlog], None],
    ) -> None:
        """Work until nothing is left. A backlog is opened when the earlier ones cannot go on."""
        # A kill may have come between storing these and saying so.
        self.executor.confirm_stored({x["id"] for x in self.store.records if not failed(x)})
        upcoming, active = iter(backlogs), self._active
        while True:
            for name in [name for name, backlog in active.items() if not len(backlog)]:
                on_finished(active.pop(name))
            if self._start_all_ready() and (backlog := next(upcoming, None)) is not None:
                active[backlog.dataset.name] = backlog
            elif not active:
                return
            else:
                for result in self.executor.collect():
                    self._store(result, on_record)

    def _start_all_ready(self) -> bool:
        """Return False if the workers were too few."""
        for backlog in self._active.values():
            while specs := self._next_specs(backlog):
                options, fingerprint = backlog.options, self.store.records.fingerprint(specs[0])
                assert fingerprint is not None
                job = Job(
                    specs,
                    options.profile,
                    fingerprint,
                    options.plugins,
                    deterministic=self.deterministic,
                )
                if not self.executor.submit(job):
                    return False
                self._running.update(spec.key for spec in specs)
        return True

    def _next_specs(self, backlog: Backlog) -> list[RunSpec]:
        """Return the first waiting run, with as many companions as leave every worker a share."""
        waiting = [spec for spec in backlog.ready() if spec.key not in self._running]
        if not waiting:
            return []
        first = self._sharing_key(backlog, waiting[0])
        alike = [spec for spec in waiting if self._sharing_key(backlog, spec) == first]
        share = math.ceil((len(waiting) + len(self._running)) / max(1, self.executor.workers))
        jobs = math.ceil(len(alike) / min(share, MOST_RUNS_IN_A_JOB))
        return alike[: math.ceil(len(alike) / jobs)]

    def _sharing_key(self, backlog: Backlog, spec: RunSpec) -> str:
        if spec.task != TRAIN:
            return spec.key
        if spec.key not in self._sharing:
            dataset = backlog.options.catalog.trained(spec.dataset)
            self._sharing[spec.key] = sharing_key(dataset, spec)
        return self._sharing[spec.key]

    def _store(self, result: Result, on_record: Callable[[Record], None]) -> None:
        for spec in result.job.specs:
            self._running.remove(spec.key)
            self._sharing[spec.key] = spec.key  # if it came back without a record, it goes alone
        for record in result.records:
            self.store.append(record)
            self._active[result.job.dataset].settle(record)
            on_record(record)
        self.executor.confirm_stored([record["id"] for record in result.records])
