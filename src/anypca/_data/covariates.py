"""Known properties of the rows, whose effect the components should leave out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._data.levels import find_levels, level_codes
from anypca._data.source import Source, as_source
from anypca._types import Array


@dataclass(frozen=True)
class Covariates:
    """Codes covariates as terms: a column of ones, the numbers, and an indicator for each label."""

    n_columns: int
    names: list[Any] | None
    levels: dict[int, list[Any]]
    means: Array  # of the terms in the training rows

    @classmethod
    def learn(cls, covariates: Any, weights: Array) -> "Covariates":
        if covariates is None:
            return cls(0, None, {}, np.ones(1))
        source = _as_source(covariates, len(weights))
        levels = {j: find_levels(column, source.name(j)) for j, column in source.labels.items()}
        coding = source.cells.shape[1], source.names, levels
        terms = cls(*coding, np.zeros(0)).terms(covariates, len(weights))
        return cls(*coding, weights @ terms / weights.sum())

    def terms(self, covariates: Any, n_rows: int) -> Array:
        if covariates is None:
            if self.n_columns:
                raise ValueError(
                    "The model was fitted with covariates, so it needs these rows' too."
                )
            return np.ones((n_rows, 1))
        source = _as_source(covariates, n_rows)
        renamed = None not in (source.names, self.names) and source.names != self.names
        if source.cells.shape[1] != self.n_columns or renamed:
            raise ValueError(
                f"The model was fitted with {self.names or self.n_columns} covariates, and got "
                f"{source.names or source.cells.shape[1]}."
            )
        parts = [np.ones((n_rows, 1)), *(self._code(source, j) for j in range(self.n_columns))]
        terms = np.hstack(parts)
        new_levels = np.isnan(terms)  # they get the average level's effect
        return np.where(new_levels, self.means, terms) if new_levels.any() else terms

    def _code(self, source: Source, place: int) -> Array:
        column, name = source.column(place), source.name(place)
        unusable = column.isna() | column.isin([np.inf, -np.inf])
        if unusable.any():
            row = int(unusable.argmax())
            raise ValueError(
                f"covariates cannot be missing or infinite: "
                f"row {row}, column {name!r} is {column[row]}."
            )
        if place in self.levels:
            codes = level_codes(column, self.levels[place], name)[:, None]
            return np.where(codes < 0, np.nan, codes == np.arange(len(self.levels[place])))
        if place in source.labels:
            raise ValueError(
                f"Column {name!r} of the covariates held numbers in the fit, and now holds labels."
            )
        return column.to_numpy(np.float64)[:, None]


def _as_source(covariates: Any, n_rows: int) -> Source:
    if not sparse.issparse(covariates) and np.ndim(covariates) == 1:
        covariates = pd.Series(covariates).to_frame()
        source = as_source(covariates, input_name="covariates")
        source = Source(source.cells, None, source.labels)
    else:
        source = as_source(covariates, input_name="covariates")
    if source.cells.shape[0] != n_rows:
        raise ValueError(f"covariates has {source.cells.shape[0]} rows, but the data has {n_rows}.")
    return source


def whitening(terms: Array, weights: Array) -> Array:
    """The matrix that turns terms into ones followed by uncorrelated terms of unit variance.

    It has fewer columns than rows where terms are redundant, as dummies with an intercept are.
    """
    shares = weights / weights.sum()
    means = shares @ terms
    centred = (terms - means) * np.sqrt(shares)[:, None]
    spreads = np.linalg.norm(centred, axis=0)
    scales = np.divide(
        1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-12 * np.abs(means)
    )
    _, singular, directions = np.linalg.svd(centred * scales, full_matrices=False)
    kept = singular > 1e-7
    matrix = scales[:, None] * directions[kept].T / singular[kept]
    matrix[0] = -means @ matrix
    return np.hstack([np.eye(len(means), 1), matrix])
