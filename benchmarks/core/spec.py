"""A run's full configuration, and the id that follows from it."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from benchmarks.core.protocol import Values

TRAIN = "train"


@dataclass(frozen=True)
class RunSpec:
    dataset: str
    protocol: int  # the data set's protocol version
    task: str = TRAIN
    method: str = ""
    seed: int = 0
    settings: Values = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def key(self) -> str:
        """A hash of the spec alone. The id also covers the data's fingerprint."""
        fields = [self.dataset, self.protocol, self.task, self.method, self.seed, self.settings]
        return _digest(json.dumps(fields, sort_keys=True))

    @property
    def part(self) -> str | None:
        """The table that the run reads, if its data set is a collection of tables."""
        return self.settings.get("table")

    def id(self, fingerprint: str) -> str:
        return _digest(f"{self.key}/{fingerprint}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
