"""Sparse PCA as an elastic-net regression."""

from collections.abc import Sequence

import numpy as np

from anypca._base.parameters import asked_sparsity, with_keywords
from anypca._base.subspace import Task
from anypca._methods.least_squares.base import OfCovariance
from anypca._methods.least_squares.solvers.elastic_net import ElasticNet
from anypca._numerics.eigen import unit_columns
from anypca._numerics.loop import Trace
from anypca._numerics.principal_axes import is_uniform
from anypca._numerics.scatter import Scatter
from anypca._types import Array


@with_keywords
class ElasticNetPCA(OfCovariance):
    """Sparse PCA whose loadings are an elastic-net regression of the scores on the data.

    With C the covariance, it minimises ``tr (I - BA')' C (I - BA') + alpha |B|^2 + sparsity |B|_1``
    over loadings B and orthonormal A. The components are B's columns at unit length, and the scores
    are the centred rows times them. scikit-learn's ``SparsePCA`` solves another problem. For sparse
    or wide data, C is never formed.

    Parameters
    ----------
    n_nonzero : int, or one per component
        Exactly this many features in each component. As in the authors' package, each lasso takes
        the weight that leaves this many.
    sparsity : float, or one per component
        The L1 weight, in place of ``n_nonzero``. With neither, each component gets the square root
        of the number of features.
    refit : bool
        Under ``n_nonzero``, redo the fit on the features without the lasso, as the other sparse
        methods do. It is off by default, so that the results are the published ones. If the
        supports have not settled in 200 iterations, it is done anyway.
    alpha : float
        The ridge on B, in the covariance's units. Without L1 any value gives PCA. Raise it when
        columns outnumber rows.

    Notes
    -----
    Zou, Hastie and Tibshirani (2006), "Sparse principal component analysis". The refit is ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import ElasticNetPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> np.flatnonzero(ElasticNetPCA(1, n_nonzero=3).fit(X).components_).tolist()
    [4, 5, 6]
    """

    _purpose = "The usual sparse PCA, of measurements or a covariance matrix"

    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | Sequence[float] | None = None
    refit: bool = False
    alpha: float = 1e-6

    def _solve_covariance(self, task: Task, scatter: Scatter, mean: Array) -> Trace:
        usable = scatter.diagonal > 0
        counts, weights = asked_sparsity(self, task.rank, usable)
        solver = ElasticNet(scatter, task.rank, self.alpha)
        if weights is None:
            default = np.full(task.rank, int(np.ceil(np.sqrt(usable.sum()))))
            trace = solver.fit_counts(
                default if counts is None else counts, self.refit, task.limits
            )
        else:
            trace = solver.fit(weights, task.limits)
        directions, reorder = unit_columns(solver.loadings), is_uniform(counts, weights)
        turn = self._keep(directions, mean, scatter.times, scatter.trace, reorder)
        self.sparsity_ = solver.weights @ np.abs(turn)
        return trace
