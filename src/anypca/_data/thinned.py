"""Sparse cells of which a sweep visits only a sample."""

from typing import Any, NamedTuple, Self

import numpy as np

from anypca._data.cells import SparseCells
from anypca._types import Array


class Sample(NamedTuple):
    """A cell is drawn with the chance min(1, its row's rate x its column's), and counts 1 / that.

    Rows of one rate share their columns, so that a tile is still a product of matrices.
    """

    row_rates: Array  # few distinct values
    column_rates: Array
    # From 0 to 1. Sums are unbiased over a uniform phase. Without one, a row's columns are fixed.
    phase: float | None = None
    keeps_stored: bool = True  # whether only zeros are left out


class ThinnedCells(SparseCells):
    location, is_in_memory, is_thinned = "thinned", False, True

    def __init__(self, matrix: Any, sample: Sample) -> None:
        super().__init__(matrix)
        self.sample = sample

    def take_rows(self, rows: Array | slice) -> Self:
        sample = self.sample._replace(row_rates=self.sample.row_rates[rows])
        return type(self)(self.matrix[rows], sample)

    def take_columns(self, columns: Array) -> Self:
        if np.array_equal(columns, np.arange(self.shape[1])):
            return self
        sample = self.sample._replace(column_rates=self.sample.column_rates[columns])
        return type(self)(self.matrix[:, columns], sample)
