"""Multiple imputation under a normal model, by data augmentation (Tanner and Wong, 1987).

Each table has a mean and a covariance of its own, drawn from their posterior. A column that is far
from normal for its ties, such as a label or a rating, then takes the values of rows that have a
like prediction (predictive mean matching; Little, 1988).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import invwishart

from anypca._numerics.gaussian.covariance import Normal
from anypca._types import Array

_LEAST_STEPS, _MOST_STEPS = 3, 100  # between two draws
_N_MATCHES, _LEAST_DONORS = 5, 20
_LEAST_TIED_SHARE = 0.1


@dataclass(frozen=True)
class DrawnModel:
    normal: Normal
    donors: Array  # with their gaps drawn
    is_seen: Array
    matched: list[Array]  # groups of columns

    def draw(self, values: Array, random: np.random.Generator) -> Array:
        drawn, is_gap = self.normal.completed(values, random), np.isnan(values)
        for columns in self.matched:
            if len(rows := np.flatnonzero(is_gap[:, columns].any(axis=1))):
                seen = np.flatnonzero(self.is_seen[:, columns].all(axis=1))
                # Resampled, since the donors' values are uncertain estimates too.
                donors = self.donors[random.choice(seen, len(seen))]
                finder = KDTree(self._predicted(donors, columns))
                near = finder.query(self._predicted(drawn[rows], columns), _N_MATCHES)[1]
                picked = near[np.arange(len(rows)), random.integers(_N_MATCHES, size=len(rows))]
                drawn[rows[:, None], columns] = donors[picked[:, None], columns]
        return np.where(is_gap, drawn, values)

    def _predicted(self, values: Array, columns: Array) -> Array:
        standard, precision = (values - self.normal.mean) / self.normal.units, self.normal.precision
        slopes = precision[:, columns] @ np.linalg.inv(precision[np.ix_(columns, columns)])
        return standard[:, columns] - standard @ slopes


def drawn_models(
    start: Normal, n_earlier: float, values: Array, groups: Array, random: np.random.Generator
) -> Iterator[DrawnModel]:
    """``start`` stands for ``n_earlier`` rows besides these."""
    is_seen, n_columns, n_rows = ~np.isnan(values), len(groups), n_earlier + len(values)
    matched = [
        columns
        for columns in np.split(np.arange(n_columns), np.flatnonzero(np.diff(groups)) + 1)
        if len(seen := values[is_seen[:, columns].all(axis=1), columns[0]]) >= _LEAST_DONORS
        and np.unique(seen, return_counts=True)[1].max() > max(2, _LEAST_TIED_SHARE * len(seen))
    ]
    # The prior is some rows without correlations. The ridge that predicts best would bias slopes.
    n_prior = min(start.ridge, 1) * min(n_rows, 2 * n_columns)
    prior = n_prior * np.diag(start.covariance.diagonal() + 1e-9)
    normal, freedom = start.for_fitting(n_rows), max(n_rows + n_prior - 1, n_columns + 2)
    # Each step keeps the gaps' share of the last one's parameters.
    known_share = ((is_seen.sum(axis=0) + n_earlier) / n_rows).min()
    n_steps = int(min(np.ceil(_LEAST_STEPS / max(known_share, 1e-9)), _MOST_STEPS))
    while True:
        for _ in range(n_steps):
            completed = normal.completed(values, random)
            standard = (completed - start.mean) / start.units
            shift = standard.sum(axis=0) / n_rows
            scatter = standard.T @ standard + n_earlier * start.covariance + prior
            scatter -= n_rows * np.outer(shift, shift)
            covariance = np.atleast_2d(invwishart.rvs(freedom, scatter, random_state=random))
            shift += np.linalg.cholesky(covariance / n_rows) @ random.normal(size=n_columns)
            mean = start.mean + shift * start.units
            normal = replace(start, mean=mean, covariance=covariance, ridge=1e-9)
        yield DrawnModel(normal, completed, is_seen, matched)
