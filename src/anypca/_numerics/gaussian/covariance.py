"""A normal model with a full covariance, fitted through gaps (Schneider's regularised EM, 2001)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from anypca._numerics.gaussian.totals import find_totals
from anypca._saved import Saved
from anypca._types import Array

_RIDGES = 10.0 ** np.arange(-7, 2.1, 0.5)
_MOST_STEPS, _TOLERANCE = 40, 2e-3  # of the largest change in a correlation
_WORK_OF_ALL_STEPS, _LEAST_STEPS = 2e10, 3
_NUMBERS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Normal(Saved):
    mean: Array
    units: Array
    covariance: Array  # of the columns over their units
    ridge: float  # which is added to it for predictions
    _saved = "mean", "units", "covariance", "ridge"

    @classmethod
    def fit(cls, values: Array, weights: Array, means: Array, units: Array, groups: Array) -> Self:
        """Columns with one number in ``groups``, such as a label's levels, lack cells together."""
        is_gap, n_columns = np.isnan(values), values.shape[1]
        n_rows = effective_rows(weights.sum(), 1 - np.average(is_gap.mean(axis=1), weights=weights))
        normal = cls(means, units, np.eye(n_columns), 1.0)
        work = (is_gap.sum(axis=1) ** 3.0).sum() + (len(values) + 10 * n_columns) * n_columns**2
        for _ in range(int(np.clip(_WORK_OF_ALL_STEPS / work, _LEAST_STEPS, _MOST_STEPS))):
            last, moments = normal, normal.for_fitting(n_rows).moments(values, weights)
            normal = normal.updated(moments, n_rows, groups)
            # A small ridge shows columns that predict each other closely, and so need more steps.
            change = np.abs(normal.covariance - last.covariance).max()
            if not is_gap.any() or change < min(_TOLERANCE, 10 * normal.ridge):
                break
        return normal

    def for_fitting(self, n_rows: float) -> Self:
        """A large ridge would weaken the gaps' correlations, which would then call for a larger."""
        return replace(self, ridge=min(self.ridge, len(self.mean) / n_rows))

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.covariance + self.ridge * np.eye(len(self.mean)))

    def moments(self, values: Array, weights: Array) -> Array:
        """Returns the expected weighted sums of products of the standard columns, and of ones."""
        standard, n_columns = (values - self.mean) / self.units, len(self.mean)
        spread = np.zeros(n_columns**2)
        for rows, columns, covariances in self._fill(standard):
            places = columns[:, :, None] * n_columns + columns[:, None]
            covariances -= self.ridge * np.eye(columns.shape[1])
            covariances *= weights[rows, None, None]
            spread += np.bincount(places.ravel(), covariances.ravel(), len(spread))
        terms = np.column_stack([standard, np.ones(len(values))]) * np.sqrt(weights)[:, None]
        return terms.T @ terms + np.pad(spread.reshape(n_columns, -1), (0, 1))

    def updated(self, moments: Array, n_rows: float, groups: Array) -> Self:
        """Returns the likeliest model for these moments, with the ridge that predicts best."""
        moments = moments / moments[-1, -1]
        shift = moments[-1, :-1]
        covariance = moments[:-1, :-1] - np.outer(shift, shift)
        ridge = _best_ridge(covariance, n_rows, groups)
        return replace(
            self, mean=self.mean + shift * self.units, covariance=covariance, ridge=ridge
        )

    def completed(self, values: Array, random: np.random.Generator | None = None) -> Array:
        """Returns the rows with their gaps at the conditional means, or else drawn."""
        if not (is_gap := np.isnan(values)).any():
            return values
        standard = (values - self.mean) / self.units
        for rows, columns, covariances in self._fill(standard):
            if random is not None:
                noise = random.normal(size=(*columns.shape, 1))
                drawn = np.linalg.cholesky(covariances) @ noise
                standard[rows[:, None], columns] += drawn[..., 0]
        return np.where(is_gap, self.mean + standard * self.units, values)

    def _fill(self, standard: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Fills the gaps in place. Yields rows that lack equally many, where, and covariances."""
        is_gap = np.isnan(standard)
        standard[is_gap], counts = 0, is_gap.sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // _NUMBERS_AT_ONCE):
                columns = np.nonzero(is_gap[rows])[1].reshape(len(rows), count)
                covariances = np.linalg.inv(self.precision[columns[:, :, None], columns[:, None]])
                pulls = np.take_along_axis(standard[rows] @ self.precision, columns, axis=1)
                standard[rows[:, None], columns] = -(covariances @ pulls[..., None])[..., 0]
                yield rows, columns, covariances

    def totals(self, groups: Array) -> dict[int, Array]:
        return find_totals(self.covariance, self.units, np.bincount(groups)[groups] == 1)

    def noise(self, n_rows: float, groups: Array) -> Array:
        """Returns each group's covariance given all the others, as a block-diagonal matrix.

        But a total would give its parts away. So it predicts none, and has the sum of their noise.
        """
        if totals := self.totals(groups):
            from_parts = np.eye(len(groups))
            from_parts[list(totals)] = list(totals.values())
            parts = self.covariance * np.outer(from_parts.diagonal(), from_parts.diagonal())
            alone = replace(self, covariance=parts, ridge=_best_ridge(parts, n_rows, groups))
            rest, noise = np.eye(len(groups)) - from_parts, alone.noise(n_rows, groups)
            return from_parts @ noise @ from_parts.T + rest @ self.covariance @ rest.T
        precision = self.precision
        given = np.linalg.inv(precision * (groups[:, None] == groups))
        errors = given @ precision @ self.covariance @ precision @ given
        unused = _unused_share((precision * self.covariance).sum(), len(groups), n_rows)
        return errors * (groups[:, None] == groups) / unused


def effective_rows(n_rows: float, observed_share: float) -> float:
    """Returns how many rows have both of two columns."""
    return max(float(n_rows * observed_share**2), 2)


def _unused_share(freedom: Array | float, n_columns: int, n_rows: float) -> Array:
    """Returns the share of the rows' degrees of freedom that one column's regression leaves."""
    return np.maximum(1 - (1 + freedom * (1 - 1 / n_columns)) / n_rows, 1e-3)


def _best_ridge(covariance: Array, n_rows: float, groups: Array) -> float:
    """Generalised cross-validation: the error on hidden cells, in closed form."""
    is_alone = (np.bincount(groups)[groups] == 1) & (covariance.diagonal() > 1e-9)
    if not is_alone.any():
        return len(groups) / n_rows
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(0)[:, None]
    inverses, squares = 1 / (variances + _RIDGES), axes[is_alone] ** 2
    errors = (squares @ (variances * inverses**2) / (squares @ inverses) ** 2).sum(axis=0)
    unused = _unused_share((variances * inverses).sum(axis=0), len(groups), n_rows)
    # With no freedom left, the ratio of two vanishing numbers would say nothing.
    return float(_RIDGES[np.argmin(errors / unused**2 + (unused < 0.1) * 1e9 / _RIDGES)])
