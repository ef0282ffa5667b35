from collections.abc import Callable
from typing import TypeVar

import numba

Function = TypeVar("Function", bound=Callable)


def jit(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where that is possible.

    numba notices an edit to the function's own file only, so after editing a function that another
    file calls, delete this folder's ``__pycache__``.
    """
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # a read-only install with a read-only home, as in many containers
        return numba.njit(nogil=True, error_model="numpy")(function)
