"""Known properties of the rows, whose effect the components should leave out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._data.frames import as_pandas
from anypca._data.levels import find_levels, level_codes
from anypca._data.source import Source, as_source
from anypca._notice import notify, some
from anypca._saved import Saved
from anypca._types import Array

_MOST_CODED_GROUPS = 50


@dataclass(frozen=True)
class Covariates(Saved):
    """Codes covariates as terms: a column of ones, the numbers, and an indicator for each label.

    After those comes, for each column of labels, an indicator of the levels that are new.
    """

    n_columns: int
    names: list[Any] | None
    levels: dict[int, list[Any]]

    @classmethod
    def learn(cls, covariates: Any, n_rows: int) -> "Covariates":
        if covariates is None:
            return cls(0, None, {})
        source = _as_source(covariates, n_rows)
        levels = {j: find_levels(column, source.name(j)) for j, column in source.labels.items()}
        numeric = (place for place in range(source.cells.shape[1]) if place not in levels)
        if coded := [source.name(j) for j in numeric if _numbers_groups(source.column(j))]:
            notify(
                f"The covariate(s) {some(coded)} count up like groups, and are fitted as a slope. "
                "If they are groups, make them labels, or give one as the batch."
            )
        return cls(source.cells.shape[1], source.names, levels)

    @property
    def _starts(self) -> Array:
        widths = [len(self.levels.get(place, [0])) for place in range(self.n_columns)]
        return np.cumsum([1, *widths])

    @property
    def n_fitted_terms(self) -> int:
        return int(self._starts[-1])

    def with_new_levels(self, coefficients: Array) -> Array:
        """Add coefficients for new levels: the upper median of the known ones'.

        A mean would be dragged down by a level at which a column of counts is all zero.
        """
        known = (coefficients[:, self._starts[j] : self._starts[j + 1]] for j in self.levels)
        medians = [np.quantile(part, 0.5, axis=1, method="higher") for part in known]
        return np.column_stack([coefficients, *medians])

    def terms(self, covariates: Any, n_rows: int) -> Array:
        if covariates is None:
            if self.n_columns:
                raise ValueError(
                    "The model was fitted with covariates, so it needs these rows' too."
                )
            return np.broadcast_to(1.0, (n_rows, 1))  # which takes no memory
        source = _as_source(covariates, n_rows)
        renamed = None not in (source.names, self.names) and source.names != self.names
        if source.cells.shape[1] != self.n_columns or renamed:
            raise ValueError(
                f"The model was fitted with {self.names or self.n_columns} covariates, and got "
                f"{source.names or source.cells.shape[1]}."
            )
        coded = [self._code(source, place) for place in range(self.n_columns)]
        new_levels = [~coded[place].any(axis=1) for place in self.levels]
        return np.column_stack([np.ones(n_rows), *coded, *new_levels])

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
            return codes == np.arange(len(self.levels[place]))
        if place in source.labels:
            raise ValueError(
                f"Column {name!r} of the covariates held numbers in the fit, and now holds labels."
            )
        return column.to_numpy(np.float64)[:, None]


def _numbers_groups(column: "pd.Series[Any]") -> bool:
    """With two values, a slope and two groups are the same."""
    values = np.unique(column)
    counts_up = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(counts_up and 2 < len(values) <= min(_MOST_CODED_GROUPS, len(column) / 3))


def _as_source(covariates: Any, n_rows: int) -> Source:
    covariates = as_pandas(covariates)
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
