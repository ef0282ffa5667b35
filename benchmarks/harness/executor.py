"""The `Executor` interface, and one that runs jobs in worker processes on this machine."""

import multiprocessing
import os
import signal
import threading
import typing
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness.jobs import Job, Result, discard_kept_records, execute

WORKER_DIED = "the worker process died: it ran out of memory, or was killed"
# By default glibc returns each step's tensors to the system, and page faults then slow the next.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**28}


class Executor(typing.Protocol):
    @property
    def workers(self) -> int:
        """How many jobs can run at once."""

    def submit(self, job: Job) -> bool:
        """Start the job, or return False if no worker is free."""

    def collect(self) -> list[Result]:
        """Wait a little, and return the result of each job that has ended."""

    def confirm_stored(self, ids: Collection[str]) -> None:
        """Let the workers delete their copies of these records."""

    def close(self) -> None:
        """Stop whatever still runs."""


class LocalExecutor:
    """Runs jobs in a process per device. Each has its own pool, so that one can die alone."""

    def __init__(self, devices: list[str], data_dir: Path, checkpoints: Path) -> None:
        self._devices, self._data_dir, self._checkpoints = devices, data_dir, checkpoints
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._running: dict[int, tuple[Job, Future[Result]]] = {}
        self.workers = len(devices)
        for name, size in _MALLOC.items():  # the workers inherit them
            os.environ.setdefault(name, str(size))

    def submit(self, job: Job) -> bool:
        slot = next((s for s in range(self.workers) if s not in self._running), None)
        if slot is None:
            return False
        if slot not in self._pools:
            context = multiprocessing.get_context("spawn")
            self._pools[slot] = ProcessPoolExecutor(1, context, initializer=_die_with_parent)
        place = (self._data_dir, self._devices[slot], self._checkpoints)
        try:
            with _interrupts_held():
                self._running[slot] = job, self._pools[slot].submit(execute, job, *place)
        except BrokenProcessPool:  # it died while idle
            del self._pools[slot]
            return self.submit(job)
        return True

    def collect(self) -> list[Result]:
        wait([future for _, future in self._running.values()], 1.0, FIRST_COMPLETED)
        results = []
        for slot, (job, future) in list(self._running.items()):
            if future.done():
                del self._running[slot]
                results.append(lost(job) if future.exception() else future.result())
                if results[-1].spoils_worker:
                    self._pools.pop(slot).shutdown()
        return results

    def confirm_stored(self, ids: Collection[str]) -> None:
        discard_kept_records(self._checkpoints, ids)

    def close(self) -> None:
        for worker in multiprocessing.active_children():
            worker.kill()
        for pool in self._pools.values():
            pool.shutdown()


def lost(job: Job) -> Result:
    """Return the result of a job whose worker died. Only a run that was alone takes the blame."""
    records = [job.failure(job.specs[0], WORKER_DIED)] if len(job.specs) == 1 else []
    return Result(job, records, spoils_worker=True)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Block Ctrl-C. A new worker inherits that, and so cannot be interrupted while it starts."""
    mask = getattr(signal, "pthread_sigmask", None)  # Windows has none
    before = mask(signal.SIG_BLOCK, [signal.SIGINT]) if mask else ()
    try:
        yield
    finally:
        if mask:
            mask(signal.SIG_SETMASK, before)


def _die_with_parent() -> None:
    """End this worker when its parent does, since after `kill -9` nobody else would."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
