"""A stream's earlier rows, as a quadratic in each column's parameters.

The quadratic has their expected loss's slope and curvature where they were learned. A block's
scores are fitted together with the columns against it, and then forgotten. The oldest quadratics,
taken furthest from today's columns, fade.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from anypca._factors.axes import balancing_matrix, whitening_matrix
from anypca._factors.learnt.rank import informed, least_strength
from anypca._factors.side import Side
from anypca._numerics.eigen import symmetric_power
from anypca._numerics.principal_axes import principal_axes
from anypca._saved import Saved
from anypca._types import Array

_INTERCEPT_PRECISION = 0.1  # keeps a column of zeros finite
_FADING = "precisions", "pulls", "scores_gram", "deviances", "covariances", "faded_weight"


@dataclass(frozen=True)
class ColumnMemory(Saved):
    """All that is kept of the earlier rows."""

    columns: Array  # loadings, then the intercept, in the columns' units
    precisions: Array  # the quadratic is w' precision w / 2 - pull' w
    pulls: Array
    scores_gram: Array  # of the scores' means
    weight: float
    deviances: Array  # of the column means, and of the fit
    covariances: Array | float = 0.0  # the sum of the scores'
    faded_weight: float = 0.0
    prior_precisions: Array | float = 0.0  # of the loadings

    @classmethod
    def blank(cls, columns: Array) -> Self:
        n_columns, size = columns.shape
        precisions = np.zeros((n_columns, size, size))
        precisions[:, -1, -1] = _INTERCEPT_PRECISION
        gram = np.zeros((size - 1, size - 1))
        return cls(columns, precisions, times(precisions, columns), gram, 0.0, np.zeros(2))

    @property
    def loadings(self) -> Array:
        return self.columns[:, :-1]

    @property
    def variances(self) -> Array:
        """Of the loadings."""
        return 1 / (np.einsum("jaa->ja", self.precisions[:, :-1, :-1]) + self.prior_precisions)

    def terms(self, columns: Side) -> tuple[float, Array, Array]:
        """Returns the quadratic's mean, its slopes, and its precisions in the columns' form.

        The value is about the memory's own columns, so that large constants do not swamp changes.
        """
        slopes, start = (
            times(self.precisions, at) - self.pulls for at in (columns.means, self.columns)
        )
        precisions = columns.form.entries(self.precisions)
        value = ((slopes + start) * (columns.means - self.columns)).sum()
        value += (columns.form.for_traces(precisions) * columns.covariances).sum()
        return float(value) / 2, slopes, precisions

    def faded(self, new_weight: float) -> Self:
        """The t-th of n rows ends with the weight t / n."""
        kept = self.weight / (self.weight + new_weight) if self.weight else 1
        return replace(self, **{name: kept * getattr(self, name) for name in _FADING})

    def _stretched(self, matrix: Array) -> Self:
        """Returns the same fit, with the scores multiplied by this matrix."""
        whole = block_diag(matrix, 1)
        return replace(
            self,
            columns=self.columns @ np.linalg.inv(whole).T,
            precisions=whole.T @ self.precisions @ whole,
            pulls=self.pulls @ whole,
            scores_gram=matrix.T @ self.scores_gram @ matrix,
            covariances=matrix.T @ self.covariances @ matrix,
        )

    def balanced(self) -> Self:
        """Takes the scale with the least ridge, which moves as the rows add up."""
        return self._stretched(balancing_matrix(self.scores_gram, self.loadings.T @ self.loadings))

    def whitened(self) -> Self:
        """Takes uncorrelated unit scores, on the loadings' principal axes, and their best prior."""
        moments = self.loadings.T @ self.loadings + np.diag(self.variances.sum(axis=0))
        matrix = whitening_matrix(
            (self.scores_gram + self.covariances) / self.faded_weight, moments
        )
        inverse = np.linalg.inv(matrix)
        prior_precisions = len(self.columns) / np.diag(inverse @ moments @ inverse.T)
        return replace(self._stretched(matrix), prior_precisions=prior_precisions)

    def supported(self) -> Array:
        """Returns the components that stand out from noise, under the learnt prior.

        The others are kept too, since later rows may support them, but they are not reported.
        """
        if not self.weight:
            return np.flatnonzero(self.loadings.any(axis=0))
        removed = 1 - self.variances * self.prior_precisions
        of_columns = (removed * self.loadings**2 / self.variances).sum(axis=0) / removed.sum(axis=0)
        strength = np.sqrt(of_columns * np.diag(self.scores_gram) / np.diag(self.covariances))
        n_columns = informed(removed, np.ones(len(removed)))[0]
        return np.flatnonzero(strength > least_strength(self.faded_weight, n_columns))

    def principal_loadings(self, loadings: Array, alpha: float) -> tuple[Array, Array]:
        """Returns these as principal axes, and the share of the deviance that each explains."""
        if not self.scores_gram.any():
            return 0 * loadings, np.zeros(len(self.scores_gram))
        root = symmetric_power(self.scores_gram, 0.5)
        turned = principal_axes(root, loadings, np.ones(len(root)), alpha)[1]
        # A component's part is what the quadratics would lose without it.
        bases = np.linalg.pinv(np.linalg.lstsq(loadings, turned, rcond=None)[0])
        curvatures = np.einsum("ka,jab,kb->jk", bases, self.precisions[:, :-1, :-1], bases)
        parts = np.maximum((turned**2 * curvatures).sum(axis=0), 0)
        order, total = np.argsort(-parts, kind="stable"), 1 - self.deviances[1] / self.deviances[0]
        return turned[:, order], parts[order] / (parts.sum() or 1) * np.clip(total, 0, 1)


def times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nij,nj->ni", matrices, vectors)
