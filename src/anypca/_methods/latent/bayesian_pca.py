"""Probabilistic PCA that finds its own rank."""

import numpy as np

from anypca._base.method import FindsRank
from anypca._base.parameters import with_parameters
from anypca._base.subspace import Task
from anypca._methods.latent.base import Latent, principal_turn
from anypca._numerics.gaussian import fits
from anypca._numerics.gaussian.em import View
from anypca._numerics.loop import Trace


@with_parameters
class BayesianPCA(FindsRank, Latent):
    """`ProbabilisticPCA` that finds its own rank, by automatic relevance determination.

    Each component's loadings have a normal prior whose variance is fitted. Components that the data
    do not support shrink, and are dropped.

    Parameters
    ----------
    n_components : int, optional
        An upper bound, itself capped at half the distinct rows. By default it is one less than the
        columns, and at most 30.

    Attributes
    ----------
    n_components_ : int
        How many survive. If none does, ``components_`` has one row of zeros.

    Notes
    -----
    Bishop (1999), "Bayesian PCA".

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import BayesianPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> BayesianPCA().fit(X).n_components_
    1
    """

    _purpose = "Measurements with gaps; finds the number of components by itself"
    _default_bound = 30

    n_components: int | None = None  # type: ignore[assignment]

    def _solve(self, task: Task) -> Trace:
        view = View.of(task.matrix, task.weights)
        rank = fits.safe_rank(view, task.rank)
        block, trace = fits.bayesian(view, fits.closed_form(view, rank, task.random), task.limits)
        loadings = block.loadings @ principal_turn(block.loadings)
        self._keep_block(view, block, loadings if loadings.size else np.zeros((len(loadings), 1)))
        return trace
