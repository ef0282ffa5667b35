"""A run's full configuration, and the id that follows from it."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any

from benchmarks.core.protocol import Values

TRAIN = "train"
_encode = json.JSONEncoder(sort_keys=True, check_circular=False).encode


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

    @property
    def key(self) -> str:
        """A hash of the spec alone. The id also covers the data's fingerprint."""
        # Cached by hand: on Python 3.11 `cached_property` takes a lock, which slows planning.
        if (key := vars(self).get("_key")) is None:
            fields = [self.dataset, self.protocol, self.task, self.method, self.seed, self.settings]
            key = vars(self)["_key"] = _digest(_encode(fields))
        return key

    @property
    def part(self) -> str | None:
        """The table that the run reads, if its data set is a collection of tables."""
        return self.settings.get("table")

    def id(self, fingerprint: str) -> str:
        return _digest(f"{self.key}/{fingerprint}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
