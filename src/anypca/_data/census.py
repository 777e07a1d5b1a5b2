"""What a fit asks of a large matrix of plain counts, from one pass and not from a dozen."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from anypca._compiled.jit import kernel
from anypca._types import Array


class Census(NamedTuple):
    """Of whole numbers of 0 or more, without gaps."""

    row_totals: Array
    column_totals: Array
    n_nonzero: Array  # in each column
    least_nonzero: Array
    highest: Array

    @classmethod
    def of(cls, matrix: Any) -> "Census | None":
        """None for any other values, and for a dense matrix."""
        if not sparse.issparse(matrix) or matrix.dtype == np.float16:
            return None
        by_row, by_column = np.zeros(matrix.shape[0]), np.zeros((matrix.shape[1], 4))
        by_column[:, 2] = np.inf
        are_counts = _count(matrix.indptr, matrix.indices, matrix.data, by_row, by_column)
        return cls(by_row, *by_column.T.copy()) if are_counts else None

    def above(self, other: "Census") -> "Census":
        return Census(
            np.concatenate([self.row_totals, other.row_totals]),
            self.column_totals + other.column_totals,
            self.n_nonzero + other.n_nonzero,
            np.minimum(self.least_nonzero, other.least_nonzero),
            np.maximum(self.highest, other.highest),
        )

    @property
    def lowest(self) -> Array:
        return np.where(self.n_nonzero < len(self.row_totals), 0, self.least_nonzero)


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
