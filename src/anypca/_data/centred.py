"""Rows less a shift, as products with thin matrices, so that sparse rows stay sparse."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dger

from anypca._data.partitioned import PartitionedCells
from anypca._types import Array

_CHUNK_CELLS = 1 << 19
# A mean of up to this many standard deviations costs an uncentred product under 5 digits.
_HARMLESS_MEAN = 100


@dataclass(frozen=True)
class ShiftedRows:
    matrix: Any
    shift: Array | None  # None where it has been subtracted already

    @classmethod
    def of(cls, rows: Any, shift: Array) -> "ShiftedRows":
        if not sparse.issparse(rows):
            return cls(rows - shift, None)
        if not shift.any():
            return cls(rows, None)
        # A column that is far from zero is stored in every row. Shifting it here fills in nothing,
        # and spares the products a cancellation.
        full = np.bincount(rows.indices, minlength=len(shift)) == rows.shape[0]
        values = rows.data - (shift * full)[rows.indices]
        return cls(sparse.csr_array((values, rows.indices, rows.indptr), rows.shape), shift * ~full)

    def times(self, thin: Array) -> Array:
        product = self.matrix @ thin
        return product if self.shift is None else product - self.shift @ thin

    def transposed_times(self, thin: Array) -> Array:
        product = self.matrix.T @ thin
        if self.shift is None or not product.size:
            return product
        # In place: at this size a temporary costs as much as the product.
        return dger(-1.0, thin.sum(axis=0), self.shift, a=product.T, overwrite_a=True).T

    @cached_property
    def sum_of_squares(self) -> float:
        return float(self.squared_norms().sum())

    def squared_norms(self) -> Array:
        norms = squared_norms(self.matrix)
        if self.shift is None:
            return norms
        return np.maximum(norms - 2 * (self.matrix @ self.shift) + self.shift @ self.shift, 0)

    def gram(self) -> Array:
        gram = dense(self.matrix @ self.matrix.T)
        if self.shift is None:
            return gram
        along = self.matrix @ self.shift
        return gram - along - along[:, None] + self.shift @ self.shift

    def dense(self) -> Array:
        """For few rows or few columns only."""
        return dense(self.matrix) - (0 if self.shift is None else self.shift)

    def scatter(self) -> Array:
        rows = self.dense()
        return rows.T @ rows


def dense(rows: Any) -> Array:
    return rows.toarray() if sparse.issparse(rows) else rows


def squared_norms(rows: Any) -> Array:
    if not sparse.issparse(rows):
        return np.einsum("ij,ij->i", rows, rows)
    owners = np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
    return np.bincount(owners, rows.data**2, rows.shape[0]).astype(np.float64)


@dataclass(frozen=True)
class Centred:
    """Stands for the matrix Y with Y'Y the covariance, whose divisor is the total weight."""

    matrix: Any  # float64
    weights: Array
    mean: Array

    @classmethod
    def of(cls, matrix: Any, weights: Array) -> "Centred":
        matrix = matrix.astype(np.float64, copy=False)
        return cls(matrix, weights, weights @ matrix / weights.sum())

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def unbiasing(self) -> float:
        """n / (n - 1), where the weights can be counts."""
        total = float(self.weights.sum())
        return total / (total - 1) if total >= 2 else 1.0

    @cached_property
    def roots(self) -> Array:
        return np.sqrt(self.weights / self.weights.sum())[:, None]

    @cached_property
    def rows(self) -> ShiftedRows:
        """Unweighted. Dense rows are copied."""
        return ShiftedRows.of(self.matrix, self.mean)

    def times(self, thin: Array) -> Array:
        return self.roots * self.rows.times(thin)

    def transposed_times(self, thin: Array) -> Array:
        return self.rows.transposed_times(self.roots * thin)

    def covariance_times(self, thin: Array) -> Array:
        return self.transposed_times(self.times(thin))

    @cached_property
    def variances(self) -> Array:
        rows, shares = self.rows, self.roots[:, 0] ** 2
        if not sparse.issparse(rows.matrix):
            return np.einsum("i,ij,ij->j", shares, rows.matrix, rows.matrix)
        squares = shares @ rows.matrix.power(2)
        if rows.shift is None:
            return squares
        return np.maximum(squares - 2 * rows.shift * (shares @ rows.matrix) + rows.shift**2, 0)

    @cached_property
    def varying(self) -> Array:
        """The columns that are not constant, up to the rounding of their means."""
        return self.variances > 1e-28 * self.mean**2

    def covariance(self) -> Array:
        if sparse.issparse(self.matrix):
            rows, shift = self.rows.matrix.multiply(self.roots).tocsr(), self.rows.shift
            covariance = dense(rows.T @ rows)
            if shift is not None:
                covariance -= np.outer(shift, shift)
            return covariance
        if np.ptp(self.weights) == 0:
            covariance = self.matrix.T @ self.matrix / len(self.matrix) - np.outer(
                self.mean, self.mean
            )
            if (self.mean**2 <= _HARMLESS_MEAN**2 * np.diag(covariance)).all():
                return covariance
        covariance, height = np.zeros((self.shape[1],) * 2), max(256, _CHUNK_CELLS // self.shape[1])
        for start in range(0, self.shape[0], height):
            chunk = (self.matrix[start : start + height] - self.mean) * self.roots[
                start : start + height
            ]
            covariance += chunk.T @ chunk
        return covariance

    def reweighted(self, weights: Array) -> "Centred":
        """About the same point, which is then no longer the mean."""
        other = Centred(self.matrix, weights, self.mean)
        vars(other)["rows"] = self.rows  # spares a copy of the data
        return other

    def scaled(self, factors: Array) -> "Centred":
        """With each column multiplied by its factor."""
        matrix = self.matrix
        if sparse.issparse(matrix):
            values = matrix.data * factors[matrix.indices]
            scaled = sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
            return Centred(scaled, self.weights, self.mean * factors)
        return Centred(matrix * factors, self.weights, self.mean * factors)


def _on_shifted(work: Callable[..., Array], shift: Array, cells: Any, *by_row: Array) -> Array:
    return work(ShiftedRows.of(cells.matrix.astype(np.float64, copy=False), shift), *by_row)


@dataclass(frozen=True)
class PartitionedRows:
    cells: PartitionedCells
    shift: Array
    factors: Any = 1.0  # a column that scales the products' columns, after the shift

    def map_rows(self, work: Callable[..., Array]) -> Array:
        return self.cells.map_rows(partial(_on_shifted, work, self.shift))

    def total(self, work: Callable[..., Array], *by_row: Array) -> Array:
        return self.cells.total(partial(_on_shifted, work, self.shift), add, *by_row)

    def times(self, thin: Array) -> Array:
        thin = self.factors * thin
        return self.map_rows(lambda rows: rows.times(thin))

    def transposed_times(self, thin: Array) -> Array:
        return self.factors * self.total(ShiftedRows.transposed_times, thin)

    def squared_norms(self) -> Array:
        return self.map_rows(ShiftedRows.squared_norms)


@dataclass(frozen=True)
class PartitionedCentred(Centred):
    """Its ``matrix`` is a `PartitionedCells`."""

    partitioned: PartitionedRows

    @classmethod
    def of(cls, matrix: Any, weights: Array) -> "PartitionedCentred":
        mean = matrix.column_sums(lambda x, _: x, weights) / weights.sum()
        return cls(matrix, weights, mean, PartitionedRows(matrix, mean))

    @cached_property
    def rows(self) -> Any:
        return self.partitioned

    def covariance_times(self, thin: Array) -> Array:
        """In one pass, with nothing the size of the scores sent."""
        factors = self.partitioned.factors
        thin = factors * thin
        return factors * self.partitioned.total(
            lambda rows, roots: rows.transposed_times(roots**2 * rows.times(thin)), self.roots
        )

    @cached_property
    def variances(self) -> Array:
        shift = self.partitioned.shift
        squares = self.matrix.total(
            lambda cells, weights: _squares(cells.matrix, weights, shift), add, self.weights
        )
        return np.ravel(self.partitioned.factors) ** 2 * squares / self.weights.sum()

    def covariance(self) -> Array:
        return self.covariance_times(np.eye(self.shape[1]))

    def scaled(self, factors: Array) -> "PartitionedCentred":
        rows = replace(self.partitioned, factors=self.partitioned.factors * factors[:, None])
        return replace(self, mean=self.mean * factors, partitioned=rows)


def _squares(matrix: Any, weights: Array, about: Array) -> Array:
    if not weights.any():
        return 0 * about
    return Centred(matrix.astype(np.float64, copy=False), weights, about).variances * weights.sum()
