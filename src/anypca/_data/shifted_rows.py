"""Rows less a common vector, without making sparse rows dense."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dger

from anypca._types import Array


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
