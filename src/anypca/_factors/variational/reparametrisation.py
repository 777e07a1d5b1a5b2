"""Surplus parameters for the changes of coordinates that leave the link as it is.

Only the prior and the posteriors' spreads resist these, so they are far flatter than any row's or
column's Hessian suggests, and they are curved. With parameters of their own they take few steps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anypca._data.link import Link
from anypca._types import Array


@dataclass(frozen=True)
class Reparametrisation:
    link: Link
    stretch: Array  # multiplies the scores
    shift: Array  # of the scores, per covariate
    common: Array  # a shift of all loadings, per free row intercept

    @cached_property
    def maps(self) -> tuple[Array, Array]:
        """The linear parts, for the rows' parameters and for the columns'."""
        rank = len(self.stretch)
        for_rows, for_columns = np.eye(rank + self.common.shape[1]), np.eye(rank + len(self.shift))
        for_rows[:rank] = np.hstack([self.stretch, -self.stretch @ self.common])
        for_columns[:rank] = np.hstack([np.linalg.inv(self.stretch).T, -self.shift.T])
        return for_rows, for_columns

    def _shifted(self, rows: Array) -> Array:
        shifted = rows.copy()
        shifted[:, : len(self.stretch)] += self.link.covariates @ self.shift
        return shifted

    def apply(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        columns = columns @ self.maps[1]
        columns[:, : len(self.stretch)] += self.link.row_intercept @ self.common.T
        return self._shifted(rows) @ self.maps[0], columns

    def pull_back(
        self, rows: Array, columns: Array, by_row: Array, by_column: Array
    ) -> list[Array]:
        """From the gradient after `apply`, those of the rows, the columns and the three parts."""
        rank, (for_rows, for_columns) = len(self.stretch), self.maps
        of_row_map = self._shifted(rows)[:, :rank].T @ by_row
        of_column_map, inverse = columns[:, :rank].T @ by_column, for_columns[:rank, :rank]
        by_row = by_row @ for_rows.T
        return [
            by_row,
            by_column @ for_columns.T,
            of_row_map[:, :rank]
            - of_row_map[:, rank:] @ self.common.T
            - inverse @ of_column_map[:, :rank].T @ inverse,
            self.link.covariates.T @ by_row[:, :rank] - of_column_map[:, rank:].T,
            by_column[:, :rank].T @ self.link.row_intercept - self.stretch.T @ of_row_map[:, rank:],
        ]
