"""The parameters of a linear link, with the rows' kept apart from the columns'."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from anypca._factors.side import Side
from anypca._types import Array


@dataclass(slots=True, eq=False)
class Factors:
    """To an optimiser it is one vector, so a gradient and a step have this form too.

    The rows' array may live elsewhere than the columns', such as on a GPU. The parts below are
    views, and writing to one changes the factors.
    """

    rows: Array  # each row's scores, then its intercept if that is free
    columns: Array  # each column's loadings, then its coefficients, in the column's own unit
    rank: int

    __array_ufunc__ = None  # makes a NumPy number leave its product with factors to __rmul__

    @property
    def scores(self) -> Array:
        return self.rows[:, : self.rank]

    @property
    def intercepts(self) -> Array:
        return self.rows[:, self.rank :]

    @property
    def loadings(self) -> Array:
        return self.columns[:, : self.rank]

    @property
    def coefficients(self) -> Array:
        return self.columns[:, self.rank :]

    def point_masses(self) -> tuple[Side, Side]:
        return Side.certain(self.rows, self.rank), Side.certain(self.columns, self.rank)

    def with_components(self, scores: Array, loadings: Array) -> "Factors":
        """These in place of its own, beside copies of its intercepts and coefficients."""
        rows = np.hstack([scores, self.intercepts])
        columns = np.hstack([loadings, self.coefficients])
        return Factors(rows, columns, loadings.shape[1]).map(np.ascontiguousarray)

    def take(self, components: Array) -> "Factors":
        return self.with_components(self.scores[:, components], self.loadings[:, components])

    def without_zero_components(self) -> "Factors":
        return self.take(np.flatnonzero(self.scores.any(axis=0) & self.loadings.any(axis=0)))

    def padded(self, rank: int) -> "Factors":
        """With zero components added, up to this rank."""
        padding = (0, 0), (0, rank - self.rank)
        return self.with_components(np.pad(self.scores, padding), np.pad(self.loadings, padding))

    def turn(self, rotation: Array) -> None:
        """In place. An orthogonal matrix leaves the link as it is."""
        for side in (self.scores, self.loadings):
            side[:] = side @ rotation + 0.0  # never minus zero

    def stretch(self, scales: Array) -> None:
        """In place, multiply each component's scores and divide its loadings."""
        self.scores[:] *= scales
        self.loadings[:] /= scales

    def map(self, function: Callable[[Array], Array]) -> "Factors":
        return Factors(function(self.rows), function(self.columns), self.rank)

    def copy(self) -> "Factors":
        return self.map(lambda side: side.copy())

    def astype(self, dtype: DTypeLike) -> "Factors":
        return self.map(lambda side: side.astype(dtype, copy=False))

    @property
    def size(self) -> int:
        return self.rows.size + self.columns.size

    def __matmul__(self, other: "Factors") -> float:
        return self.rows.ravel() @ other.rows.ravel() + self.columns.ravel() @ other.columns.ravel()

    def __add__(self, other: "Factors") -> "Factors":
        return Factors(self.rows + other.rows, self.columns + other.columns, self.rank)

    def __sub__(self, other: "Factors") -> "Factors":
        return Factors(self.rows - other.rows, self.columns - other.columns, self.rank)

    def __rmul__(self, number: float) -> "Factors":
        return Factors(number * self.rows, number * self.columns, self.rank)

    def __iadd__(self, other: "Factors") -> "Factors":
        self.rows += other.rows
        self.columns += other.columns
        return self
