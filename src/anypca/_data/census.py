"""What a fit asks of a large matrix of plain counts, from one pass and not from a dozen."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from anypca._compiled.jit import kernel
from anypca._types import Array


class Census(NamedTuple):
    """Of whole numbers of 0 or more, without gaps."""

    row_totals: Array | None  # None for a cluster's cells, whose rows stay there
    column_totals: Array
    n_nonzero: Array  # in each column
    least_nonzero: Array
    highest: Array
    n_rows: int

    @classmethod
    def of(cls, matrix: Any) -> "Census | None":
        """None for any other values, and for a dense matrix."""
        if not sparse.issparse(matrix) or matrix.dtype == np.float16:
            return None
        by_row, by_column = np.zeros(matrix.shape[0]), np.zeros((matrix.shape[1], 4))
        by_column[:, 2] = np.inf
        are_counts = _count(matrix.indptr, matrix.indices, matrix.data, by_row, by_column)
        totals, n_nonzero, least, highest = by_column.T.copy()
        return cls(by_row, totals, n_nonzero, least, highest, len(by_row)) if are_counts else None

    def above(self, other: "Census") -> "Census":
        first, second = self.row_totals, other.row_totals
        return Census(
            None if first is None or second is None else np.concatenate([first, second]),
            self.column_totals + other.column_totals,
            self.n_nonzero + other.n_nonzero,
            np.minimum(self.least_nonzero, other.least_nonzero),
            np.maximum(self.highest, other.highest),
            self.n_rows + other.n_rows,
        )

    @property
    def lowest(self) -> Array:
        return np.where(self.n_nonzero < self.n_rows, 0, self.least_nonzero)


@kernel
def _count(pointers: Array, indices: Array, values: Array, by_row: Array, by_column: Array) -> bool:
    for row in range(len(by_row)):
        total = 0.0
        for cell in range(np.uintp(pointers[row]), np.uintp(pointers[row + 1])):
            column, value = np.uintp(indices[cell]), np.float64(values[cell])
            if not (0 <= value < np.inf and value == np.floor(value)):
                return False
            if value:
                total += value
                by_column[column, 0] += value
                by_column[column, 1] += 1
                by_column[column, 2] = min(by_column[column, 2], value)
                by_column[column, 3] = max(by_column[column, 3], value)
        by_row[row] = total
    return True
