"""The stored records as an index that gives the same answers whatever their order."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from benchmarks.harness.datasets import DATASETS, Dataset
from benchmarks.harness.domain import Description
from benchmarks.harness.request import Request
from benchmarks.harness.spec import RunSpec

FORMAT = 1
Record = dict[str, Any]


def new_record(spec: RunSpec, profile: str, fingerprint: str, **content: Any) -> Record:
    envelope = {"format": FORMAT, "id": spec.id(fingerprint), "profile": profile, "status": "ok"}
    return envelope | {"spec": spec.as_dict(), "data": fingerprint} | content


def failed(record: Record) -> bool:
    return record["status"] != "ok"


class Records:
    """Runs are found by id. Two kinds of record say which ids are current: a data set's
    description and a study's request. Of those, the highest revision holds."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.profile: str | None = None
        self._by_id: dict[str, Record] = {}
        self._current: dict[str, Record] = {}
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        self.profile = record["profile"]
        revised = "revision" in record
        index = self._current if revised else self._by_id
        key = RunSpec(**record["spec"]).key if revised else record["id"]
        index[key] = max(index[key], record, key=_precedence) if key in index else record

    def find(self, spec: RunSpec) -> Record | None:
        data = self.data(DATASETS[spec.dataset])
        return self._by_id.get(spec.id(data["data"])) if data else None

    def validation_error(self, spec: RunSpec) -> float | None:
        record = self.find(spec)
        if record is None:
            return None
        return math.inf if failed(record) else record["validation"]["mse"]

    def data(self, dataset: Dataset) -> Record | None:
        return self._current.get(_data_spec(dataset).key)

    def request(self, study: str, profile: str) -> Request:
        stored = self._current.get(_request_spec(study).key)
        return Request.from_dict(stored["request"]) if stored else Request(profile)

    def revise_data(
        self, dataset: Dataset, profile: str, description: Description, generated: bool
    ) -> Record | None:
        """The record that makes this description current, if it is not."""
        counts = json.loads(json.dumps(asdict(description)))
        del counts["fingerprint"], counts["former_fingerprint"]
        stored = self.data(dataset)
        if stored and description.matches(stored["data"]) and stored["counts"] == counts:
            return None
        content = {"counts": counts, "generated": generated}
        return self._revise(_data_spec(dataset), profile, description.fingerprint, **content)

    def revise_request(self, study: str, request: Request) -> Record | None:
        if request == self.request(study, request.profile):
            return None
        return self._revise(_request_spec(study), request.profile, "", request=request.as_dict())

    def _revise(self, spec: RunSpec, profile: str, fingerprint: str, **content: Any) -> Record:
        revision = self._current.get(spec.key, {"revision": 0})["revision"] + 1
        record = new_record(spec, profile, fingerprint, revision=revision, **content)
        return record | {"id": spec.id(f"{fingerprint}/{revision}")}


def _data_spec(dataset: Dataset) -> RunSpec:
    return RunSpec(dataset.name, dataset.version, "describe")


def _request_spec(study: str) -> RunSpec:
    return RunSpec("requests", 1, "request", settings={"study": study})


def _precedence(record: Record) -> tuple[int, bool, str]:
    return record.get("revision", 0), not failed(record), json.dumps(record, sort_keys=True)
