"""A job is the runs that one worker does in one go. Executing it turns them into records."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from adaprl.files import atomic_write
from adaprl.training import DivergedError
from benchmarks.catalog.index import TASKS
from benchmarks.catalog.plugin_files import PluginPart
from benchmarks.catalog.plugins import catalog_with
from benchmarks.common import provenance
from benchmarks.common.runtime import deterministic, one_thread
from benchmarks.core.dataset import Context
from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.errors import UserError
from benchmarks.harness import data_access
from benchmarks.harness.records import Record, new_record
from benchmarks.harness.training import TrainingRun, train_runs

OnEpoch = Callable[[int, dict[str, float]], None]


@dataclass(frozen=True)
class Job:
    """Training runs with one `sharing_key`, or a single run of any other task."""

    specs: Sequence[RunSpec]
    profile: str
    fingerprint: str
    plugins: list[PluginPart] = field(default_factory=list)
    one_step: bool = False  # only check that the code works
    deterministic: bool = False

    @property
    def dataset(self) -> str:
        return self.specs[0].dataset

    def failure(self, spec: RunSpec, cause: str) -> Record:
        # Records are published, so they name no folder of the machine.
        cause = re.sub(r"(?<![\w:/])(?:\.{0,2}/[^\s/'\"]+)+/", "", cause)[:500]
        return self.record(spec, status="failed", error=cause)

    def record(self, spec: RunSpec, **content: object) -> Record:
        versions = provenance.versions()
        return new_record(spec, self.profile, self.fingerprint, **content, versions=versions)


@dataclass
class Result:
    """How a job ended. A run without a record is to be tried again, alone."""

    job: Job
    records: list[Record] = field(default_factory=list)
    spoils_worker: bool = False  # after a CUDA error, the process's later runs would all fail


class Checkpoints:
    """A folder with the state of unfinished runs, and with records that are not yet stored."""

    def __init__(self, folder: Path, job: Job, device: str) -> None:
        self.folder, self.job, self.device = folder, job, torch.device(device).type

    def path(self, spec: RunSpec, suffix: str = "pt") -> Path:
        return self.folder / f"{spec.id(self.job.fingerprint)}-{self.device}.{suffix}"

    def keep_record(self, spec: RunSpec, record: Record) -> None:
        """Keep a finished run, which would otherwise be lost if the rest of its job is killed."""
        if len(self.job.specs) > 1:
            atomic_write(self.path(spec, "json"), json.dumps(record).encode())

    def kept_record(self, spec: RunSpec) -> Record | None:
        try:
            record = json.loads(self.path(spec, "json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return record if record["versions"] == provenance.versions() else None


def discard_kept_records(folder: Path, ids: Collection[str]) -> None:
    """Call this once those records are stored."""
    for path in folder.glob("*.json"):
        if path.name.partition("-")[0] in ids:
            path.unlink(missing_ok=True)


def execute(
    job: Job,
    data_dir: Path,
    device: str = "cpu",
    folder: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> Result:
    """Do the job, going on from any checkpoints in `folder`. An error becomes a failed record."""
    checkpoints = Checkpoints(folder, job, device) if folder else None
    result, waiting = Result(job), {}
    for spec in job.specs:
        if record := checkpoints and checkpoints.kept_record(spec):
            result.records.append(record)
        else:
            waiting[spec.key] = spec

    def fail(spec: RunSpec, error: Exception) -> None:
        cause = _explain(error)
        result.spoils_worker |= bool(re.search("CUDA error|CUBLAS_|CUDNN_|AcceleratorError", cause))
        # These two may be the fault of another run, or of their number.
        if len(job.specs) == 1 or not (result.spoils_worker or cause.startswith("out of memory")):
            result.records.append(job.failure(spec, cause))
        # Any other checkpoint stays: with more memory or disk, a retry goes on from it.
        if checkpoints and isinstance(error, DivergedError):
            checkpoints.path(spec).unlink(missing_ok=True)

    def succeed(spec: RunSpec, content: dict[str, Any]) -> None:
        content = json.loads(json.dumps(content, allow_nan=False))
        where = {"device": torch.device(device).type, "processor": provenance.processor(device)}
        record = job.record(spec, **content, **where)
        if checkpoints:
            checkpoints.keep_record(spec, record)
            checkpoints.path(spec).unlink(missing_ok=True)
        result.records.append(record)

    try:
        with one_thread(), deterministic(job.deterministic):
            rest = replace(job, specs=list(waiting.values()))
            for spec, outcome in _run(rest, data_dir, device, checkpoints, on_epoch):
                del waiting[spec.key]
                try:
                    if isinstance(outcome, Exception):
                        raise outcome
                    succeed(spec, outcome)
                except Exception as error:
                    fail(spec, error)
    except Exception as error:
        for spec in waiting.values():
            fail(spec, error)
    return result


def _run(
    job: Job, data_dir: Path, device: str, checkpoints: Checkpoints | None, on_epoch: OnEpoch | None
) -> Iterator[tuple[RunSpec, dict[str, Any] | Exception]]:
    if not job.specs:
        return
    first, catalog = job.specs[0], catalog_with(job.plugins)
    files = data_access.locate(catalog.dataset(job.dataset), job.profile, data_dir)
    context = Context(files, device, catalog.backbone(first.settings.get("backbone")))
    if first.task != TRAIN:
        task = TASKS[first.task]
        context = replace(context, method=catalog.method(first.method) if task.trains else None)
        yield first, task.run(catalog.dataset(job.dataset), first, context)
        return
    # Each run gets a catalog of its own, so that runs never share a plugin's global variables.
    runs = [
        TrainingRun(
            spec,
            catalog_with(job.plugins).method(spec.method),
            checkpoints.path(spec) if checkpoints else None,
            on_epoch,
        )
        for spec in job.specs
    ]
    yield from train_runs(catalog.trained(job.dataset), runs, context, job.one_step)


def _explain(error: Exception) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in text:
        return f"out of memory: {text}".removesuffix(": ")
    is_ours = isinstance(error, UserError | DivergedError)
    return text if is_ours else f"{type(error).__name__}: {text}"
