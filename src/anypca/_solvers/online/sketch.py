"""The leading eigenpairs of a growing scatter matrix, with an account of what was dropped."""

from dataclasses import dataclass

import numpy as np

from anypca._solvers.online.rows import ShiftedRows
from anypca._types import Array

# The Gram route loses orthogonality in proportion to the spread of the values.
_SAFE_SPREAD = 1e6
_BLOCKS_BETWEEN_POLISHES = 256


@dataclass(frozen=True)
class Sketch:
    basis: Array
    values: Array  # falling
    trace: float = 0.0  # of the whole scatter matrix
    dropped: float = 0.0  # the most that the dropped parts can add to the top eigenvalues' sum
    n_blocks: int = 0

    @classmethod
    def empty(cls, n_columns: int) -> "Sketch":
        return cls(np.empty((n_columns, 0)), np.empty(0))

    def absorb(
        self, rows: ShiftedRows, inside: Array, size: int, rank: int, shrink: bool
    ) -> tuple["Sketch", Array]:
        """Add the rows' scatter and keep ``size`` pairs. Also returns all values before the cut.

        ``inside`` is the rows times the basis.
        """
        n_old, roots = len(self.values), np.sqrt(self.values)
        narrow = len(self.basis) <= n_old + rows.matrix.shape[0]
        if narrow:
            matrix = self.basis * self.values @ self.basis.T + rows.scatter()
        else:
            across = inside * roots
            matrix = np.block([[np.diag(self.values), across.T], [across, rows.gram()]])
        every, vectors = np.linalg.eigh(matrix)
        every, vectors, resolution = np.maximum(every[::-1], 0), vectors[:, ::-1], 1e-12
        # Squaring halves the digits, so an outlier or a huge column would erase the rest.
        direct = every[:rank][-1] < 1e-8 * every[0]
        if direct:
            factor = np.hstack([self.basis * roots, rows.dense().T])
            vectors, singular, _ = np.linalg.svd(factor, full_matrices=False)
            every, resolution = singular**2, 1e-22
        floor = every[size] if shrink and len(every) > size else 0.0
        n_kept = min(size, int((every - floor > resolution * every[0]).sum()))
        values, basis = every[:n_kept], np.ascontiguousarray(vectors[:, :n_kept])
        if not (narrow or direct):
            turn = basis / np.sqrt(values)
            basis = self.basis @ (roots[:, None] * turn[:n_old])
            rows.add_transposed_times(turn[n_old:], basis)
            due = (self.n_blocks + 1) % _BLOCKS_BETWEEN_POLISHES == 0
            if n_kept and (due or values[0] > _SAFE_SPREAD * values[-1]):
                basis, singular, _ = np.linalg.svd(basis * np.sqrt(values), full_matrices=False)
                values = singular**2
        removed = np.sort(np.append(np.full(n_kept, floor), every[n_kept:]))[::-1]
        trace = self.trace + float(rows.squared_norms().sum())
        dropped = self.dropped + float(removed[:rank].sum())
        return Sketch(
            basis, np.maximum(values - floor, 0), trace, dropped, self.n_blocks + 1
        ), every

    def regret_bounds(self, loss: float, rank: int) -> tuple[float, float]:
        """The scatter matrix is the sketch plus the dropped parts, and top sums are subadditive."""
        lower, rounding = loss - self.trace + float(self.values[:rank].sum()), 1e-11 * self.trace
        return lower - rounding, min(lower + self.dropped, loss) + rounding
