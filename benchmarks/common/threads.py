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
