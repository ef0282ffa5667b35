"""`adaprl reproduce`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.errors import UserError
from benchmarks.harness import cost, devices
from benchmarks.harness.cluster import ClusterExecutor
from benchmarks.harness.coordinator import Work, coordinate
from benchmarks.harness.executor import Executor, LocalExecutor
from benchmarks.harness.plugins import Plugin
from benchmarks.harness.records import Record, Records, failed
from benchmarks.harness.settings import name_run
from benchmarks.harness.store import Store, default_folder, open_store, read_records
from benchmarks.report import writer
from benchmarks.reproduction import announcements, sourcing
from benchmarks.reproduction.announcements import say
from benchmarks.reproduction.order import Order, build_request, gather_work
from benchmarks.studies.catalog import resolve_names
from data_prep.errors import DataError

INTERRUPTED = 130


def prepare(
    studies: Sequence[str],
    *,
    profile: str,
    data_dir: Path,
    out: Path | None,
    offline: bool,
    only: Sequence[str],
    seeds: int | None,
    overrides: Sequence[str],
    plugin_files: Sequence[Path],
    methods: Sequence[str],
) -> Order:
    names, plugins = resolve_names(studies), [Plugin.read(path) for path in plugin_files]
    request = build_request(profile, seeds, overrides, plugins, methods)
    works = gather_work(names, request, only)
    folder = out or default_folder(profile)
    return Order(names, request, works, plugins, data_dir, folder, offline, bool(only))


def dry_run(order: Order) -> None:
    """Reads the data that is here, to see which stored runs still count; writes no record."""
    profile = order.request.profile
    records = read_records(order.out, profile)
    for dataset in (work.dataset for work in order.works):
        if records.data(dataset) and not sourcing.needs_fetching(dataset, profile, order.data_dir):
            description = sourcing.obtain(dataset, profile, order.data_dir, offline=True)
            if record := records.revise_data(dataset, profile, description, generated=False):
                records.add(record)
    works, skipped = _triage(order, records)
    print(announcements.overview(order, works, skipped, records))
    for work in works:
        now, later = work.outstanding(records)
        for spec in now:
            duration = cost.spell_duration(cost.seconds(spec, order.request))
            print(f"{name_run(spec)}  ({duration})")
        if later:
            print(f"{work.dataset.name}: about {len(later)} more, once the weights are chosen")


def run(order: Order, jobs: int | None, scheduler: str | None, device: str) -> int:
    """Returns the exit status."""
    if jobs and scheduler:
        raise UserError("Give --jobs or --scheduler, not both.")
    try:
        with open_store(order.out, order.request.profile) as store:
            works, skipped = _triage(order, store.records)
            say(announcements.overview(order, works, skipped, store.records))
            reproduction = _Reproduction(order, store, works)
            with closing(_executor(order, works, jobs, scheduler, device)) as executor:
                reproduction.train(executor)
            reproduction.report()
    except KeyboardInterrupt:
        say(f"\nStopped. Finished runs are kept in {order.out}; run the same command to go on.")
        return INTERRUPTED
    problems = reproduction.problems
    if order.named_datasets or not works:
        problems += [f"{name} was not run: {why}." for name, why in skipped.items()]
    for problem in problems:
        say(f"Error: {problem}")
    return 1 if problems else 0


def _triage(order: Order, records: Records) -> tuple[list[Work], dict[str, str]]:
    """The work that can be done, cheapest first, and why the rest cannot."""
    obstacles = {
        work.dataset.name: why
        for work in order.works
        if (
            why := sourcing.obstacle(
                work.dataset, order.request.profile, order.data_dir, order.offline
            )
        )
    }
    works = [work for work in order.works if work.dataset.name not in obstacles]
    return sorted(works, key=lambda work: announcements.remaining_seconds(work, records)), obstacles


def _executor(
    order: Order, works: list[Work], jobs: int | None, scheduler: str | None, device: str
) -> Executor:
    if scheduler:
        return ClusterExecutor(scheduler, device)
    largest = max((work.dataset.memory_gb for work in works), default=1.0)
    slots = devices.slots(device, jobs, 1.0 if order.request.profile == "smoke" else largest)
    return LocalExecutor(slots, order.data_dir, order.out / "checkpoints")


class _Reproduction:
    def __init__(self, order: Order, store: Store, works: list[Work]) -> None:
        self.order, self.store, self.profile = order, store, order.request.profile
        self.works = {work.dataset.name: work for work in works}
        self.left = {name: self._count(work) for name, work in self.works.items()}
        self.done = self.failures = 0
        self.problems: list[str] = []

    def train(self, executor: Executor) -> None:
        for study in self.order.studies:
            if record := self.store.records.revise_request(study, self.order.request):
                self.store.append(record)
        plugins = self.order.plugins
        coordinate(self._with_data(), self.store, executor, plugins, self._stored, self._finished)
        if self.failures:
            self.problems.append(
                f"{self.failures} of {self.done} runs failed. The report shows why, and the same "
                "command retries them."
            )

    def report(self) -> None:
        out, records, studies = self.order.out, self.store.records, self.order.studies
        writer.write_reports(out, records, self.profile)
        if len(studies) == 1:
            print(writer.plain_tables(records, self.profile, studies[0]))
        page = f"{studies[0]}.md" if len(studies) == 1 else "README.md"
        print(f"Report: {out / 'reports' / page}")
        if self.profile == "smoke":
            self.problems += writer.empty_cells(records, self.profile, studies, list(self.works))

    def _with_data(self) -> Iterator[Work]:
        for name, work in list(self.works.items()):
            data_dir = self.order.data_dir
            try:
                found = sourcing.obtain(work.dataset, self.profile, data_dir, self.order.offline)
            except DataError as error:
                say(f"Skipping {name}: {error}")
                self.problems.append(f"{name} was skipped; the reason is above.")
                del self.works[name], self.left[name]
                continue
            sourcing.register(self.store, work.dataset, self.profile, found, data_dir)
            yield work

    def _count(self, work: Work) -> int:
        return sum(map(len, work.outstanding(self.store.records)))

    def _stored(self, record: Record) -> None:
        name = record["spec"]["dataset"]
        self.done += 1
        self.failures += failed(record)
        self.left[name] = self._count(self.works[name])
        say(announcements.progress(record, self.done, sum(self.left.values())))

    def _finished(self, work: Work) -> None:
        if work.attempted and any(self.left.values()):
            writer.write_tables(
                self.order.out, self.store.records, self.profile, self.order.studies
            )
