"""How many threads there are, ours and BLAS's."""

from contextlib import AbstractContextManager
from functools import cache

from joblib import cpu_count
from threadpoolctl import ThreadpoolController


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes milliseconds


def one_blas_thread() -> AbstractContextManager[object]:
    return _native_pools().limit(limits=1, user_api="blas")


def thread_count(n_jobs: int | None) -> int:
    return max(1, cpu_count() + 1 + n_jobs) if n_jobs and n_jobs < 0 else n_jobs or 1
