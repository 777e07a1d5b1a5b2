"""The methods that need only the covariance matrix, which may be given."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from anypca._base.parameters import Iterative, with_keywords
from anypca._base.subspace import SubspaceFit, Task
from anypca._data.centred import dense
from anypca._data.numbers import refuse_beyond
from anypca._numerics.eigen import MOST_COLUMNS, top_eigen
from anypca._numerics.loop import Trace
from anypca._numerics.scatter import Scatter, WholeScatter, covariance_of
from anypca._types import Array


@with_keywords
class OfCovariance(SubspaceFit, Iterative):
    """Sparse PCA of the covariance matrix.

    Parameters
    ----------
    precomputed : bool
        Whether X is a covariance or correlation matrix, and not rows. The intercepts are then 0.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Of unit length.
    intercept_ : ndarray of shape (features,)
    explained_variance_ratio_ : ndarray of shape (components,)
        What each adds to the ones before it, so correlated components count nothing twice.
    sparsity_ : ndarray of shape (components,)
        The weights as given, or those at which the support was picked.
    objective_history_ : ndarray of shape (iterations,)
    n_iter_ : int
    converged_ : bool
    """

    _accepts = "numbers without gaps, dense or sparse, or their covariance"
    _saved: ClassVar[tuple[str, ...]] = ("sparsity_",)

    precomputed: bool = False

    @abstractmethod
    def _solve_covariance(self, task: Task, scatter: Scatter, mean: Array) -> Trace: ...

    def _solve(self, task: Task) -> Trace:
        if self.precomputed:
            what, other = "columns with precomputed=True", "A fit to the data themselves"
            refuse_beyond(type(self).__name__, task.matrix.shape[1], MOST_COLUMNS, what, other)
            given = WholeScatter(_checked(task))
            return self._solve_covariance(task, given, np.zeros(len(given.matrix)))
        data = task.centred()
        return self._solve_covariance(task, covariance_of(data), data.mean)


def _checked(task: Task) -> Array:
    rule = "With precomputed=True, X must be a covariance or correlation matrix"
    if task.source.cells.shape[0] != task.matrix.shape[1]:
        raise ValueError(f"{rule}, so square; its shape is {task.source.cells.shape}.")
    if np.ptp(task.weights) or len(task.weights) != task.matrix.shape[1]:
        raise ValueError(f"{rule}, whose rows take no sample_weight.")
    matrix = np.asarray(dense(task.matrix), np.float64)
    size = np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > 1e-6 * size:
        raise ValueError(f"{rule}, but it is not symmetric.")
    matrix = (matrix + matrix.T) / 2
    # A printed table's rounding can leave an eigenvalue just below zero.
    if (shortfall := top_eigen(-matrix, 1)[0][0]) > 1e-2 * size:
        raise ValueError(f"{rule}, but it has the negative eigenvalue {-shortfall:.3g}.")
    return matrix + max(shortfall, 0) * np.diag(np.diag(matrix) > 0)
