"""The sweep: on this process's cores, or wherever a block's cells are."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.cells import Cells, LocalCells
from anypca._data.partitioned import PartitionedCells
from anypca._data.table import Block, Table
from anypca._device.choice import explaining_device_memory
from anypca._sweep.compiled_pass import walker
from anypca._sweep.request import (
    NO_PRODUCTS,
    BlockRequest,
    LinkVariance,
    Products,
    RowResults,
    Swept,
    rounding_error,
)
from anypca._sweep.sampled_pass import PanelWalker, planned_shares
from anypca._threads import one_blas_thread, thread_count
from anypca._types import Array
from anypca.families import Family

# With less work than this, handing it to a thread costs more than it saves.
_CELLS_PER_THREAD = 1 << 17
_ALL = slice(None)


def over_parts(block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
    """Add to the rows' results, and return the columns' sums."""
    assert isinstance(block.cells, PartitionedCells)
    # The compiled pass would narrow these anyway, and doing it first halves what is sent.
    dtype = np.float64 if type(block.family)._formula is None else request.dtype
    right, *for_rows = (np.asarray(one, dtype) for one in (request.right, *request.for_rows))
    by_row, variance = [request.left, *request.for_columns], request.variance
    if variance is not None:
        by_row.append(variance.left)
        variance = variance._replace(left=right[:0], right=np.asarray(variance.right, dtype))
    if block.cells.workers.is_remote:
        by_row = [np.asarray(one, dtype) for one in by_row]
    offset = request.offset
    if offset is not None and offset.shape[1] != len(block.columns):
        offset = offset[:, block.columns]
    common = BlockRequest(right[:0], right, tuple(for_rows), (), None, request.dtype, variance)

    def take(rows: slice, own: RowResults) -> None:
        for total, share in zip((results.loss, *results.sums), (own.loss, *own.sums), strict=True):
            total[rows] += share

    work = partial(_on_part, block.family, common)
    return block.cells.split(work, take, _added, offset, *by_row)


def _added(one: list[Array], other: list[Array]) -> list[Array]:
    return list(map(np.add, one, other))


def _on_part(
    family: Family,
    common: BlockRequest,
    cells: LocalCells,
    offset: Array | None,
    left: Array,
    *by_row: Array,
) -> tuple[RowResults, list[Array]]:
    variance = common.variance and common.variance._replace(left=by_row[2])
    request = common._replace(left=left, for_columns=by_row[:2], offset=offset, variance=variance)
    results = RowResults.zeros(left, request.for_rows, request.dtype)
    block = Block(family, cells, np.arange(cells.shape[1]))
    with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
        return results, walker(block, request).walk(slice(0, len(left)), results)


Result = TypeVar("Result")
Shares = Iterable[list[Array]]  # of the columns' sums of the gradient and of the curvature


class Sweep:
    """Walks over a table's cells with a number of threads. Get one from `open_sweep`."""

    def __init__(self, pool: ThreadPoolExecutor, n_threads: int, is_brief: bool = False) -> None:
        """One that ``is_brief`` makes a pass or two, and so is not worth compiling for."""
        self.pool, self.n_threads, self.is_brief = pool, n_threads, is_brief

    def __reduce__(self) -> tuple[Any, ...]:
        return lasting_sweep, (self.n_threads,)

    def share_out(self, work: Callable[[slice], Result], n_items: int, cost: int) -> list[Result]:
        """Give each thread one run of the items. ``cost`` is the whole job's, in cells."""
        n_parts = max(1, min(self.n_threads, n_items, cost // _CELLS_PER_THREAD))
        if n_parts == 1:
            return [work(slice(0, n_items))]
        edges = [n_items * part // n_parts for part in range(n_parts + 1)]
        return list(self.pool.map(work, [slice(start, stop) for start, stop in pairwise(edges)]))

    def each(self, work: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
        """`map`, in threads."""
        return map(work, items) if self.n_threads == 1 else self.pool.map(work, items)

    def share_rows(
        self, work: Callable[[slice], Result], cells: Cells, dearness: int = 1
    ) -> list[Result]:
        """Cells that are not on this CPU share their work out themselves.

        ``dearness`` is a cell's cost over the usual one.
        """
        n_rows, n_columns = cells.shape
        if not cells.is_in_memory:
            return [work(_ALL)]
        return self.share_out(work, n_rows, n_rows * n_columns * dearness)

    def sampled_pass(self, block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
        """Add to the rows' results, and return the columns' sums."""
        shares = planned_shares(self.each, block)[0]
        return PanelWalker(self.each, block, request, results).walk(shares)

    def spreading(self) -> AbstractContextManager[None]:
        """Meanwhile, a cluster's sweep may hand work to other workers."""
        return nullcontext()

    def __call__(
        self,
        table: Table,
        left: Array,
        right: Array,
        *,
        gradient: Products = NO_PRODUCTS,
        curvature: Products = NO_PRODUCTS,
        dtype: DTypeLike = np.float64,
        variance: LinkVariance | None = None,
    ) -> Swept:
        """Evaluate the link ``left @ right.T`` plus the table's offset.

        Tiles and products are computed in ``dtype``; the tiles' losses are added up in float64.
        Row weights are the caller's to apply.
        """
        n_rows, n_columns = table.shape
        for by_row, by_column, *_ in filter(None, [(left, right), variance]):
            if (len(by_row), *by_column.shape) != (n_rows, n_columns, by_row.shape[1]):
                raise ValueError("The factors do not fit the table.")  # kernels check no bounds
        if variance is not None and not variance.left.shape[1]:
            variance = None
        wanted = gradient, curvature
        for_rows = tuple(np.empty((n_columns, 0)) if u is None else u for u, _ in wanted)
        for_columns = tuple(np.empty((n_rows, 0)) if v is None else v for _, v in wanted)
        rows = RowResults.zeros(left, for_rows, dtype)
        column_sums = [np.zeros((n_columns, v.shape[1]), dtype, like=left) for v in for_columns]
        with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
            for block in table.blocks:
                own = slice(None) if len(table.blocks) == 1 else block.columns
                factor = right[own]
                thin = tuple(factor if u is right else u[own] for u in for_rows)
                spread = variance and variance._replace(right=variance.right[own])
                request = BlockRequest(
                    left, factor, thin, for_columns, table.cell_offset, dtype, spread
                )
                for shares in _PASSES[block.cells.location](self, block, request, rows):
                    for total, share in zip(column_sums, shares, strict=True):
                        total[own] += share
        slopes, curvatures = map(Products, rows.sums, column_sums)
        return Swept(rows.loss, slopes, curvatures, rounding_error(dtype))


def _in_memory(sweep: Sweep, block: Block, request: BlockRequest, rows: RowResults) -> Shares:
    own = walker(block, request, is_alone=sweep.is_brief)

    def walk(part: slice) -> list[Array]:
        with np.errstate(all="ignore"):  # each thread has a setting of its own
            return own.walk(part, rows)

    # Full covariances make the thin matrices so wide that even a narrow block is worth sharing.
    width = sum(thin.shape[1] for thin in (*request.for_rows, *request.for_columns))
    return sweep.share_rows(walk, block.cells, 1 + width // 40 * (request.variance is not None))


def _on_gpu(_sweep: Sweep, block: Block, request: BlockRequest, rows: RowResults) -> Shares:
    from anypca._sweep.gpu import on_gpu  # PyTorch is optional, and slow to import

    return [on_gpu(block, request, rows)]


# A pass for each `Cells.location`. It adds to the rows' results, and gives the columns' sums.
_PASSES: dict[str, Callable[[Sweep, Block, BlockRequest, RowResults], Shares]] = {
    "memory": _in_memory,
    "parts": lambda _sweep, block, request, rows: [over_parts(block, request, rows)],
    "thinned": lambda sweep, block, request, rows: [sweep.sampled_pass(block, request, rows)],
    "gpu": _on_gpu,
}


@cache
def lasting_sweep(n_threads: int) -> Sweep:
    """For a cluster's worker, where it serves several calls. Its threads start when it is used."""
    return Sweep(ThreadPoolExecutor(n_threads), n_threads)


ONE_THREAD = lasting_sweep(1)


@contextmanager
def open_sweep(n_jobs: int | None, *, is_brief: bool = False) -> Iterator[Sweep]:
    """Start the threads, and hold BLAS to one of its own meanwhile so that they do not compete."""
    n_threads = thread_count(n_jobs)
    with one_blas_thread(), explaining_device_memory(), ThreadPoolExecutor(n_threads) as pool:
        yield Sweep(pool, n_threads, is_brief)
