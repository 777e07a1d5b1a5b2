"""Priors on the scores.

Each takes the rows' posterior second moments, and returns two things: each row's expected minus log
density, less log(2 pi) / 2 per score, and the precisions that are twice its slopes in them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anypca._factors.variational.covariance import CovarianceForm
from anypca._types import Array

ScorePrior = Callable[[CovarianceForm, Array], tuple[Array, Array]]


def normal(form: CovarianceForm, moments: Array) -> tuple[Array, Array]:
    return moments @ form.on_diagonal / 2, np.ones((len(moments), 1)) * form.on_diagonal


def heavy_tailed(form: CovarianceForm, moments: Array) -> tuple[Array, Array]:
    """The density 1 / (pi cosh s). log cosh is concave in s^2, so this is an upper bound."""
    sizes, precisions = np.sqrt(moments[:, form.on_diagonal]), np.zeros(moments.shape)
    precisions[:, form.on_diagonal] = np.tanh(sizes) / sizes
    return (np.logaddexp(sizes, -sizes) + np.log(np.pi / 8) / 2).sum(axis=1), precisions


@dataclass(frozen=True)
class Correlated:
    """Normal, with its covariance at the best value for these rows.

    One row's worth is taken as unpaired. Otherwise a weak direction drives its correlation to 1.
    """

    views: Array  # each score's
    weights: Array

    def covariance(self, form: CovarianceForm, moments: Array) -> Array:
        return form.symmetric((self.weights @ moments)[None])[0] / self.weights.sum()

    def __call__(self, form: CovarianceForm, moments: Array) -> tuple[Array, Array]:
        kept = 1 - (self.views[:, None] != self.views) / max(self.weights.sum(), 2)
        covariance, ones = kept * self.covariance(form, moments), np.ones(len(moments))
        cost = (np.linalg.slogdet(covariance)[1] + form.rank) / 2
        return cost * ones, ones[:, None] * form.entries((kept * np.linalg.inv(covariance))[None])
