"""The options of one `reproduce` command, and the checks that come before its runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.catalog.plugin_files import LOSSES, read_plugins
from benchmarks.catalog.plugins import catalog_with
from benchmarks.common.cache import forget_latest
from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.errors import UserError
from benchmarks.harness import data_access
from benchmarks.harness.backlog import Backlog, Needs
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.options import StudyOptions, parse_overrides
from benchmarks.harness.records import failed
from benchmarks.studies.leaderboard import REFERENCES
from data_prep import DataError


@dataclass(frozen=True)
class Invocation:
    studies: list[str]
    options: StudyOptions
    needs: list[Needs]
    data_dir: Path
    out: Path
    offline: bool
    named_datasets: bool  # then missing data is an error, not a remark
    reuse: Path | None = None
    deterministic: bool = False


def build_options(
    profile: str,
    seeds: int | None,
    overrides: Sequence[str],
    plugin_files: Sequence[Path],
    methods: Sequence[str],
    backbone: str | None = None,
    baselines: Sequence[str] = (),
) -> StudyOptions:
    parts = read_plugins(plugin_files)
    catalog = catalog_with(parts)
    known = [catalog.method(method) for method in methods]
    if parts and all(p.kind == LOSSES for p in parts) and not any(m.from_plugin for m in known):
        raise UserError(
            f"No method uses the plugin. Add, for example, --method l2+{parts[0].name}."
        )
    names, asked = list(dict.fromkeys(m.name for m in known)), catalog.backbone(backbone)
    others = [name.strip().lower() for entry in baselines for name in entry.split(",")]
    others = [name if name in REFERENCES else catalog.method(name).name for name in others]
    settings, backbone = parse_overrides(overrides, parts), asked.name if asked else None
    return StudyOptions(profile, seeds, settings, names, parts, backbone, [*dict.fromkeys(others)])


def try_plugins(invocation: Invocation, backlogs: Sequence[Backlog]) -> None:
    """Take one step with each part of a plugin in each domain, so that faults show at once."""
    options, done = invocation.options, set()
    for backlog in backlogs if options.plugins else ():
        dataset = backlog.dataset
        for spec, files in _using_plugins(backlog):
            # A plugin's data needs trying once, and its code with every method.
            method = options.catalog.method(spec.method)
            has_code = method.from_plugin or "backbone_sha256" in spec.settings
            key = (type(dataset), dataset.plugin and dataset.name, has_code and method.name, files)
            if key in done:
                continue
            try:
                data_access.obtain(
                    dataset, options.profile, invocation.data_dir, invocation.offline
                )
            except DataError:
                if not dataset.plugin:
                    break  # reported when its turn comes
                raise
            done.add(key)
            job = Job([spec], options.profile, "", options.plugins, one_step=True)
            (record,) = execute(job, invocation.data_dir).records
            forget_latest()
            # One setting may diverge where the others train.
            if failed(record) and not record["error"].startswith("training diverged"):
                raise UserError(
                    f"Cannot train {spec.method} on {dataset.name} with {' and '.join(files)}: "
                    f"{record['error']}"
                )


def _using_plugins(backlog: Backlog) -> Iterator[tuple[RunSpec, tuple[str, ...]]]:
    """Yield each run that uses a plugin, with the plugins' file names."""
    catalog = backlog.options.catalog
    own = [part.file for part in backlog.options.plugins if part.sha256 == backlog.dataset.plugin]
    for spec in (spec for spec in (*backlog.ready(), *backlog.later) if spec.task == TRAIN):
        backbone = catalog.backbone(spec.settings.get("backbone"))
        named = [term.file for term in catalog.method(spec.method).terms]
        named += [backbone.file if backbone else None, *own]
        if files := tuple(file for file in dict.fromkeys(named) if file):
            yield spec, files
