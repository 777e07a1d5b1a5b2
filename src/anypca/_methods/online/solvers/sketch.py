"""The leading eigenpairs of a scatter matrix: sketched as it grows, or exact in hindsight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from anypca._data.centred import Centred, ShiftedRows
from anypca._numerics.svd import leading_axes
from anypca._saved import Saved
from anypca._types import Array

# The Gram route loses orthogonality in proportion to the spread of the values.
_SAFE_SPREAD = 1e6
_BLOCKS_BETWEEN_POLISHES = 256
# Rounding in the frame is magnified by the condition number of the turn.
_SAFE_CONDITION = 100


@dataclass(frozen=True)
class Sketch(Saved):
    """The basis is ``frame @ turn``, so that most blocks need not rotate a tall matrix."""

    frame: Array
    turn: Array
    values: Array  # falling
    trace: float = 0.0  # of the whole scatter matrix
    dropped: float = 0.0  # the most that the dropped parts can add to the top eigenvalues' sum
    n_blocks: int = 0

    @classmethod
    def empty(cls, n_columns: int) -> "Sketch":
        return cls(np.empty((n_columns, 0)), np.eye(0), np.empty(0))

    @cached_property
    def basis(self) -> Array:
        return self.leading(len(self.values))

    def leading(self, n_directions: int) -> Array:
        return self.frame @ self.turn[:, :n_directions]

    def coordinates(self, rows: ShiftedRows) -> Array:
        return rows.times(self.frame) @ self.turn

    def absorb(
        self, rows: ShiftedRows, inside: Array, size: int, rank: int, shrink: bool
    ) -> tuple["Sketch", Array]:
        """Add the rows' scatter and keep ``size`` pairs. Also returns all values before the cut.

        ``inside`` is the rows' coordinates.
        """
        roots = np.sqrt(self.values)
        narrow = len(self.frame) <= len(roots) + rows.matrix.shape[0]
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
        values, frame, turn = every[:n_kept], vectors[:, :n_kept], np.eye(n_kept)
        if not (narrow or direct):
            frame, turn = self._combined(rows, frame / np.sqrt(values))
            due = (self.n_blocks + 1) % _BLOCKS_BETWEEN_POLISHES == 0
            if n_kept and (due or values[0] > _SAFE_SPREAD * values[-1]):
                factor = frame @ (turn * np.sqrt(values))
                frame, singular, _ = np.linalg.svd(factor, full_matrices=False)
                values, turn = singular**2, np.eye(n_kept)
        removed = np.sort(np.append(np.full(n_kept, floor), every[n_kept:]))[::-1]
        sketch = Sketch(
            np.ascontiguousarray(frame),
            turn,
            np.maximum(values - floor, 0),
            self.trace + rows.sum_of_squares,
            self.dropped + float(removed[:rank].sum()),
            self.n_blocks + 1,
        )
        return sketch, every

    def _combined(self, rows: ShiftedRows, recipe: Array) -> tuple[Array, Array]:
        """A frame and a turn for ``[basis * sqrt(values), rows.T] @ recipe``."""
        n_old, n_kept = len(self.values), recipe.shape[1]
        turn = self.turn @ (np.sqrt(self.values)[:, None] * recipe[:n_old])
        if n_old == n_kept > 0:
            singular = np.linalg.svd(turn, compute_uv=False)
            if _SAFE_CONDITION * singular[-1] > max(singular[0], 1):
                frame = rows.transposed_times(recipe[n_old:] @ np.linalg.inv(turn))
                frame += self.frame
                return frame, turn
        frame = rows.transposed_times(recipe[n_old:])
        frame += self.frame @ turn
        return frame, np.eye(n_kept)

    def regret_bounds(self, loss: float, rank: int) -> tuple[float, float]:
        """The scatter matrix is the sketch plus the dropped parts, and top sums are subadditive."""
        lower, rounding = loss - self.trace + float(self.values[:rank].sum()), 1e-11 * self.trace
        return lower - rounding, min(lower + self.dropped, loss) + rounding


def least_loss(X: Any, rank: int, center: bool) -> float:
    """Return the loss of the best fixed subspace, by a second pass over the rows."""
    data = Centred.of(X, np.ones(X.shape[0]))
    if not center:
        data = Centred(data.matrix, data.weights, np.zeros(X.shape[1]))
    axes = leading_axes(data, rank, np.random.RandomState(0), exact=True)
    return X.shape[0] * float(axes.total - axes.variances.sum())
