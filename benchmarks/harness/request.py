"""What a user asked of a study, beyond its name."""

import shlex
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from benchmarks.harness.methods import Method, parse_method
from benchmarks.harness.plugins import PluginLoss
from benchmarks.harness.settings import spell


@dataclass(frozen=True)
class Request:
    profile: str
    seeds: int | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)  # added to each table's own
    plugins: list[PluginLoss] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Request":
        plugins = [PluginLoss(**each) for each in stored["plugins"]]
        return replace(cls(**stored), plugins=plugins)

    def method(self, text: str) -> Method:
        return parse_method(text, {plugin.name: plugin.term() for plugin in self.plugins})

    def options(self) -> str:
        """The command-line options that say the same."""
        words = ["--profile", self.profile]
        if self.seeds:
            words += ["--seeds", str(self.seeds)]
        for key, value in sorted(self.overrides.items()):
            words += ["--set", f"{key}={spell(value)}"]
        for file in dict.fromkeys(plugin.file for plugin in self.plugins):
            words += ["--plugin", file]
        for method in self.methods:
            words += ["--method", method]
        return shlex.join(words)
