"""`adaprl reproduce`: get the data, train the missing runs, and write the reports."""

import textwrap
import time
from collections.abc import Iterator
from contextlib import closing

from benchmarks.core.escaping import say, terminal
from benchmarks.errors import UserError
from benchmarks.harness import data_access, devices
from benchmarks.harness.backlog import Backlog, Needs
from benchmarks.harness.cluster import ClusterExecutor
from benchmarks.harness.coordinator import Coordinator
from benchmarks.harness.executor import Executor, LocalExecutor
from benchmarks.harness.options import name_run
from benchmarks.harness.records import Record, Records, failed
from benchmarks.harness.store import Store, open_store, read_records
from benchmarks.report import writer
from benchmarks.reproduction import announcements, reuse
from benchmarks.reproduction.invocation import Invocation, try_plugins
from data_prep import DataError

INTERRUPTED = 130
_SECONDS_BETWEEN_TABLES = 60


def dry_run(invocation: Invocation, device: str, scheduler: str | None) -> None:
    """List the runs still to do. Data that is here is read, to see which stored runs count."""
    profile, data_dir = invocation.options.profile, invocation.data_dir
    records = read_records(invocation.out, profile)
    reusable = reuse.read_reusable(invocation.reuse, invocation.out, profile)
    for dataset in (needs.dataset for needs in invocation.needs):
        known = records.data(dataset) or reusable.data(dataset)
        if known and not data_access.needs_fetching(dataset, profile, data_dir):
            found = reuse.with_stored_fingerprint(
                dataset, data_access.obtain(dataset, profile, data_dir), reusable
            )
            if record := records.revise_data(dataset, profile, found, generated=False):
                records.add(record)
    backlogs, skipped, reused = _outlook(invocation, records, reusable)
    reuse.pairing_device(device, reused, bool(scheduler))
    print(*announcements.overview(invocation, backlogs, skipped, len(reused)), sep="\n")
    for backlog in backlogs:
        _explain_reuse(invocation, backlog.needs, records, reusable)
        seconds = announcements.run_seconds(backlog)
        for spec in backlog.ready():
            print(f"{name_run(spec)}  ({announcements.spell_duration(seconds[spec.key])})")
        if later := len(backlog.later):
            print(f"{backlog.dataset.name}: about {later} more, once the weights are chosen")


def run(invocation: Invocation, jobs: int | None, scheduler: str | None, device: str) -> int:
    """Train the missing runs, write the reports, and return the exit status."""
    if jobs and scheduler:
        raise UserError("Give --jobs or --scheduler, not both.")
    out, profile = invocation.out, invocation.options.profile
    reusable = reuse.read_reusable(invocation.reuse, out, profile)
    try:
        with open_store(out, profile) as store:
            backlogs, skipped, reused = _outlook(invocation, store.records, reusable)
            device = reuse.pairing_device(device, reused, bool(scheduler))
            say(*announcements.overview(invocation, backlogs, skipped, len(reused)))
            try_plugins(invocation, backlogs)
            reproduction = _Reproduction(invocation, store, backlogs, reusable)
            with closing(_executor(invocation, backlogs, jobs, scheduler, device)) as executor:
                reproduction.train(executor)
            reproduction.report()
    except KeyboardInterrupt:
        say("", f"Stopped. Finished runs are kept in {out}; run the same command to go on.")
        return INTERRUPTED
    problems = reproduction.problems
    if invocation.named_datasets or not backlogs:
        problems += [f"{name} was not run: {why}." for name, why in skipped.items()]
    for problem in problems:
        say(f"Error: {problem}")
    return 1 if problems else 0


def _outlook(
    invocation: Invocation, stored: Records, reusable: Records
) -> tuple[list[Backlog], dict[str, str], list[Record]]:
    """Return the backlogs, cheapest first, why other data sets are skipped, and the reused runs."""
    records, backlogs, skipped, reused = Records(stored), [], {}, []
    for needs in invocation.needs:
        dataset, profile = needs.dataset, invocation.options.profile
        if why := data_access.obstacle(dataset, profile, invocation.data_dir, invocation.offline):
            skipped[dataset.name] = why
            continue
        if not records.data(dataset) and (theirs := reusable.data(dataset)):
            records.add(theirs)
        backlogs.append(Backlog(needs, records))
        if invocation.reuse:
            reused.extend(reuse.usable_runs(needs, records, reusable))
            reuse.take_over(backlogs[-1], reusable)
    return sorted(backlogs, key=announcements.remaining_seconds), skipped, reused


def _explain_reuse(
    invocation: Invocation, needs: Needs, records: Records, reusable: Records
) -> None:
    if invocation.reuse and (why := reuse.why_nothing_pairs(needs, records, reusable)):
        say(f"Nothing of {needs.dataset.name} is taken from {invocation.reuse}: {why}.")


def _executor(
    invocation: Invocation,
    backlogs: list[Backlog],
    jobs: int | None,
    scheduler: str | None,
    device: str,
) -> Executor:
    largest = max((backlog.dataset.memory_gb for backlog in backlogs), default=1.0)
    memory_gb = 1.0 if invocation.options.is_check else largest
    if scheduler:
        return ClusterExecutor(scheduler, device, memory_gb)
    slots = devices.slots(device, jobs, memory_gb)
    return LocalExecutor(slots, invocation.data_dir, invocation.out / "checkpoints")


class _Reproduction:
    def __init__(
        self, invocation: Invocation, store: Store, backlogs: list[Backlog], reusable: Records
    ) -> None:
        self.invocation, self.store, self.reusable = invocation, store, reusable
        self.profile = invocation.options.profile
        # Each is an estimate until its data has been read.
        self.backlogs = {backlog.dataset.name: backlog for backlog in backlogs}
        self.done = self.failures = 0
        self.tables_due = 0.0
        self.problems: list[str] = []

    def train(self, executor: Executor) -> None:
        for study in self.invocation.studies:
            if record := self.store.records.revise_options(study, self.invocation.options):
                self.store.append(record)
        coordinator = Coordinator(self.store, executor, self.invocation.deterministic)
        coordinator.run(self._with_data(), self._stored, self._finished)
        if self.failures:
            self.problems.append(
                f"{self.failures} of {self.done} runs failed. The report shows why, and the same "
                "command retries them."
            )

    def report(self) -> None:
        out, records, studies = self.invocation.out, self.store.records, self.invocation.studies
        pages = writer.write_reports(out, records, self.profile, reuse=self.invocation.reuse)
        main = studies[0] if len(studies) == 1 and studies[0] in pages else "README"
        names = [
            main,
            *(x for x in map(writer.loss_page_name, self.invocation.options.methods) if x in pages),
        ]
        print("" if main == "README" else writer.for_terminal(pages[main]), end="")
        print(f"Report: {', '.join(str(out / 'reports' / f'{name}.md') for name in names)}")
        for name in (name for name in names if pages[name].conclusion):
            print(f"\n{textwrap.fill(terminal(pages[name].conclusion), 100)}")
        if self.invocation.options.is_check:
            self.problems += writer.empty_cells(records, self.profile, studies, list(self.backlogs))

    def _with_data(self) -> Iterator[Backlog]:
        """Get each data set in turn, and yield the runs that its actual data still needs."""
        data_dir, offline = self.invocation.data_dir, self.invocation.offline
        for name, estimate in list(self.backlogs.items()):
            dataset = estimate.dataset
            try:
                found = data_access.obtain(dataset, self.profile, data_dir, offline)
            except DataError as error:
                say(*f"Skipping {name}: {error}".splitlines())
                self.problems.append(f"{name} was skipped; the reason is above.")
                del self.backlogs[name]
                continue
            found = reuse.with_stored_fingerprint(dataset, found, self.reusable)
            data_access.register(self.store, dataset, self.profile, found, data_dir)
            _explain_reuse(self.invocation, estimate.needs, self.store.records, self.reusable)
            self.backlogs[name] = Backlog(estimate.needs, self.store.records)
            self.store.append(*reuse.take_over(self.backlogs[name], self.reusable))
            yield self.backlogs[name]

    def _stored(self, record: Record) -> None:
        self.done += 1
        self.failures += failed(record)
        say(announcements.progress(record, self.done, sum(map(len, self.backlogs.values()))))

    def _finished(self, backlog: Backlog) -> None:
        more = any(map(len, self.backlogs.values()))
        if backlog.attempted and more and time.monotonic() >= self.tables_due:
            out, studies = self.invocation.out, self.invocation.studies
            writer.write_tables(
                out, self.store.records, self.profile, studies, self.invocation.reuse
            )
            self.tables_due = time.monotonic() + _SECONDS_BETWEEN_TABLES
