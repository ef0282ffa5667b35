"""Runs jobs on the workers of a Dask cluster, one at a time on each."""

import os
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.catalog.plugins import catalog_with
from benchmarks.common.provenance import code_digest
from benchmarks.core.escaping import say
from benchmarks.errors import UserError, load_extra
from benchmarks.harness import data_access
from benchmarks.harness.devices import gpu_workers
from benchmarks.harness.executor import lost
from benchmarks.harness.jobs import Job, Result, discard_kept_records, execute
from data_prep import DataError

# A lost worker is usually no fault of its run; a run that loses this many is stored as failed.
MOST_LOST_WORKERS = 3
_POLL_SECONDS = 0.1


@dataclass
class Worker:
    device: str = "cpu"
    gpu: str | None = None  # that device's UUID
    refusal: str | None = None  # why it runs nothing
    refused_data: dict[str, str] = field(default_factory=dict)


class ClusterExecutor:
    def __init__(self, address: str, device: str, memory_gb: float) -> None:
        distributed = load_extra("cluster")
        if device not in ("auto", "cpu", "cuda"):
            raise UserError("With --scheduler, --device is auto, cpu or cuda.")
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._device, self._memory_gb = device, memory_gb
        self._workers: dict[str, Worker] = {}
        self._running: dict[str, tuple[Job, Any]] = {}
        self._losses: Counter[str] = Counter()
        self._survey()
        if not self._workers:
            say("The cluster has no workers yet; waiting for one.")

    @property
    def workers(self) -> int:
        return sum(not worker.refusal for worker in self._workers.values())

    def submit(self, job: Job) -> bool:
        willing = [
            address
            for address, worker in self._workers.items()
            if not worker.refusal and job.dataset not in worker.refused_data
        ]
        if self._workers and not willing and not self._running:
            reasons = {
                worker.refusal or worker.refused_data[job.dataset]
                for worker in self._workers.values()
            }
            raise UserError(f"Every worker was refused: {'; '.join(sorted(reasons))}.")
        address = next((address for address in willing if address not in self._running), None)
        if address is None:
            return False
        device = self._workers[address].device
        future = self._client.submit(run_on_worker, job, device, workers=[address], pure=False)
        self._running[address] = job, future
        return True

    def collect(self) -> list[Result]:
        time.sleep(_POLL_SECONDS)
        self._survey()
        results = []
        for address, (job, future) in list(self._running.items()):
            if future.status != "pending" or address not in self._workers:
                del self._running[address]
                results.append(self._result(address, job, self._outcome(future)))
        return results

    def confirm_stored(self, ids: Collection[str]) -> None:
        with suppress(OSError):
            self._client.run(discard_on_worker, ids, on_error="ignore")

    def close(self) -> None:
        self._client.close()

    def _result(self, address: str, job: Job, outcome: Result | str | None) -> Result:
        if isinstance(outcome, Result):
            if outcome.spoils_worker and address in self._workers:
                self._restart(address)
            return outcome
        if isinstance(outcome, str):
            if address in self._workers:
                self._workers[address].refused_data[job.dataset] = outcome
            say(f"Refused the worker {address}: {outcome}.")
            return Result(job)
        self._losses.update(spec.key for spec in job.specs)
        if self._losses[job.specs[0].key] >= MOST_LOST_WORKERS:
            return lost(job)
        say(f"Lost the worker {address}; its runs go elsewhere.")
        return Result(job)

    def _restart(self, address: str) -> None:
        """Have the worker's nanny start a new one, which joins under another address."""
        self._workers[address] = Worker(refusal="a CUDA error has spoilt its process")
        say(f"Restarting the worker {address} after a CUDA error.")
        with suppress(KeyError, ValueError, OSError):  # it has just left, or it has no nanny
            self._client.restart_workers([address], timeout=60, raise_for_error=False)

    def _outcome(self, future: Any) -> Result | str | None:
        """Return the worker's answer, or None if it was lost with the worker."""
        try:
            return future.result(timeout=10) if future.status == "finished" else None
        except TimeoutError:
            return None
        finally:
            future.cancel()

    def _survey(self) -> None:
        """Forget the workers that have left, and examine those that have joined."""
        try:
            addresses = sorted(self._client.nthreads())
        except (OSError, AttributeError):
            raise UserError("Lost the Dask scheduler. Run the command again to go on.") from None
        self._workers = {a: worker for a, worker in self._workers.items() if a in addresses}
        new = [address for address in addresses if address not in self._workers]
        if not new:
            return
        answers = self._client.run(examine, self._memory_gb, workers=new, on_error="return")
        for address, answer in answers.items():
            worker = admit(answer, self._device, list(self._workers.values()))
            self._workers[address] = worker
            if worker.refusal:
                say(f"Refused the worker {address}: {worker.refusal}.")


def admit(answer: dict[str, Any] | Exception, device: str, others: list[Worker]) -> Worker:
    """Check a worker's code, and give it the least used GPU of its machine."""
    if isinstance(answer, Exception):
        return Worker(refusal=f"it cannot load AdaPRL ({type(answer).__name__}: {answer})")
    if answer["code"] != code_digest():
        return Worker(refusal=f"its code is {answer['code']}, and ours is {code_digest()}")
    if device == "cpu" or (device == "auto" and not answer["gpus"]):
        return Worker()
    users = Counter(other.gpu for other in others)
    free = [
        Worker(f"cuda:{number}", gpu)
        for number, (gpu, most) in enumerate(answer["gpus"].items())
        if users[gpu] < most
    ]
    return min(free, key=lambda x: users[x.gpu], default=Worker(refusal="it has no free GPU"))


def examine(memory_gb: float) -> dict[str, Any]:
    """Describe the worker that this runs on."""
    return {"code": code_digest(), "gpus": gpu_workers(memory_gb)}


def discard_on_worker(ids: Collection[str]) -> None:
    discard_kept_records(data_access.cache_dir() / "checkpoints", ids)


def run_on_worker(job: Job, device: str) -> Result | str:
    """Return the job's result, or the reason why this worker's data will not do."""
    dataset = catalog_with(job.plugins).dataset(job.dataset)
    data_dir = Path(os.environ.get("ADAPRL_DATA_DIR", "data"))
    try:
        files = data_access.locate(dataset, job.profile, data_dir)
        found = data_access.describe(dataset, job.profile, files)
    except (DataError, UserError, OSError) as error:
        return f"it cannot read {dataset.name} ({error})"
    if not found.matches(job.fingerprint):
        return f"its {dataset.name} data is {found.fingerprint}, and ours is {job.fingerprint}"
    return execute(job, data_dir, device, data_access.cache_dir() / "checkpoints")
