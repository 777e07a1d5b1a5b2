"""Sparse PCA by a convex relaxation."""

import numpy as np

from anypca._base.parameters import asked_sparsity, check_room, check_shared, with_keywords
from anypca._base.subspace import Task
from anypca._data.numbers import refuse_beyond
from anypca._methods.least_squares.base import OfCovariance
from anypca._numerics import fantope
from anypca._numerics.eigen import principal_directions
from anypca._numerics.loop import Trace
from anypca._numerics.scatter import Scatter
from anypca._types import Array


@with_keywords
class FantopePCA(OfCovariance):
    """Sparse PCA with no local minima: a convex relaxation, whose components share their features.

    With C the covariance, it maximises ``tr(CH) - sparsity |H|_1`` over the matrices H with
    eigenvalues from 0 to 1 that add up to ``n_components``. The components span H's leading
    eigenvectors. Each iteration is an eigendecomposition, so the limit is 1,000 columns.

    Parameters
    ----------
    n_nonzero : int
        Exactly this many features, the same for all components. The relaxation picks them, and PCA
        is then redone on them.
    sparsity : float
        The L1 weight, in place of ``n_nonzero``. With neither, it is mild, and may remove no
        feature: the median size of a covariance.
    tol : float
        Stop when the duality gap is under this share of the last component's eigenvalue.

    Attributes
    ----------
    duality_gap_ : float
        The relaxation's optimum is at most this much better.
    objective_history_ : ndarray of shape (iterations,)
        The best value so far, negated.

    Notes
    -----
    D'Aspremont, El Ghaoui, Jordan and Lanckriet (2007), "A direct formulation for sparse PCA using
    semidefinite programming"; for several components at once, Vu, Cho, Lei and Rohe (2013),
    "Fantope projection and selection".

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import FantopePCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> np.flatnonzero(FantopePCA(1, n_nonzero=3).fit(X).components_).tolist()
    [4, 5, 6]
    """

    _purpose = "Sparse PCA with a certified optimum, for few columns"
    _accepts = f"numbers without gaps, or their covariance; up to {fantope.MOST_COLUMNS:,} columns"
    _saved = ("duality_gap_",)

    n_nonzero: int | None = None
    sparsity: float | None = None
    max_iter: int = 5000
    tol: float = 1e-7

    def _check_size(self, shape: tuple[int, int]) -> None:
        refuse_beyond("FantopePCA", shape[1], fantope.MOST_COLUMNS, "columns", "ElasticNetPCA")

    def _solve_covariance(self, task: Task, scatter: Scatter, mean: Array) -> Trace:
        covariance = scatter.rows(np.arange(len(mean)))
        check_shared(self, "n_nonzero", "sparsity")
        counts, weights = asked_sparsity(self, task.rank, np.diag(covariance) > 0)
        # Beyond the matrix's own rank, the relaxation would only have ties to break.
        rank = max(1, int(principal_directions(covariance, task.rank).any(axis=0).sum()))
        if counts is None:
            weight = fantope.default_weight(covariance) if weights is None else weights[0]
            relaxed = fantope.relax(covariance, rank, weight, task.limits)
            directions = np.pad(
                relaxed.directions(covariance, rank), ((0, 0), (0, task.rank - rank))
            )
        else:
            check_room(counts[0], task.rank)
            chosen, weight, relaxed = fantope.choose_columns(
                covariance, rank, counts[0], task.limits
            )
            directions = principal_directions(covariance, task.rank, chosen)
        self._keep(directions, mean, covariance.__matmul__, np.trace(covariance))
        self.sparsity_, self.duality_gap_ = np.full(task.rank, weight), relaxed.gap
        return relaxed.trace
