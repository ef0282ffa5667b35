"""What makes a run repeat."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits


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


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """A GPU then repeats its results, more slowly; an operation that cannot is an error."""
    if not wanted or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
