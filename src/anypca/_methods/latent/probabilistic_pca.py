"""PCA as a Gaussian latent-variable model."""

import numpy as np

from anypca._base.parameters import with_keywords
from anypca._base.subspace import Task
from anypca._methods.latent.base import Latent, principal_turn
from anypca._numerics.gaussian import fits
from anypca._numerics.gaussian.em import View
from anypca._numerics.loop import Trace
from anypca._types import Data


@with_keywords
class ProbabilisticPCA(Latent):
    """PCA with a likelihood, missing cells and the scores' uncertainty.

    A row is ``intercept_ + z @ components_`` plus noise of one variance, with standard normal z.
    The fit maximises the likelihood of the observed cells: in closed form, or by EM if there are
    gaps. The scores are posterior means, so they are shrunk, and `reconstruct` imputes.

    Notes
    -----
    Tipping and Bishop (1999), "Probabilistic principal component analysis".

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import ProbabilisticPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> X[::7, 5] = np.nan
    >>> sorted(ProbabilisticPCA(1).fit(X).top_features(3)["feature"])
    [4, 5, 6]
    """

    _purpose = "Measurements with gaps; a likelihood that can choose the rank"

    def _solve(self, task: Task) -> Trace:
        view = View.of(task.matrix, task.weights)
        block, trace = fits.probabilistic(
            view, fits.closed_form(view, task.rank, task.random), task.limits
        )
        self._keep_block(view, block, block.loadings @ principal_turn(block.loadings))
        return trace

    def bic(self, X: Data) -> float:
        """-2 log-likelihood + log(rows) x the number of free parameters. Lower is better."""
        likelihoods, (rank, n_columns) = self.score_samples(X), self.components_.shape
        size = n_columns * (rank + 1) - rank * (rank - 1) / 2 + 1
        return float(size * np.log(len(likelihoods)) - 2 * likelihoods.sum())
