"""Sparse PCA with loadings of one sign."""

from collections.abc import Sequence

import numpy as np

from anypca._base.parameters import Seeded, asked_sparsity, with_keywords
from anypca._base.subspace import Task
from anypca._factors.plan.sizes import start_count
from anypca._methods.least_squares.base import OfCovariance
from anypca._methods.least_squares.solvers.nonnegative import best_ascent
from anypca._numerics.loop import Trace
from anypca._numerics.principal_axes import is_uniform
from anypca._numerics.scatter import Scatter
from anypca._types import Array


@with_keywords
class NonnegativeSparsePCA(OfCovariance, Seeded):
    """Sparse PCA whose loadings are never negative, so that each score is a weighted sum.

    With C the covariance, it maximises ``tr(U'CU) / 2 - a |I - U'U|^2 / 4 - sparsity * sum(U)``
    over U >= 0. Nonnegative components can be orthogonal only by sharing no feature, so they are
    sparse even without the penalty. The scores have both signs: this is not NMF. For sparse or wide
    data, C is never formed.

    Parameters
    ----------
    n_nonzero : int, or one per component
        This many features in each component. The penalty picks them, and the fit is then redone on
        them without it. If too few features go together for that, it warns.
    sparsity : float, or one per component
        The penalty's weight, in place of ``n_nonzero``. With neither it is 0.
    orthogonality : float
        a over the largest eigenvalue. Small values give duplicate components.
    n_init : int or "auto"
        Starts to try. "auto" is 6 up to 141 columns, and 1 beyond.

    Notes
    -----
    Zass and Shashua (2007), "Nonnegative sparse PCA".

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import NonnegativeSparsePCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> np.flatnonzero(NonnegativeSparsePCA(1, n_nonzero=3).fit(X).components_).tolist()
    [4, 5, 6]
    """

    _purpose = "Sparse PCA whose loadings are all positive"

    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | Sequence[float] | None = None
    orthogonality: float = 2.0
    n_init: int | str = "auto"
    max_iter: int = 5000

    def _solve_covariance(self, task: Task, scatter: Scatter, mean: Array) -> Trace:
        counts, weights = asked_sparsity(self, task.rank, scatter.diagonal > 0)
        ascent, trace = best_ascent(
            scatter,
            self.orthogonality,
            np.zeros(task.rank) if weights is None else weights,
            start_count(self.n_init, (len(mean), len(mean))),
            task.limits,
            task.random,
        )
        if counts is not None:
            trace = ascent.fit_counts(counts, task.limits)
        reorder = is_uniform(counts, weights)
        turn = self._keep(ascent.directions, mean, scatter.times, scatter.trace, reorder)
        self.sparsity_ = ascent.weights @ turn
        return trace
