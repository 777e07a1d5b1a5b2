"""A Dask array's row blocks, held by its workers. Dask schedules the work, and recovers it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from anypca._data.cells import LocalCells, checked_cells
from anypca._data.partitioned import Result, Store
from anypca._threads import one_blas_thread


@cache
def _embedded_client() -> Any:
    """Threads and not processes, which would run an unguarded script again. Sweeps free the GIL."""
    from distributed import Client

    # Dask always opens a status port: on any free one, and for this machine only.
    status = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return Client(
        processes=False,
        scheduler_kwargs=status,
        worker_dashboard_address="127.0.0.1:0",
        set_as_default=False,
    )


def _client() -> Any:
    try:
        from distributed import get_client
    except ImportError:
        raise ImportError(
            "A Dask array needs anypca's 'dask' extra: pip install \".[dask]\"."
        ) from None
    try:
        return get_client()
    except ValueError:
        return _embedded_client()


def _as_part(block: Any) -> LocalCells:
    return checked_cells(block.tocsr() if hasattr(block, "tocsr") else block)


def _same(value: Any) -> Any:
    return value


def _apply(arguments: tuple[Any, ...], work: Callable[..., Result], cells: LocalCells) -> Result:
    return work(cells, *arguments)


class ClusterStore(Store):
    place, is_remote = "a Dask array", True

    def __init__(self, array: Any) -> None:
        if not hasattr(array, "chunks") or array.ndim != 2:
            raise ValueError("X must be a Dask array with rows and columns: see to_dask_array().")
        self._client = client = _client()
        from dask import delayed

        whole_rows = array if len(array.chunks[1]) == 1 else array.rechunk({1: -1})
        blocks = whole_rows.to_delayed(optimize_graph=False).ravel()
        self._parts = client.compute([delayed(_as_part)(block) for block in blocks])
        shapes = client.gather(client.map(np.shape, self._parts))  # a filter leaves them unknown
        self.edges, self.n_columns = np.cumsum([0, *(rows for rows, _ in shapes)]), shapes[0][1]

    def run(
        self, work: Callable[..., Result], jobs: dict[int, tuple[Any, ...]]
    ) -> Iterator[Result]:
        import dask

        # Arguments go in tasks, as scattered data could not be recovered after a worker's death.
        submit = partial(self._client.submit, pure=False)
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            common = submit(partial(_same, work))
            waiting = [
                submit(partial(_apply, own), common, self._parts[k]) for k, own in jobs.items()
            ]
        waiting.reverse()
        with one_blas_thread():  # for workers that are threads of this process
            while waiting:
                yield waiting.pop().result()
