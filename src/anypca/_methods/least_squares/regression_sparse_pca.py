"""Sparse PCA by reduction to a regression."""

from typing import Any, Self

import numpy as np

from anypca._base.parameters import (
    Seeded,
    asked_sparsity,
    check_room,
    check_shared,
    with_keywords,
)
from anypca._base.subspace import SubspaceFit, Task
from anypca._data.centred import Centred
from anypca._methods.least_squares.solvers.regression_sparse import (
    regression_estimates,
    thresholded_subspace,
)
from anypca._numerics.eigen import top_eigen
from anypca._numerics.svd import leading_axes
from anypca._types import Data


@with_keywords
class RegressionSparsePCA(SubspaceFit, Seeded):
    """Sparse PCA for very many columns, of which few carry any signal, with nothing to tune.

    It assumes the same noise in every column, and takes the median variance for it. Adding and
    subtracting fresh noise makes two independent samples. One gives rough scores, and the other is
    regressed on them and keeps the columns that stand out. All components share those columns. It
    takes no weights.

    Parameters
    ----------
    n_nonzero : int
        Exactly this many features, the same for all components. The regression ranks them, and PCA
        is then redone on them.
    sparsity : float
        In place of ``n_nonzero``: a factor on the paper's thresholds, 1 by default.
    random_state : int, RandomState or None
        Seeds the noise, on which the result depends.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Of unit length.
    intercept_ : ndarray of shape (features,)
    explained_variance_ratio_ : ndarray of shape (components,)
        What each adds to the ones before it, so correlated components count nothing twice.

    Notes
    -----
    Cai, Ma and Wu (2013), "Sparse PCA: optimal rates and adaptive estimation". The estimate of the
    noise is ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import RegressionSparsePCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> np.flatnonzero(RegressionSparsePCA(1, random_state=0).fit(X).components_).tolist()
    [4, 5, 6]
    """

    _purpose = "Finds the few columns that matter among very many"
    _takes_weights = False

    n_nonzero: int | None = None
    sparsity: float | None = None

    def fit(self, X: Data, y: Any = None, **unsupported: Any) -> Self:
        """Fit the components. ``y`` is ignored."""
        return super().fit(X, **unsupported)

    def _solve(self, task: Task) -> None:
        check_shared(self, "n_nonzero", "sparsity")
        data, directions = task.centred(), np.zeros((task.matrix.shape[1], task.rank))
        counts, weights = asked_sparsity(self, task.rank, data.varying)
        rank = min(task.rank, int(data.varying.sum()))
        if counts is not None:
            check_room(counts[0], rank)
            sizes = (np.hstack(regression_estimates(data, rank, task.random)) ** 2).sum(axis=1)
            chosen = np.sort(np.argsort(-sizes)[: counts[0]])
            own = Centred(data.matrix[:, chosen], data.weights, data.mean[chosen])
            directions[chosen] = leading_axes(own, rank, task.random).directions
        elif rank:
            estimates = regression_estimates(data, rank, task.random)
            basis = thresholded_subspace(estimates, 1 if weights is None else weights[0])
            variances, turn = top_eigen(basis.T @ data.covariance_times(basis), rank)
            directions[:, :rank] = basis @ turn * (variances > 1e-13 * variances[0])
        self._keep(directions, data.mean, data.covariance_times, data.variances.sum())
