"""A Dask array's row blocks, held by its workers. Dask schedules the work, and recovers it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import cache, cached_property, partial
from operator import itemgetter
from typing import Any
from uuid import uuid4

import numpy as np

from anypca._data.cells import LocalCells, checked_cells
from anypca._data.partitioned import Store
from anypca._data.workers import Call, Combine, Workers, tree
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


class ClusterWorkers(Workers):
    is_remote = True

    def __init__(self) -> None:
        """The client is that of the place where it is first used."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    @cached_property
    def client(self) -> Any:
        return _client()

    @property
    def n_threads(self) -> int:  # type: ignore[override]
        """Of one worker."""
        return int(min(self.client.nthreads().values(), default=1))

    def _submit(self, calls: Sequence[Call]) -> list[Any]:
        """Arguments go in tasks, as scattered data would be lost with a worker."""
        import dask
        from dask.task_spec import Task, TaskRef
        from distributed import Future

        token = uuid4().hex
        graph: dict[Any, Any] = {}
        places: dict[int, Any] = {}

        def as_argument(value: Any) -> Any:
            if isinstance(value, Future):
                return TaskRef(value.key)
            if not isinstance(value, Call):
                return value
            if id(value) not in places:
                arguments = list(map(as_argument, value.arguments))
                # The scheduler expects tasks of one name to take equally long.
                name = getattr(getattr(value.function, "func", value.function), "__name__", "take")
                key = f"anypca_{name.strip('_')}-{token}", len(graph)
                graph[key], places[id(value)] = Task(key, value.function, *arguments), TaskRef(key)
            return places[id(value)]

        keys = [as_argument(call).key for call in calls]
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return list(self.client.get(graph, keys, sync=False))

    def result(self, call: Any) -> Any:
        return self.keep(call).result()

    def keep(self, call: Call) -> Any:
        (future,) = self._submit([call])
        with one_blas_thread():  # for workers that are threads of this process
            if future.exception() is not None:
                future.result()
        return future

    def copies(self, kept: Any, most: int) -> list[Any]:
        submit = partial(self.client.submit, copy, kept, allow_other_workers=True, pure=False)
        return [submit(workers=[own]) for own in list(self.client.nthreads())[:most]] or [kept]

    def directing(self) -> AbstractContextManager[object]:
        from distributed import worker_client

        return worker_client()

    def each(self, calls: Sequence[Call]) -> Iterator[Any]:
        waiting = self._submit(calls)[::-1]
        with one_blas_thread():
            while waiting:
                yield waiting.pop().result()

    def total(self, calls: Sequence[Call], combine: Combine) -> Any:
        return self.result(tree(calls, combine))

    def split(
        self, calls: Sequence[Call], take: Callable[[int, Any], None], combine: Combine
    ) -> Any:
        firsts, seconds = ([Call(itemgetter(own), call) for call in calls] for own in (0, 1))
        for place, result in enumerate(self.each([*firsts, tree(seconds, combine)])):
            if place < len(calls):
                take(place, result)
        return result


def whole_rows(array: Any) -> Any:
    """The array in blocks that each have all its columns."""
    if not hasattr(array, "chunks") or array.ndim != 2:
        raise ValueError("X must be a Dask array with rows and columns: see to_dask_array().")
    return array if len(array.chunks[1]) == 1 else array.rechunk({1: -1})


def block_cells(block: Any) -> LocalCells:
    return checked_cells(block.tocsr() if hasattr(block, "tocsr") else block)


class ClusterStore(Store):
    place = "a Dask array"

    def __init__(self, array: Any) -> None:
        array = whole_rows(array)
        self.workers = workers = ClusterWorkers()
        client = workers.client
        from distributed import futures_of

        # Under Dask's own name, an earlier fit's blocks could stand in for a file that has changed.
        parts = array.map_blocks(block_cells, name=f"cells-{uuid4().hex}", meta=np.empty((0, 0)))
        futures = futures_of(client.persist(parts, optimize_graph=False))
        self._parts = sorted(futures, key=lambda future: future.key[1])
        # A filter leaves them unknown.
        shapes = workers.total([Call(_shapes, part) for part in self._parts], list.__add__)
        self.edges, self.n_columns = np.cumsum([0, *(rows for rows, _ in shapes)]), shapes[0][1]

    def part(self, number: int) -> Any:
        return self._parts[number]


def _shapes(cells: LocalCells) -> list[tuple[int, int]]:
    return [cells.shape]
