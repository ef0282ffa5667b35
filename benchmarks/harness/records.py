"""An index of the stored records, whose answers do not depend on their order."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cache
from typing import Any

from benchmarks.core.dataset import Dataset, Description
from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.harness.options import StudyOptions

FORMAT = 1
Record = dict[str, Any]


def new_record(spec: RunSpec, profile: str, fingerprint: str, **content: Any) -> Record:
    envelope = {"format": FORMAT, "id": spec.id(fingerprint), "profile": profile, "status": "ok"}
    return envelope | {"spec": spec.as_dict(), "data": fingerprint} | content


def failed(record: Record) -> bool:
    return record["status"] != "ok"


def monitored(record: Record) -> str:
    """Return the metric by which a run was stopped, and is tuned."""
    return record["spec"]["settings"].get("monitor", "mse")


def validation_error(record: Record) -> float:
    """Return the error by which a run is tuned, or infinity if it failed."""
    return math.inf if failed(record) else record["validation"][monitored(record)]


class Records:
    """Finds runs by id.

    A data set's description and a study's options say which ids are current. They are records
    too, and their highest revision holds.
    """

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.profile: str | None = None
        self._by_id: dict[str, Record] = {}
        self._current: dict[str, Record] = {}
        self._protocols: set[tuple[str, int]] = set()  # each data set and version that has trained
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        self.profile, spec = record["profile"], record["spec"]
        _keep_better(self._by_id, record["id"], record)
        if "revision" in record:
            _keep_better(self._current, RunSpec(**spec).key, record)
        if spec["task"] == TRAIN:
            self._protocols.add((spec["dataset"], spec["protocol"]))

    def __iter__(self) -> Iterator[Record]:
        return iter(self._by_id.values())

    def fingerprint(self, spec: RunSpec) -> str | None:
        """Return the fingerprint of the data that the run would read."""
        data = self._current.get(_data_spec(spec.dataset, spec.protocol).key)
        return data.get("parts", {}).get(spec.part, data["data"]) if data else None

    def by_id(self, spec: RunSpec, fingerprint: str | None) -> Record | None:
        return self._by_id.get(spec.id(fingerprint)) if fingerprint else None

    def find(self, spec: RunSpec) -> Record | None:
        found = self.by_id(spec, self.fingerprint(spec))
        if found or spec.part is None:
            return found
        # Earlier releases gave a run on one table the fingerprint of the whole collection.
        return self.by_id(spec, self.fingerprint(RunSpec(spec.dataset, spec.protocol)))

    def validation_error(self, spec: RunSpec) -> float | None:
        """Return None if the run is not stored, and infinity if it failed."""
        record = self.find(spec)
        return None if record is None else validation_error(record)

    def data(self, dataset: Dataset) -> Record | None:
        """Return the data set's current description."""
        return self._current.get(_data_spec(dataset.name, dataset.version).key)

    def has_earlier_protocol(self, dataset: Dataset) -> bool:
        return any((dataset.name, version) in self._protocols for version in range(dataset.version))

    def options(self, study: str, profile: str) -> StudyOptions:
        stored = self._current.get(_request_spec(study).key)
        return StudyOptions.from_dict(stored["request"]) if stored else StudyOptions(profile)

    def methods_ever_asked(self, studies: Iterable[str]) -> set[str]:
        """Return each `--method` of these studies, in earlier commands too."""
        asked = (x for x in self if "request" in x and x["spec"]["settings"]["study"] in studies)
        return {method for record in asked for method in record["request"]["methods"]}

    def revise_data(
        self, dataset: Dataset, profile: str, description: Description, generated: bool
    ) -> Record | None:
        """Return a record that makes this description the current one, unless it is."""
        counts = json.loads(json.dumps(asdict(description)))
        del counts["fingerprint"], counts["former_fingerprint"]
        stored, parts = self.data(dataset), counts.pop("parts")
        same = stored and (stored["counts"], stored.get("parts", {})) == (counts, parts)
        if stored and same and description.matches(stored["data"]):
            return None
        content = {"counts": counts, "generated": generated} | ({"parts": parts} if parts else {})
        spec = _data_spec(dataset.name, dataset.version)
        return self._revise(spec, profile, description.fingerprint, **content)

    def revise_options(self, study: str, options: StudyOptions) -> Record | None:
        earlier = self.options(study, options.profile)
        if (options := options.keeping(earlier)) == earlier:
            return None
        return self._revise(_request_spec(study), options.profile, "", request=options.as_dict())

    def _revise(self, spec: RunSpec, profile: str, fingerprint: str, **content: Any) -> Record:
        revision = self._current.get(spec.key, {"revision": 0})["revision"] + 1
        record = new_record(spec, profile, fingerprint, revision=revision, **content)
        return record | {"id": spec.id(f"{fingerprint}/{revision}")}


@cache
def _data_spec(dataset: str, version: int) -> RunSpec:
    return RunSpec(dataset, version, "describe")


def _request_spec(study: str) -> RunSpec:
    return RunSpec("requests", 1, "request", settings={"study": study})


def _keep_better(index: dict[str, Record], key: str, record: Record) -> None:
    if (known := index.setdefault(key, record)) is not record:
        index[key] = max(known, record, key=_precedence)


def _precedence(record: Record) -> tuple[int, bool, str]:
    return record.get("revision", 0), not failed(record), json.dumps(record, sort_keys=True)
