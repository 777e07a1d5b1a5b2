"""PCA of an elliptical copula."""

import numpy as np

from anypca._base.parameters import with_keywords
from anypca._data.centred import Centred, dense
from anypca._methods.robust.base import OfRanks
from anypca._methods.robust.solvers.ranks import kendall_matrix
from anypca._numerics.scatter import Scatter, WholeScatter
from anypca._sweep.sweep import open_sweep
from anypca._types import Array


@with_keywords
class TransellipticalPCA(OfRanks):
    """PCA of columns that would be jointly elliptical after unknown increasing transforms.

    The latent correlations are ``sin(pi tau / 2)``, with tau Kendall's tau-a. Unlike `CopulaPCA`'s,
    they are right under heavy tails that hit a whole row. With ``n_nonzero`` this is also
    meta-elliptical sparse PCA, which has the same estimator. Rows are scored as in `CopulaPCA`;
    normal scores are only a convention here. The limit is 5,000 columns.

    Parameters
    ----------
    n_jobs : int
        The number of threads; -1 is one per core.

    Notes
    -----
    Han and Liu (2012), "Transelliptical component analysis", and (2014), "Scale-invariant sparse
    PCA on high-dimensional meta-elliptical data". The scoring of rows is ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import TransellipticalPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = (signal + random.normal(size=(200, 20))) / random.normal(size=(200, 1))  # Cauchy tails
    >>> sorted(TransellipticalPCA(1).fit(X).top_features(3)["feature"])
    [4, 5, 6]
    """

    _purpose = "Skewed columns and heavy tails together"

    n_jobs: int | None = -1

    def _latent_scatter(self, ranks: Centred, scales: Array) -> Scatter:
        with open_sweep(self.n_jobs) as sweep:
            latent = np.sin(np.pi / 2 * kendall_matrix(sweep, dense(ranks.matrix), ranks.weights))
        np.fill_diagonal(latent, 1)
        return WholeScatter(latent * np.outer(scales, scales))
