"""PCA of a Gaussian copula."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np

from anypca._base.parameters import with_parameters
from anypca._base.subspace import Task
from anypca._data.centred import Centred
from anypca._data.text.rules import Text
from anypca._methods.robust.base import OfRanks
from anypca._types import Array


@with_parameters
class CopulaPCA(OfRanks):
    """PCA of columns that would be jointly normal after unknown increasing transforms.

    The latent correlations are ``2 sin(pi rho / 6)``, with rho Spearman's. Skew and outlying values
    in a column then change nothing. A row is scored by turning each value into the normal score of
    its rank among the training values, and projecting. The limit is 5,000 columns.

    Parameters
    ----------
    n_components : int
        At most the smaller of the numbers of rows and columns.
    scatter : "correlation" or "covariance"
        The latent correlations (COCA), or those times the columns' own standard deviations.
    n_nonzero : int, or one per component
        Exactly this many features in each component, by the truncated power method.
    sparsity : float
        In place of ``n_nonzero``: the L1 weight of `FantopePCA`'s relaxation, for up to 1,000
        columns. With neither, the components are dense.
    text : Text, optional
        How documents become word counts.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Of unit length.
    intercept_ : ndarray of shape (features,)
        Zeros, the mean of the normal scores.
    explained_variance_ratio_ : ndarray of shape (components,)
        Of the latent matrix, adjusted where components correlate.

    Notes
    -----
    Han and Liu (2014), "High dimensional semiparametric scale-invariant principal component
    analysis". The scoring of rows is ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import CopulaPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = np.exp(signal + random.normal(size=(200, 20)))
    >>> sorted(CopulaPCA(1).fit(X).top_features(3)["feature"])
    [4, 5, 6]
    """

    _purpose = "Skewed columns, or outlying values"

    n_components: int = 2
    _: KW_ONLY
    scatter: str = "correlation"
    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | None = None
    text: Text | None = None

    def _correlations(self, task: Task, ranks: Array) -> Array:
        covariance = Centred.of(ranks, task.weights).covariance()
        spreads = np.sqrt(np.maximum(np.diag(covariance), 1e-20))
        return 2 * np.sin(np.pi / 6 * covariance / np.outer(spreads, spreads))

    def _scales(self, task: Task) -> Array:
        if self.scatter == "correlation":
            return super()._scales(task)
        data = task.centred()
        return np.sqrt(data.variances * data.unbiasing)
