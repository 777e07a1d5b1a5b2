"""The methods that put another matrix in the covariance's place, such as one of ranks."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from anypca._base.parameters import asked_sparsity, check_shared
from anypca._base.subspace import SubspaceFit, Task
from anypca._data.centred import ShiftedRows, dense
from anypca._data.numbers import refuse_beyond
from anypca._methods.robust.solvers.ranks import Margins
from anypca._methods.robust.solvers.sparse_directions import of_given_sizes
from anypca._notice import notify, some
from anypca._numerics import fantope
from anypca._numerics.eigen import MOST_COLUMNS, principal_directions
from anypca._numerics.principal_axes import is_uniform
from anypca._types import Array, Data

_MOST_CELLS = 100_000_000
_ALTERNATIVE = "SphericalPCA"
_MOST_TIED_PAIRS = 0.1


class OfScatter(SubspaceFit):
    _accepts = f"numbers without gaps; up to {MOST_COLUMNS:,} columns"

    n_nonzero: Any
    sparsity: Any

    def _check_size(self, shape: tuple[int, int]) -> None:
        refuse_beyond(type(self).__name__, shape[1], MOST_COLUMNS, "columns", _ALTERNATIVE)
        refuse_beyond(type(self).__name__, shape[0] * shape[1], _MOST_CELLS, "cells", _ALTERNATIVE)
        self._check_relaxation(shape[1])

    def _check_relaxation(self, n_columns: int) -> None:
        check_shared(self, "sparsity")
        if self.sparsity is not None:
            name = f"{type(self).__name__} with sparsity"
            refuse_beyond(name, n_columns, fantope.MOST_COLUMNS, "columns", "n_nonzero")

    def _relaxed(self, task: Task, scatter: Array) -> Array:
        relaxed = fantope.relax(scatter, task.rank, self.sparsity, task.limits)
        if relaxed.trace.reason != "converged":
            notify(
                f"The relaxation stopped {relaxed.gap:.2g} short of its optimum.",
                ConvergenceWarning,
            )
        return relaxed.directions(scatter, task.rank)

    def _keep_leading(self, task: Task, scatter: Array, intercept: Array) -> None:
        counts, weights = asked_sparsity(self, task.rank, np.diag(scatter) > 0)
        if counts is not None:
            directions = of_given_sizes(scatter, counts)
        elif weights is not None:
            directions = self._relaxed(task, scatter)
        else:
            directions = principal_directions(scatter, task.rank)
        self._keep(directions, intercept, scatter.__matmul__, np.trace(scatter), is_uniform(counts))


class OfRanks(OfScatter):
    _saved = ("_knots", "_normal_scores")

    @abstractmethod
    def _correlations(self, task: Task, ranks: Array) -> Array:
        """The latent correlations. The diagonal is ignored."""

    def _scales(self, task: Task) -> Array:
        return np.ones(task.matrix.shape[1])

    def _solve(self, task: Task) -> None:
        margins, ranks, ties = Margins.learn(dense(task.matrix), task.weights)
        varying = np.ptp(ranks, axis=0) > 0
        if len(tied := np.flatnonzero(varying & (ties > _MOST_TIED_PAIRS))):
            names = self._names()
            notify(
                f"Over a tenth of the pairs of rows are tied in {some([names[j] for j in tied])}. "
                "Ties pull rank correlations towards 0; ExponentialPCA suits counts and ratings."
            )
        scatter, scales = self._correlations(task, ranks), self._scales(task) * varying
        np.fill_diagonal(scatter, 1)
        self._knots, self._normal_scores = margins.values, margins.scores * scales
        self._keep_leading(task, scatter * np.outer(scales, scales), np.zeros(len(scales)))

    def _centred(self, X: Data) -> ShiftedRows:
        rows = dense(self._rows(X))
        return ShiftedRows(Margins(self._knots, self._normal_scores).normal_scores(rows), None)

    def inverse_transform(self, Z: Data) -> Array:
        """The points that have these scores, mapped back through each column's quantiles."""
        latent: Any = super().inverse_transform(Z)
        return Margins(self._knots, self._normal_scores).original_values(latent)
