"""The parts of a linear link, and how they fold into two thin matrices."""

from dataclasses import dataclass, replace

import numpy as np

from anypca._types import Array


@dataclass(frozen=True)
class Link:
    """link = offset + (row intercept) + covariates @ coefficients' + scores @ loadings'.

    A row's parameters are its scores, then its intercept if that is free. A column's are its
    loadings, then its coefficients, both in the column's own unit.
    """

    covariates: Array  # rows x terms; the first term is all ones
    offset_rows: Array  # the offset is offset_rows @ offset_columns.T
    offset_columns: Array
    row_intercept: Array  # columns x (0 or 1): 1 where a free row intercept acts
    units: Array

    def rank(self, row_parameters: Array) -> int:
        return int(row_parameters.shape[1] - self.row_intercept.shape[1])

    def left(self, row_parameters: Array) -> Array:
        return np.hstack([row_parameters, self.covariates, self.offset_rows])

    def right(self, column_parameters: Array) -> Array:
        """Its first columns multiply the row parameters."""
        rank = column_parameters.shape[1] - self.covariates.shape[1]
        loadings, coefficients = column_parameters[:, :rank], column_parameters[:, rank:]
        right = np.hstack([loadings, self.row_intercept, coefficients, self.offset_columns])
        if (self.units != 1).any():
            right[:, : right.shape[1] - self.offset_columns.shape[1]] *= self.units[:, None]
        return right

    def take_rows(self, rows: Array | slice) -> "Link":
        return replace(self, covariates=self.covariates[rows], offset_rows=self.offset_rows[rows])
