"""numba's compiler, with a cache on disk that may fail."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable)


class _OptionalCache(FunctionCache):
    """A cache that recompiles when it is damaged, and does not save when the disk is full."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling fails in many ways
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def jit(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where that is possible."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install with a read-only home, as in many containers
        compiled._cache = _OptionalCache(function)
    return compiled
