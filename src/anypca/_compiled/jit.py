"""The one way in which kernels are compiled. numba, which is slow to import, comes in on first use.

numba keeps one index for all of a function's variants, and numbers their files without a lock. Two
processes that compile at once can then leave one variant's code under another's name. It also sees
edits to a kernel's own file only. So each variant is given to numba as a function of its own, whose
name is a digest of all that decides its machine code.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_LOCK = threading.Lock()


def kernel(function: Any) -> Callable[..., Any]:
    """Compile on first use, as a serial function that releases the GIL.

    Threads are ours, because numba's ``parallel=True`` kills forked children.
    """
    by_layout: dict[Any, Any] = {}
    by_types: dict[Any, Any] = {}

    def call(*arguments: Any) -> Any:
        if (layout := _layout(arguments)) not in by_layout:
            import numba

            with _LOCK:
                if (types := numba.typeof(arguments).types) not in by_types:
                    by_types[types] = _variant(function, types)
            by_layout[layout] = by_types[types]
        return by_layout[layout](*arguments)

    return call


def _layout(value: Any) -> Any:
    """Tells apart whatever numba's types do, and is many times quicker to find."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return tuple(map(_layout, value)) if isinstance(value, tuple) else type(value)


def _variant(function: FunctionType, types: tuple[Any, ...]) -> Any:
    import numba
    from llvmlite import binding

    processor = binding.get_host_cpu_name(), numba.config.CPU_NAME, numba.config.CPU_FEATURES
    building_blocks = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    code = building_blocks, list(_all_that_it_runs(function, set()))
    facts = types, processor, code, numba.__version__
    own = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    own.__qualname__ = _digest(function, facts)
    try:
        return numba.njit([types], cache=True, **_OPTIONS)(own)
    except (RuntimeError, OSError):  # there is no folder in which the cache can be written
        return numba.njit([types], **_OPTIONS)(own)


def _digest(function: FunctionType, facts: object) -> str:
    return f"{function.__name__}_{hashlib.sha256(repr(facts).encode()).hexdigest()[:20]}"


def _all_that_it_runs(value: Any, seen: set[int]) -> Iterator[object]:
    """The bytecode and the constants of a function, and of the functions that it names."""
    if isinstance(value, int | float | str | np.generic | np.ndarray):
        yield np.asarray(value).tolist()
    elif isinstance(value, tuple):
        for part in value:
            yield from _all_that_it_runs(part, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _all_that_it_runs(value.co_consts, seen)
    elif isinstance(value, FunctionType) and id(value) not in seen:
        seen.add(id(value))
        codes = value.__code__, *value.__code__.co_consts
        names = [name for code in codes if isinstance(code, CodeType) for name in code.co_names]
        named = [value.__globals__.get(name) for name in names]
        modules = [own for own in named if isinstance(own, ModuleType) and own is not np]
        named += [vars(module).get(name) for module in modules for name in names]
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        yield from _all_that_it_runs((value.__code__, value.__defaults__, *named, *enclosed), seen)


def part_of_kernels(function: Any, *, inline: bool = False) -> Any:
    """For a function that only kernels call. It is cached within theirs."""
    from numba.extending import register_jitable

    if "<locals>" in function.__qualname__:
        # numba's key for a kernel holds the pickles of what it encloses. That of a local function
        # differs from process to process, and that of a name does not.
        name = _digest(function, list(_all_that_it_runs(function, set())))
        globals()[name] = function
        function.__module__, function.__qualname__ = __name__, name
    return register_jitable(forceinline=inline, error_model="numpy")(function)
