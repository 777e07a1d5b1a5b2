"""The methods that put another matrix in the covariance's place, such as one of ranks."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from anypca._base.parameters import (
    CommonParameters,
    asked_sparsity,
    check_shared,
    with_keywords,
)
from anypca._base.subspace import SubspaceFit, Task
from anypca._data.centred import Centred, ShiftedRows
from anypca._data.numbers import refuse_beyond
from anypca._methods.robust.solvers.margins import Margins
from anypca._methods.robust.solvers.sparse_directions import of_given_sizes
from anypca._notice import notify, some
from anypca._numerics import fantope
from anypca._numerics.eigen import MOST_COLUMNS
from anypca._numerics.principal_axes import is_uniform
from anypca._numerics.scatter import Scatter
from anypca._types import Array, Data

_MOST_CELLS = 100_000_000
_ALTERNATIVE = "SphericalPCA"
_MOST_TIED_PAIRS = 0.1


@with_keywords
class OfScatter(SubspaceFit, CommonParameters):
    """PCA of another matrix than the covariance.

    Parameters
    ----------
    n_nonzero : int, or one per component
        Exactly this many features in each component, by the truncated power method.
    sparsity : float
        In place of ``n_nonzero``: the L1 weight of `FantopePCA`'s relaxation, for up to 1,000
        columns. With neither, the components are dense.
    """

    _accepts = f"numbers without gaps; up to {MOST_COLUMNS:,} columns"
    _most_columns: ClassVar[int] = MOST_COLUMNS

    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | None = None

    def _check_size(self, shape: tuple[int, int]) -> None:
        refuse_beyond(type(self).__name__, shape[1], self._most_columns, "columns", _ALTERNATIVE)
        refuse_beyond(type(self).__name__, shape[0] * shape[1], _MOST_CELLS, "cells", _ALTERNATIVE)
        self._check_relaxation(shape[1])

    def _check_relaxation(self, n_columns: int) -> None:
        check_shared(self, "sparsity")
        if self.sparsity is not None:
            name = f"{type(self).__name__} with sparsity"
            refuse_beyond(name, n_columns, fantope.MOST_COLUMNS, "columns", "n_nonzero")

    def _relaxed(self, task: Task, scatter: Array) -> Array:
        relaxed = fantope.relax(scatter, task.rank, self.sparsity or 0, task.limits)
        if relaxed.trace.reason != "converged":
            notify(
                f"The relaxation stopped {relaxed.gap:.2g} short of its optimum.",
                ConvergenceWarning,
            )
        return relaxed.directions(scatter, task.rank)

    def _directions(self, task: Task, scatter: Scatter) -> Array:
        counts, weights = asked_sparsity(self, task.rank, scatter.diagonal > 0)
        if counts is not None:
            return of_given_sizes(scatter, counts)
        if weights is not None:
            return self._relaxed(task, scatter.rows(np.arange(len(scatter.diagonal))))
        return scatter.directions(task.rank)

    def _keep_leading(self, task: Task, scatter: Scatter, intercept: Array) -> None:
        reorder = is_uniform(None if self.n_nonzero is None else np.ravel(self.n_nonzero))
        self._keep(
            self._directions(task, scatter), intercept, scatter.times, scatter.trace, reorder
        )


class OfRanks(OfScatter):
    """PCA of latent correlations, which come from the ranks.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Of unit length.
    intercept_ : ndarray of shape (features,)
        Zeros, the mean of the normal scores.
    explained_variance_ratio_ : ndarray of shape (components,)
        Of the latent matrix, adjusted where components correlate.
    """

    _saved = ("_knots", "_normal_scores")

    @abstractmethod
    def _latent_scatter(self, ranks: Centred, scales: Array) -> Scatter:
        """The latent correlations, times ``scales`` on both sides."""

    def _scales(self, task: Task) -> Array:
        return np.ones(task.matrix.shape[1])

    def _solve(self, task: Task) -> None:
        margins, ranks, ties = Margins.learn(task.matrix, task.weights)
        varying = margins.values[-1] > margins.values[0]
        if len(tied := np.flatnonzero(varying & (ties > _MOST_TIED_PAIRS))):
            names = self._names()
            notify(
                f"Over a tenth of the pairs of rows are tied in {some([names[j] for j in tied])}. "
                "Ties pull rank correlations towards 0; ExponentialPCA suits counts and ratings."
            )
        scales = self._scales(task) * varying
        self._knots, self._normal_scores = margins.values, margins.scores * scales
        scatter = self._latent_scatter(Centred.of(ranks, task.weights), scales)
        self._keep_leading(task, scatter, np.zeros(len(scales)))

    def _centred(self, X: Data) -> ShiftedRows:
        return Margins(self._knots, self._normal_scores).normal_scores(self._rows(X))

    def inverse_transform(self, Z: Data) -> Array:
        """The points that have these scores, mapped back through each column's quantiles."""
        latent: Any = super().inverse_transform(Z)
        return Margins(self._knots, self._normal_scores).original_values(latent)
