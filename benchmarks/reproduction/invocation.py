"""A user's options, checked, and turned into what each data set needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.catalog.plugin_files import LOSSES, read_plugins
from benchmarks.catalog.plugins import catalog_with
from benchmarks.core.dataset import Dataset
from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError
from benchmarks.harness.backlog import Needs
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.overrides import parse_overrides
from benchmarks.harness.planning import plan
from benchmarks.studies.index import STUDIES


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


def build_options(
    profile: str,
    seeds: int | None,
    overrides: Sequence[str],
    plugin_files: Sequence[Path],
    methods: Sequence[str],
    backbone: str | None = None,
) -> StudyOptions:
    parts = read_plugins(plugin_files)
    catalog = catalog_with(parts)
    known = [catalog.method(method) for method in methods]
    if parts and all(p.kind == LOSSES for p in parts) and not any(m.from_plugin for m in known):
        raise UserError(
            f"No method uses the plugin. Add, for example, --method l2+{parts[0].name}."
        )
    names, asked = list(dict.fromkeys(m.name for m in known)), catalog.backbone(backbone)
    settings = parse_overrides(overrides)
    return StudyOptions(profile, seeds, settings, names, parts, asked.name if asked else None)


def gather_needs(studies: Sequence[str], options: StudyOptions, only: Sequence[str]) -> list[Needs]:
    needs: dict[str, Needs] = {}

    def needs_of(dataset: Dataset) -> Needs:
        return needs.setdefault(dataset.name, Needs(dataset, options))

    for study in (STUDIES[name] for name in studies):
        for cell in study.cells(options):
            needs_of(cell.dataset).cells.append(cell)
        for task in study.tasks(options):
            needs_of(options.catalog.dataset(task.dataset)).tasks.append(task)
        for dataset in study.counted(options):
            needs_of(dataset)

    wanted = [options.catalog.dataset(name).name for entry in only for name in entry.split(",")]
    for name in wanted:
        if name not in needs:
            raise UserError(f"{name} is not in {', '.join(studies)}. Choose {', '.join(needs)}.")
    chosen = [each for name, each in needs.items() if name in wanted or not wanted]
    cells = {cell for each in chosen for cell in each.cells}
    plans = [plan(cell, options, lambda _: None) for cell in cells]
    refuse_unused(options, [spec for each in plans for spec in each.needed + each.later])
    return chosen


def refuse_unused(options: StudyOptions, specs: Sequence[RunSpec]) -> None:
    """An option that changes nothing would make the report claim a setting that never ran."""
    for key in options.overrides:
        if all(key not in spec.settings for spec in specs):
            raise UserError(f"None of these runs has the setting {key}.")
    for method in options.methods:
        if all(spec.method != method for spec in specs):
            raise UserError(f"The method {method} applies to none of these runs.")
    if options.backbone and all(s.settings.get("backbone") != options.backbone for s in specs):
        raise UserError(
            f"The backbone {options.backbone} applies to none of these runs. The controls take "
            "one, on series and on a plugin's tables."
        )
