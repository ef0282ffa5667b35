"""What runs jobs: here, one process per slot on this machine."""

import multiprocessing
import os
import signal
import threading
import typing
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness.jobs import Job, execute, spoils_worker
from benchmarks.harness.records import Record

WORKER_DIED = "the worker process died: it ran out of memory, or was killed"


class Executor(typing.Protocol):
    def submit(self, job: Job) -> bool:
        """Start the job, or return False if there is no room for it now."""

    def collect(self) -> list[Record]:
        """Wait a little, and return one record for each job that has ended."""

    def close(self) -> None:
        """Stop whatever still runs."""


class LocalExecutor:
    """Each slot has a pool of its own, so a run that kills its process fails alone."""

    def __init__(self, devices: list[str], data_dir: Path, checkpoints: Path) -> None:
        self._devices, self._data_dir, self._checkpoints = devices, data_dir, checkpoints
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._running: dict[int, tuple[Job, Future[Record]]] = {}

    def submit(self, job: Job) -> bool:
        slot = next((s for s in range(len(self._devices)) if s not in self._running), None)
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

    def collect(self) -> list[Record]:
        wait([future for _, future in self._running.values()], 1.0, FIRST_COMPLETED)
        records = []
        for slot, (job, future) in list(self._running.items()):
            if future.done():
                del self._running[slot]
                died = future.exception() is not None
                records.append(job.failure(WORKER_DIED) if died else future.result())
                if died or spoils_worker(records[-1]):
                    self._pools.pop(slot).shutdown()
        return records

    def close(self) -> None:
        for worker in multiprocessing.active_children():
            worker.kill()
        for pool in self._pools.values():
            pool.shutdown()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A new worker inherits the blocked signal, so that Ctrl-C cannot end it while it starts."""
    mask = getattr(signal, "pthread_sigmask", None)  # Windows has none
    before = mask(signal.SIG_BLOCK, [signal.SIGINT]) if mask else ()
    try:
        yield
    finally:
        if mask:
            mask(signal.SIG_SETMASK, before)


def _die_with_parent() -> None:
    """After `kill -9` nobody can store a worker's result, or stop it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
