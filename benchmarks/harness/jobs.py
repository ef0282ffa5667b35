"""A job is a spec with what a worker needs to run it; executing one always gives a record."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from adaprl.training import DivergedError
from benchmarks.catalog.index import TASKS
from benchmarks.catalog.plugin_files import PluginPart
from benchmarks.catalog.plugins import catalog_with
from benchmarks.common import provenance
from benchmarks.common.threads import deterministic, one_thread
from benchmarks.core.dataset import Context
from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError
from benchmarks.harness import data_access
from benchmarks.harness.records import Record, new_record


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    profile: str
    fingerprint: str
    plugins: list[PluginPart] = field(default_factory=list)
    rehearsal: bool = False
    deterministic: bool = False

    @property
    def id(self) -> str:
        return self.spec.id(self.fingerprint)

    def failure(self, cause: str) -> Record:
        # Records are published, so they name no folder of the machine.
        cause = re.sub(r"(?<![\w:/])(?:\.{0,2}/[^\s/'\"]+)+/", "", cause)[:500]
        return self.record(status="failed", error=cause)

    def record(self, **content: object) -> Record:
        versions = provenance.versions()
        return new_record(self.spec, self.profile, self.fingerprint, **content, versions=versions)


def execute(
    job: Job,
    data_dir: Path,
    device: str = "cpu",
    checkpoints: Path | None = None,
    on_epoch: Callable[[int, dict[str, float]], None] | None = None,
) -> Record:
    device_type = torch.device(device).type
    checkpoint = checkpoints / f"{job.id}-{device_type}.pt" if checkpoints else None
    try:
        if checkpoints:
            checkpoints.mkdir(parents=True, exist_ok=True)
        spec, catalog = job.spec, catalog_with(job.plugins)
        dataset = catalog.dataset(spec.dataset)
        context = Context(
            data_access.locate(dataset, job.profile, data_dir),
            device,
            catalog.backbone(spec.settings.get("backbone")),
            catalog.method(spec.method) if TASKS[spec.task].trains else None,
            checkpoint,
            on_epoch,
            job.rehearsal,
        )
        with one_thread(), deterministic(job.deterministic):
            content = TASKS[spec.task].run(dataset, spec, context)
        content = json.loads(json.dumps(content, allow_nan=False))
        record = job.record(**content, device=device_type, processor=provenance.processor(device))
    except DivergedError as error:
        record = job.failure(str(error))
    except Exception as error:
        # The checkpoint stays: with more memory or disk, a retry goes on from it.
        return job.failure(_explain(error))
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return record


def spoils_worker(record: Record) -> bool:
    """After a CUDA error a process's context is dead, and its later runs would all fail."""
    return bool(re.search(r"CUDA error|CUBLAS_|CUDNN_|AcceleratorError", record.get("error", "")))


def _explain(error: Exception) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in text:
        return f"out of memory: {text}".removesuffix(": ")
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"
