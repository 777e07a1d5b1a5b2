"""`ShiftedRows` and `Centred` for cells that lie elsewhere."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from anypca._data.centred import Centred
from anypca._data.parted import PartedCells
from anypca._data.shifted_rows import ShiftedRows
from anypca._types import Array


@dataclass(frozen=True)
class PartedRows:
    cells: PartedCells
    shift: Array
    factors: Any = 1.0  # a column that scales the products' columns, after the shift

    def each(self, work: Callable[..., Array], *by_row: Array) -> Iterator[Array]:
        shift = self.shift

        def on_part(cells: Any, *own: Array) -> Array:
            return work(ShiftedRows.of(cells.matrix.astype(np.float64, copy=False), shift), *own)

        return self.cells.each(on_part, *by_row)

    def times(self, thin: Array) -> Array:
        thin = self.factors * thin
        return np.concatenate(list(self.each(lambda rows: rows.times(thin))))

    def transposed_times(self, thin: Array) -> Array:
        return self.factors * sum(self.each(ShiftedRows.transposed_times, thin))

    def squared_norms(self) -> Array:
        return np.concatenate(list(self.each(ShiftedRows.squared_norms)))


@dataclass(frozen=True)
class PartedCentred(Centred):
    """Its ``matrix`` is a `PartedCells`."""

    parted: PartedRows

    @classmethod
    def of(cls, matrix: Any, weights: Array) -> "PartedCentred":
        mean = matrix.margins(lambda x, _: x, weights)[1] / weights.sum()
        return cls(matrix, weights, mean, PartedRows(matrix, mean))

    @cached_property
    def rows(self) -> Any:
        return self.parted

    def covariance_times(self, thin: Array) -> Array:
        """In one pass, with nothing the size of the scores sent."""
        factors = self.parted.factors
        thin = factors * thin
        parts = self.parted.each(
            lambda rows, roots: rows.transposed_times(roots**2 * rows.times(thin)), self.roots
        )
        return factors * sum(parts)

    @cached_property
    def variances(self) -> Array:
        shift = self.parted.shift
        parts = self.matrix.each(
            lambda cells, weights: _squares(cells.matrix, weights, shift), self.weights
        )
        return np.ravel(self.parted.factors) ** 2 * sum(parts) / self.weights.sum()

    def covariance(self) -> Array:
        return self.covariance_times(np.eye(self.shape[1]))

    def scaled(self, factors: Array) -> "PartedCentred":
        rows = replace(self.parted, factors=self.parted.factors * factors[:, None])
        return replace(self, mean=self.mean * factors, parted=rows)


def _squares(matrix: Any, weights: Array, about: Array) -> Array:
    if not weights.any():
        return 0 * about
    return Centred(matrix.astype(np.float64, copy=False), weights, about).variances * weights.sum()
