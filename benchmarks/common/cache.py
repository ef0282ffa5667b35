"""Caches: the latest data set in memory, and slow arrays in the user's cache directory."""

import hashlib
import io
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
from filelock import FileLock, Timeout

from adaprl.files import atomic_write
from benchmarks.core.escaping import say

CHUNK_ROWS = 256
Arguments = ParamSpec("Arguments")
Loaded = TypeVar("Loaded")
_latest: dict[Any, Any] = {}


def keep_latest(load: Callable[Arguments, Loaded]) -> Callable[Arguments, Loaded]:
    """Cache the latest result of all decorated loaders, since two data sets may not fit in memory.

    The cache is emptied before the next load.
    """

    @wraps(load)
    def cached(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Loaded:
        key = (load, args, tuple(kwargs.items()))
        if key not in _latest:
            forget_latest()
            _latest[key] = load(*args, **kwargs)
        return _latest[key]

    return cached


def forget_latest() -> None:
    _latest.clear()


def cached_rows(
    cache_dir: Path, made_from: str, count: int, compute: Callable[[range], np.ndarray], what: str
) -> np.ndarray:
    """Return ``compute(range(count))``, cached on disk in chunks under a hash of `made_from`.

    An interrupted computation goes on where it stopped, and several processes share the work.
    """
    folder = cache_dir / "rows" / hashlib.sha256(made_from.encode()).hexdigest()[:20]
    folder.mkdir(parents=True, exist_ok=True)
    chunks = {
        folder / f"{start:09}.npy": range(start, min(start + CHUNK_ROWS, count))
        for start in range(0, count, CHUNK_ROWS)
    }
    # First take the chunks that nobody is working on, then wait for the others.
    for timeout in (0, -1):
        for path, rows in chunks.items():
            try:
                with FileLock(path.with_suffix(".lock"), timeout=timeout):
                    if not path.exists():
                        _store(path, compute(rows))
                        if len(chunks) > 2:
                            say(f"  {what}: {rows.stop:,} of {count:,}")
            except Timeout:
                continue
    return np.concatenate([np.load(path, mmap_mode="r") for path in chunks])


def _store(path: Path, rows: np.ndarray) -> None:
    content = io.BytesIO()
    np.save(content, rows)
    atomic_write(path, content.getvalue())
