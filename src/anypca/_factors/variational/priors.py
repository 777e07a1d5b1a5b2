"""Priors on the scores.

Each takes the rows' posterior means and covariances, and returns two things: each row's expected
minus log density, less log(2 pi) / 2 per score, and the precisions that are twice its slopes in the
second moments. One row of precisions may stand for all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anypca._factors.variational.covariance import CovarianceForm
from anypca._types import Array

ScorePrior = Callable[[CovarianceForm, Array, Array], tuple[Array, Array]]


def normal(form: CovarianceForm, means: Array, covariances: Array) -> tuple[Array, Array]:
    return (means * means + form.diagonal(covariances)).sum(axis=1) / 2, 1.0 * form.on_diagonal[
        None
    ]


def heavy_tailed(form: CovarianceForm, means: Array, covariances: Array) -> tuple[Array, Array]:
    """The density 1 / (pi cosh s). log cosh is concave in s^2, so this is an upper bound."""
    sizes, precisions = np.sqrt(means**2 + form.diagonal(covariances)), np.zeros(covariances.shape)
    precisions[:, form.on_diagonal] = np.tanh(sizes) / sizes
    return (np.logaddexp(sizes, -sizes) + np.log(np.pi / 8) / 2).sum(axis=1), precisions


@dataclass(frozen=True)
class Correlated:
    """Normal, with its covariance at the best value for these rows.

    One row's worth is taken as unpaired. Otherwise a weak direction drives its correlation to 1.
    """

    views: Array  # each score's
    weights: Array

    def covariance(self, form: CovarianceForm, means: Array, covariances: Array) -> Array:
        return form.total(form.outer(means) + covariances, self.weights) / self.weights.sum()

    def __call__(
        self, form: CovarianceForm, means: Array, covariances: Array
    ) -> tuple[Array, Array]:
        kept = 1 - (self.views[:, None] != self.views) / max(self.weights.sum(), 2)
        covariance = kept * self.covariance(form, means, covariances)
        cost = (np.linalg.slogdet(covariance)[1] + form.rank) / 2
        return np.full(len(means), cost), form.entries((kept * np.linalg.inv(covariance))[None])
