"""What a user asked of a study, beyond its name."""

import shlex
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from benchmarks.catalog.index import Catalog
from benchmarks.catalog.plugin_files import PluginPart
from benchmarks.catalog.plugins import catalog_with
from benchmarks.core.profiles import PROFILES
from benchmarks.harness.overrides import spell


@dataclass(frozen=True)
class StudyOptions:
    profile: str
    seeds: int | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)  # added to each table's own
    plugins: list[PluginPart] = field(default_factory=list)
    backbone: str | None = None  # where a study leaves it open

    @cached_property
    def catalog(self) -> Catalog:
        return catalog_with(self.plugins)

    @property
    def is_check(self) -> bool:
        return PROFILES[self.profile].is_check

    def as_dict(self) -> dict[str, Any]:
        stored = asdict(self)
        for part in stored["plugins"]:
            del part["source"]
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "StudyOptions":
        return replace(cls(**stored), plugins=[PluginPart(**each) for each in stored["plugins"]])

    def command_line(self) -> str:
        words = ["--profile", self.profile]
        if self.seeds:
            words += ["--seeds", str(self.seeds)]
        for key, value in sorted(self.overrides.items()):
            words += ["--set", f"{key}={spell(value)}"]
        for file in dict.fromkeys(part.file for part in self.plugins):
            words += ["--plugin", file]
        for method in self.methods:
            words += ["--method", method]
        return shlex.join(words + (["--backbone", self.backbone] if self.backbone else []))
