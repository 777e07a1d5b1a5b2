"""The methods that put another matrix in the covariance's place."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from anypca._data.numbers import refuse_beyond
from anypca._methods.sparsity import asked_sparsity, check_shared
from anypca._methods.subspace_fit import SubspaceFit, Task
from anypca._notice import notify
from anypca._solvers.principal_axes import is_uniform
from anypca._solvers.scatter import fantope
from anypca._solvers.scatter.eigen import MOST_COLUMNS, principal_directions
from anypca._solvers.scatter.leading import of_given_sizes
from anypca._types import Array

_MOST_CELLS = 100_000_000
_ALTERNATIVE = "SphericalPCA"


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
