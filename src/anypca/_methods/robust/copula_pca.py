"""PCA of a Gaussian copula."""

import numpy as np

from anypca._base.parameters import with_keywords
from anypca._base.subspace import Task
from anypca._data.centred import Centred
from anypca._methods.robust.base import OfRanks
from anypca._methods.robust.solvers.ball import Ball
from anypca._methods.robust.solvers.sparse_directions import within_ball
from anypca._methods.robust.solvers.spearman import latent_scatter
from anypca._numerics.scatter import Scatter
from anypca._types import Array

_MOST_COLUMNS = 50_000  # every pair is still visited once


@with_keywords
class CopulaPCA(OfRanks):
    """PCA of columns that would be jointly normal after unknown increasing transforms.

    The latent correlations are ``2 sin(pi rho / 6)``, with rho Spearman's. Skew and outlying values
    in a column then change nothing. A row is scored by turning each value into the normal score of
    its rank in a histogram of the training column, and projecting. The limits are 50,000 columns
    and 1e8 cells. Beyond 5,000 columns the matrix is not formed, and the sine is replaced by its
    tangent for correlations under 0.05, or beyond the strongest 5 million.

    Parameters
    ----------
    scatter : "correlation" or "covariance"
        The latent correlations (COCA), or those times the columns' own standard deviations.
    sparsity : float
        In place of ``n_nonzero``: the L1 weight of `FantopePCA`'s relaxation, for up to 1,000
        columns.
    ball_radius : float
        In place of ``n_nonzero`` and ``sparsity``: each component's ``sum |loading|^q`` is at most
        this, which is 1 or more. With none of the three, the components are dense.
    ball_exponent : float
        That q, above 0 and at most 1. ``n_nonzero`` is the ball of q = 0.

    Notes
    -----
    Han and Liu (2014), "High dimensional semiparametric scale-invariant principal component
    analysis". The scoring of rows is ours, and so is the choice of shrinking or cutting in a ball.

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
    _accepts = f"numbers without gaps, dense or sparse; up to {_MOST_COLUMNS:,} columns"
    _most_columns = _MOST_COLUMNS

    scatter: str = "correlation"
    ball_radius: float | None = None
    ball_exponent: float = 1.0

    def _latent_scatter(self, ranks: Centred, scales: Array) -> Scatter:
        return latent_scatter(ranks, scales)

    def _directions(self, task: Task, scatter: Scatter) -> Array:
        if self.ball_radius is None:
            return super()._directions(task, scatter)
        if self.n_nonzero is not None or self.sparsity is not None:
            raise ValueError("Give only one of n_nonzero, sparsity and ball_radius.")
        return within_ball(scatter, task.rank, Ball(self.ball_exponent, self.ball_radius))

    def _scales(self, task: Task) -> Array:
        if self.scatter == "correlation":
            return super()._scales(task)
        data = task.centred()
        return np.sqrt(data.variances * data.unbiasing)
