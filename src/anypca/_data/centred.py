"""Weighted rows about their mean, as products with thin matrices. Sparse rows stay sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.shifted_rows import ShiftedRows, dense
from anypca._types import Array

_CHUNK_CELLS = 1 << 19
# A mean of up to this many standard deviations costs an uncentred product under 5 digits.
_HARMLESS_MEAN = 100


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
