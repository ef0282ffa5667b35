"""`adaprl reproduce`."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from benchmarks.core.console import say
from benchmarks.errors import UserError
from benchmarks.harness import cost, devices
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.cluster import ClusterExecutor
from benchmarks.harness.coordinator import coordinate
from benchmarks.harness.executor import Executor, LocalExecutor
from benchmarks.harness.overrides import name_run
from benchmarks.harness.records import Record, Records, failed
from benchmarks.harness.store import Store, open_store, read_records
from benchmarks.report import writer
from benchmarks.reproduction import announcements, reuse, sourcing
from benchmarks.reproduction.invocation import Invocation
from benchmarks.reproduction.rehearsal import rehearse
from data_prep.errors import DataError

INTERRUPTED = 130
_SECONDS_BETWEEN_TABLES = 60


class Outlook(NamedTuple):
    backlogs: list[Backlog]  # cheapest first
    skipped: dict[str, str]  # why the other data sets cannot be had
    reused: list[Record]


def dry_run(invocation: Invocation, device: str, scheduler: str | None) -> None:
    """Reads the data that is here, to see which stored runs still count; writes no record."""
    profile, data_dir = invocation.options.profile, invocation.data_dir
    records = read_records(invocation.out, profile)
    donor = reuse.read_donor(invocation.reuse, invocation.out, profile)
    for dataset in (needs.dataset for needs in invocation.needs):
        known = records.data(dataset) or donor.data(dataset)
        if known and not sourcing.needs_fetching(dataset, profile, data_dir):
            found = reuse.as_donor_knows(
                dataset, sourcing.obtain(dataset, profile, data_dir), donor
            )
            if record := records.revise_data(dataset, profile, found, generated=False):
                records.add(record)
    backlogs, skipped, reused = _outlook(invocation, records, donor)
    reuse.pairing_device(device, reused, bool(scheduler))
    print(*announcements.overview(invocation, backlogs, skipped, len(reused)), sep="\n")
    for backlog in backlogs:
        for spec in backlog.ready():
            duration = cost.spell_duration(cost.seconds(spec, invocation.options))
            print(f"{name_run(spec)}  ({duration})")
        if later := len(backlog.later):
            print(f"{backlog.dataset.name}: about {later} more, once the weights are chosen")


def run(invocation: Invocation, jobs: int | None, scheduler: str | None, device: str) -> int:
    """Returns the exit status."""
    if jobs and scheduler:
        raise UserError("Give --jobs or --scheduler, not both.")
    out, profile = invocation.out, invocation.options.profile
    donor = reuse.read_donor(invocation.reuse, out, profile)
    try:
        with open_store(out, profile) as store:
            backlogs, skipped, reused = _outlook(invocation, store.records, donor)
            device = reuse.pairing_device(device, reused, bool(scheduler))
            say(*announcements.overview(invocation, backlogs, skipped, len(reused)))
            rehearse(invocation, backlogs)
            reproduction = _Reproduction(invocation, store, backlogs, donor)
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


def _outlook(invocation: Invocation, stored: Records, donor: Records) -> Outlook:
    """Without reading data, and on a copy of the records."""
    records, outlook = Records(stored), Outlook([], {}, [])
    for needs in invocation.needs:
        dataset, profile = needs.dataset, invocation.options.profile
        if why := sourcing.obstacle(dataset, profile, invocation.data_dir, invocation.offline):
            outlook.skipped[dataset.name] = why
            continue
        if not records.data(dataset) and (theirs := donor.data(dataset)):
            records.add(theirs)
        outlook.backlogs.append(Backlog(needs, records))
        if invocation.reuse:
            # From nothing, so that those which an earlier command took are counted as well.
            fresh = Records(filter(None, [records.data(dataset)]))
            outlook.reused.extend(reuse.take_over(Backlog(needs, fresh), donor, fresh.add))
            reuse.take_over(outlook.backlogs[-1], donor, records.add)
    outlook.backlogs.sort(key=announcements.remaining_seconds)
    return outlook


def _executor(
    invocation: Invocation,
    backlogs: list[Backlog],
    jobs: int | None,
    scheduler: str | None,
    device: str,
) -> Executor:
    if scheduler:
        return ClusterExecutor(scheduler, device)
    largest = max((backlog.dataset.memory_gb for backlog in backlogs), default=1.0)
    slots = devices.slots(device, jobs, 1.0 if invocation.options.is_check else largest)
    return LocalExecutor(slots, invocation.data_dir, invocation.out / "checkpoints")


class _Reproduction:
    def __init__(
        self, invocation: Invocation, store: Store, backlogs: list[Backlog], donor: Records
    ) -> None:
        self.invocation, self.store, self.donor = invocation, store, donor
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
        backlogs, deterministic = self._with_data(), self.invocation.deterministic
        coordinate(backlogs, self.store, executor, self._stored, self._finished, deterministic)
        if self.failures:
            self.problems.append(
                f"{self.failures} of {self.done} runs failed. The report shows why, and the same "
                "command retries them."
            )

    def report(self) -> None:
        out, records, studies = self.invocation.out, self.store.records, self.invocation.studies
        writer.write_reports(out, records, self.profile)
        if len(studies) == 1:
            print(writer.plain_tables(records, self.profile, studies[0]))
        page = out / "reports" / announcements.main_page(studies)
        print(f"Report: {page if page.exists() else page.with_name('README.md')}")
        if self.invocation.options.is_check:
            self.problems += writer.empty_cells(records, self.profile, studies, list(self.backlogs))

    def _with_data(self) -> Iterator[Backlog]:
        data_dir, offline = self.invocation.data_dir, self.invocation.offline
        for name, estimate in list(self.backlogs.items()):
            dataset = estimate.dataset
            try:
                found = sourcing.obtain(dataset, self.profile, data_dir, offline)
            except DataError as error:
                say(*f"Skipping {name}: {error}".splitlines())
                self.problems.append(f"{name} was skipped; the reason is above.")
                del self.backlogs[name]
                continue
            if (theirs := self.donor.data(dataset)) and not found.matches(theirs["data"]):
                say(f"{name} here is not the data of {self.invocation.reuse}, so all of it trains.")
            found = reuse.as_donor_knows(dataset, found, self.donor)
            sourcing.register(self.store, dataset, self.profile, found, data_dir)
            self.backlogs[name] = Backlog(estimate.needs, self.store.records)
            reuse.take_over(self.backlogs[name], self.donor, self.store.append)
            yield self.backlogs[name]

    def _stored(self, record: Record) -> None:
        self.done += 1
        self.failures += failed(record)
        say(announcements.progress(record, self.done, sum(map(len, self.backlogs.values()))))

    def _finished(self, backlog: Backlog) -> None:
        more = any(map(len, self.backlogs.values()))
        if backlog.attempted and more and time.monotonic() >= self.tables_due:
            out, studies = self.invocation.out, self.invocation.studies
            writer.write_tables(out, self.store.records, self.profile, studies)
            self.tables_due = time.monotonic() + _SECONDS_BETWEEN_TABLES
