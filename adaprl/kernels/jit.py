from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable)


class _OptionalCache(FunctionCache):
    """A damaged cache or a full disk costs a compilation, and no more."""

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
    """Compile on first call, and keep the machine code on disk where that is possible.

    numba notices an edit to the function's own file only, so after editing a function that another
    file calls, delete this folder's ``__pycache__``.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install with a read-only home, as in many containers
        compiled._cache = _OptionalCache(function)
    return compiled
