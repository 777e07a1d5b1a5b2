"""How many threads there are, ours and BLAS's."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_LEAVES_BLAS = ContextVar("leaves_blas", default=False)


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes milliseconds


def one_blas_thread() -> AbstractContextManager[object]:
    return nullcontext() if _LEAVES_BLAS.get() else _native_pools().limit(limits=1, user_api="blas")


@contextmanager
def leaving_blas() -> Iterator[None]:
    """For work in several of another library's threads, which would restore each other's limit."""
    earlier = _LEAVES_BLAS.set(True)
    try:
        yield
    finally:
        _LEAVES_BLAS.reset(earlier)


def thread_count(n_jobs: int | None) -> int:
    """Negative numbers count back from the cores, or from OMP_NUM_THREADS if that is less.

    joblib sets that variable in its workers, so that together they do not take more than all.
    """
    if n_jobs is None or n_jobs >= 0:
        return n_jobs or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = min(cpu_count(), int(limit) if limit.isdecimal() and int(limit) else cpu_count())
    return max(1, cores + 1 + n_jobs)
