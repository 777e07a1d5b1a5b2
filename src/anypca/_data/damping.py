"""Counts drawn in, so that neither a repeated word nor a long document has too much say."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from anypca._data.cells import Cells, LocalCells, SparseCells, sparse_matrix
from anypca._data.table import Table
from anypca._saved import Saved
from anypca._types import Array

# A row is divided by (its total + 0.3 of a typical one) to this power. Words in one document are
# not independent, so ten times as many tell far less than ten times as much.
_LENGTH_POWER, _ADDED_LENGTH = 0.4, 0.3


def log_counts(counts: Any) -> Any:
    """Returns log2(1 + count) of a CSR matrix. Hashed counts keep their signs."""
    values = _log_count(counts.data, counts.indices)
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


@dataclass(frozen=True)
class Damping(Saved):
    """Each row is damped on its own. It takes a table of one block of counts."""

    takes_logs: bool
    typical_total: float  # of a row, after any logarithms
    ratios: Array  # each column's mean, over its mean when damped
    _saved = "takes_logs", "typical_total", "ratios"

    @classmethod
    def learn(cls, table: Table, weights: Array, *, takes_logs: bool) -> Self:
        cells = table.blocks[0].cells
        totals = cells.column_totals(weights)
        logs = cells.column_sums(_log_count, weights) if takes_logs else totals
        self = cls(takes_logs, float(logs.sum() / weights.sum()), np.ones(len(totals)))
        damped = self.cells(cells).column_totals(weights)
        return replace(self, ratios=np.divide(totals, damped, out=self.ratios, where=damped > 0))

    def cells(self, cells: Cells) -> Cells:
        return cells.mapped(partial(_damped, self.takes_logs, self.typical_total))

    def table(self, table: Table) -> Table:
        (block,) = table.blocks
        return replace(table, blocks=[replace(block, cells=self.cells(block.cells))])


def _log_count(values: Array, _columns: Array) -> Array:
    return np.sign(values) * np.log2(1.0 + np.abs(values))


def _damped(takes_logs: bool, typical_total: float, cells: LocalCells) -> LocalCells:
    counts = sparse_matrix(cells).astype(np.float64)
    counts = log_counts(counts) if takes_logs else counts
    lengths = SparseCells(counts).row_totals() / typical_total
    scales = ((lengths + _ADDED_LENGTH) / (1 + _ADDED_LENGTH)) ** -_LENGTH_POWER
    values = (counts.data * scales.repeat(np.diff(counts.indptr))).astype(np.float32)
    return SparseCells(sparse.csr_array((values, counts.indices, counts.indptr), counts.shape))
