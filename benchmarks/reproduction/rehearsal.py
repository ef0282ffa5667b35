"""One training step of each plugin's part on real data, so that a fault shows before any run."""

from collections.abc import Iterator, Sequence

from benchmarks.common.cache import forget_latest
from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.errors import UserError
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.records import failed
from benchmarks.reproduction import sourcing
from benchmarks.reproduction.invocation import Invocation
from data_prep.errors import DataError


def rehearse(invocation: Invocation, backlogs: Sequence[Backlog]) -> None:
    """Once per domain, on its cheapest data set."""
    options, done = invocation.options, set()
    for backlog in backlogs if options.plugins else ():
        dataset = backlog.dataset
        for spec, files in _using_plugins(backlog):
            key = (type(dataset), dataset.plugin and dataset.name, spec.method, files)
            if key in done:
                continue
            try:
                sourcing.obtain(dataset, options.profile, invocation.data_dir, invocation.offline)
            except DataError:
                if not dataset.plugin:
                    break  # reported when its turn comes
                raise
            done.add(key)
            job = Job(spec, options.profile, "", options.plugins, rehearsal=True)
            record = execute(job, invocation.data_dir)
            forget_latest()
            # One setting may diverge where the others train.
            if failed(record) and not record["error"].startswith("training diverged"):
                raise UserError(
                    f"Cannot train {spec.method} on {dataset.name} with {' and '.join(files)}: "
                    f"{record['error']}"
                )


def _using_plugins(backlog: Backlog) -> Iterator[tuple[RunSpec, tuple[str, ...]]]:
    catalog = backlog.options.catalog
    own = [part.file for part in backlog.options.plugins if part.sha256 == backlog.dataset.plugin]
    for spec in (spec for spec in (*backlog.ready(), *backlog.later) if spec.task == TRAIN):
        backbone = catalog.backbone(spec.settings.get("backbone"))
        named = [term.file for term in catalog.method(spec.method).terms]
        named += [backbone.file if backbone else None, *own]
        if files := tuple(file for file in dict.fromkeys(named) if file):
            yield spec, files
