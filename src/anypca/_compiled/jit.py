"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, as a serial function that releases the GIL.

    Threads are ours, because numba's ``parallel=True`` kills forked children.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable folder for its cache
        return numba.njit(**options)(function)


def inlined(function: Function) -> Function:
    """Mark a function as a part of the kernels that call it."""
    register_jitable(forceinline=True, error_model="numpy")(function)
    return function
