"""Sampled passes over one matrix, shared among the workers of a cluster that each hold a copy."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from anypca._data.table import Block
from anypca._data.thinned import Sample, ThinnedCells
from anypca._data.workers import Call, Workers, shared
from anypca._sweep.request import BlockRequest, RowResults
from anypca._sweep.sampled_pass import PanelWalker, added_in_pairs, planned_shares
from anypca._sweep.sweep import Sweep, lasting_sweep
from anypca._types import Array
from anypca.families import Family

_LEAST_COST = 3e7  # in cells of a tile; a lesser pass is done before its arrays could be sent


class SpreadSweep(Sweep):
    """It gives just what one process would, whatever the number of workers."""

    def __init__(self, workers: Workers, copies: list[Any], n_rows: int, n_threads: int) -> None:
        """Each of the ``copies`` has the ``matrix``, which has ``n_rows``."""
        super().__init__(lasting_sweep(n_threads).pool, n_threads)
        self._workers, self._copies, self._n_rows = workers, copies, n_rows
        self._is_spreading = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._workers, self._copies, self._n_rows, self.n_threads)

    @contextmanager
    def spreading(self) -> Iterator[None]:
        with self._workers.directing() if len(self._copies) > 1 else nullcontext():
            self._is_spreading = True
            try:
                yield
            finally:
                self._is_spreading = False

    def sampled_pass(self, block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
        assert isinstance(block.cells, ThinnedCells)
        if not self._is_spreading or block.cells.shape[0] != self._n_rows:
            return super().sampled_pass(block, request, results)
        shares, cost = planned_shares(self.each, block)
        # Runs of a power of 2 leave the pairs in which the shares are added as they are.
        length = 2 ** int(np.ceil(np.log2(max(len(shares) / len(self._copies), self.n_threads))))
        if cost < _LEAST_COST or length >= len(shares):
            return super().sampled_pass(block, request, results)
        common = shared((block.family, block.cells.sample, request))
        calls = [
            Call(_walk, copy, common, slice(first, first + length), self.n_threads)
            for copy, first in zip(self._copies, range(0, len(shares), length), strict=False)
        ]

        def column_sums() -> Iterator[list[Array]]:
            for rows, own, sums in self._workers.each(calls):
                for total, share in zip((results.loss, *results.sums), own, strict=True):
                    total[rows] += share
                yield [own.copy() for own in sums]  # a task's result is not ours to change

        return added_in_pairs(column_sums())


def _walk(
    copy: Any, common: tuple[Family, Sample, BlockRequest], run: slice, n_threads: int
) -> tuple[Array, list[Array], list[Array]]:
    """The rows of this run of the shares, their results, and the columns' sums."""
    (family, sample, request), sweep = common, lasting_sweep(n_threads)
    block = Block(family, ThinnedCells(copy.matrix, sample), np.arange(copy.matrix.shape[1]))
    shares = planned_shares(sweep.each, block)[0][run]
    results = RowResults.zeros(request.left, request.for_rows, request.dtype)
    sums = PanelWalker(sweep.each, block, request, results).walk(shares)
    rows = np.concatenate([panel.rows for share in shares for panel in share])
    return rows, [own[rows] for own in (results.loss, *results.sums)], sums
