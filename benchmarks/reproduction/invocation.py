"""A user's options, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.catalog.plugin_files import LOSSES, read_plugins
from benchmarks.catalog.plugins import catalog_with
from benchmarks.errors import UserError
from benchmarks.harness.backlog import Needs
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.overrides import parse_overrides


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
