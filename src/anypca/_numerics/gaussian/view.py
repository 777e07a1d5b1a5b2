"""Columns that share one noise variance, with their gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.centred import Centred
from anypca._types import Array


@dataclass(frozen=True)
class View:
    data: Centred  # a gap holds its column's centre, so it adds nothing to a product
    gaps: Any  # sparse, with 1 at each; None if there are none

    @classmethod
    def of(cls, matrix: Any, weights: Array, centre: Array | None = None) -> "View":
        """By default the centre is the mean of the observed cells."""
        matrix = matrix.astype(np.float64, copy=False)
        rows, columns = as_cells(matrix).missing()
        if not len(rows):
            data = (
                Centred.of(matrix, weights) if centre is None else Centred(matrix, weights, centre)
            )
            return cls(data, None)
        gaps, filled = (
            sparse.csr_array((np.ones(len(rows)), (rows, columns)), matrix.shape),
            matrix.copy(),
        )
        places: Any = np.isnan(filled.data) if sparse.issparse(filled) else (rows, columns)
        values = filled.data if sparse.issparse(filled) else filled
        if centre is None:
            values[places] = 0
            observed = weights.sum() - weights @ gaps
            centre = weights @ filled / np.where(observed > 1e-12 * weights.sum(), observed, np.inf)
        values[places] = centre[columns]
        return cls(Centred(filled, weights, centre), gaps)

    def reweighted(self, weights: Array) -> "View":
        return View(self.data.reweighted(weights), self.gaps)

    def noise_likelihoods(self, shift: Array, noise: float) -> Array:
        """Each row's log-likelihood as noise about the centre plus this shift."""
        rows, n_observed = self.data.rows, self.over_columns(np.ones(len(shift)))
        squares = rows.squared_norms() - 2 * rows.times(shift) + self.over_columns(shift**2)
        return -(squares / noise + n_observed * np.log(2 * np.pi * noise)) / 2

    def over_columns(self, values: Array) -> Array:
        """For each row, the sum of the observed columns' values; one row if all are alike."""
        return _observed_sums(self.gaps, values)

    def over_rows(self, values: Array) -> Array:
        return _observed_sums(None if self.gaps is None else self.gaps.T, values)

    def squares_over_columns(self, thin: Array) -> Array:
        return _observed_squares(self.gaps, thin, np.ones(len(thin)))

    def squares_over_rows(self, thin: Array) -> Array:
        return _observed_squares(
            None if self.gaps is None else self.gaps.T, thin, self.data.weights
        )


def _observed_sums(gaps: Any, values: Array) -> Array:
    total = values.sum(axis=0, keepdims=True)
    if gaps is None:
        return total
    return total - (gaps @ values.reshape(len(values), -1)).reshape(
        gaps.shape[0], *values.shape[1:]
    )


def _observed_squares(gaps: Any, thin: Array, weights: Array) -> Array:
    if gaps is None:
        return (thin.T * weights @ thin)[None]
    return _observed_sums(gaps, (weights[:, None] * thin)[:, :, None] * thin[:, None, :])
