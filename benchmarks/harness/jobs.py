"""A job is a spec with what a worker needs to run it; executing one always gives a record."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name

import torch
from threadpoolctl import threadpool_limits

from adaprl.training import DivergedError
from benchmarks.harness import data_access, provenance
from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.plugins import Plugin
from benchmarks.harness.records import Record, new_record
from benchmarks.harness.spec import RunSpec
from benchmarks.harness.training_run import Context

# Each is a pure function from a spec and a context to the contents of a record.
TASKS = {
    "train": "benchmarks.harness.training_run:run_training",
    "reference": "benchmarks.studies.references:run_references",
    "pdl": "benchmarks.studies.pdl:run_cross_validation",
    "abtest": "benchmarks.studies.online_test:run_analysis",
    "timing": "benchmarks.speed.sparsity:run_timing",
}


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    profile: str
    fingerprint: str
    plugins: list[Plugin] = field(default_factory=list)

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
        files = data_access.locate(DATASETS[job.spec.dataset], job.profile, data_dir)
        task = resolve_name(TASKS[job.spec.task])
        with one_thread():
            content = task(job.spec, Context(files, device, checkpoint, job.plugins, on_epoch))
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


@contextmanager
def one_thread() -> Iterator[None]:
    """Results then do not depend on the core count, and parallel runs do not fight."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Weight decay drives unused weights into the denormal range, where a CPU crawls.
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def _explain(error: Exception) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in text:
        return f"out of memory: {text}".removesuffix(": ")
    return f"{type(error).__name__}: {text}"
