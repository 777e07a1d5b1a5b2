"""Which cells are worth visiting: those whose means may be large."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.cells import sparse_matrix
from anypca._data.table import Table
from anypca._data.thinned import Sample, ThinnedCells
from anypca._factors.plan.sizes import stored_shares
from anypca._types import Array

# From this share of stored cells, a column costs less in the tiles than cell by cell.
_DENSE_SHARE = 0.125
_FEW_COUNTS = 0.1  # of a typical total, which even an empty row's zeros are worth


def _lengths(vectors: Array) -> Array:
    """A long vector meets the few that point its way in cells of huge means."""
    squares = np.einsum("ij,ij->i", vectors, vectors)
    return 1 + squares / (squares.mean() + 1e-30)


def row_rates(totals: Array, means: Array, scores: Array | None = None) -> Array:
    """Returns powers of 2, about 1 for a typical row. Without scores, each is the row's alone."""
    sizes = np.abs(totals) / (np.abs(means).sum() + 1e-300) + _FEW_COUNTS
    if scores is not None:
        sizes *= _lengths(scores) / 2
    return 2 ** np.clip(np.rint(np.log2(sizes)), -2, 6)


def column_rates(
    means: Array, loadings: Array, n_drawn: float, *, for_rows: bool, keeps_stored: bool = True
) -> Array:
    """Makes a row of rate 1 draw about ``n_drawn`` columns, beside any that are dense.

    A row's sums are most accurate if the rates follow the cells' means. Unless they are all that
    counts (``for_rows``), the rates follow the square root, to give rare columns' sums their due.
    """
    sizes = np.abs(means) + 1e-3 * np.abs(means).mean() + 1e-300
    sizes = (sizes * _lengths(loadings) ** 2) ** (1 if for_rows else 0.5)
    is_dense = keeps_stored & (stored_shares(means) > _DENSE_SHARE)
    if n_drawn >= (~is_dense).sum() / 2:  # the stored cells would take all that is saved
        return np.full(len(means), np.inf)
    rates = np.where(is_dense, 0, sizes / sizes.mean() * n_drawn / len(means))
    for _ in range(4):
        rates *= n_drawn / np.minimum(rates, 1).sum()
    return np.where(is_dense, np.inf, rates)


def thinned(table: Table, sample: Sample) -> Table:
    """Takes a table of one block, in memory."""
    (block,) = table.blocks
    return Table([replace(block, cells=ThinnedCells(sparse_matrix(block.cells), sample))])


def narrowed(matrix: Any) -> Any:
    """Returns it in float32 if that loses nothing, which a sampled pass need not convert."""
    narrow = matrix.data.astype(np.float32, copy=False)
    if not np.array_equal(narrow, matrix.data, equal_nan=True):
        return matrix
    return sparse.csr_array((narrow, matrix.indices, matrix.indptr), matrix.shape)
