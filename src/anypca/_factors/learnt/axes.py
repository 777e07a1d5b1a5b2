"""Changes of axes that keep every link's mean, and bring the posteriors nearer to their priors.

The bound is far flatter along these than any row's or column's Hessian suggests, so steps crawl
along them. They have a closed form.
"""

from enum import Enum, auto

import numpy as np
from scipy.linalg import expm

from anypca._factors.balance import Remapping
from anypca._factors.learnt.bound import Posterior
from anypca._factors.likelihood import Likelihood
from anypca._numerics.eigen import symmetric_power
from anypca._types import Array

_LARGEST_ANGLE = 0.1


class Turn(Enum):
    """A diagonal covariance cannot follow a turn, so the bolder ones may raise the bound."""

    PRINCIPAL = auto()  # to the loadings' principal axes, with uncorrelated scores
    NEWTON = auto()
    NONE = auto()


def better_axes(likelihood: Likelihood, posterior: Posterior, turn: Turn) -> Remapping:
    """Centre both sides, give the scores a second moment of 1, and turn."""
    link, weights, free = likelihood.link, likelihood.weights, likelihood.free_columns
    factors, rows, columns = posterior.parameters, posterior.rows, posterior.columns
    gradient = posterior.gradient
    explained = newton_shift(
        link.covariates,
        link.covariates.T @ gradient.scores - gradient.coefficients.T @ factors.loadings,
        weights[:, None] * rows.ridges,
    )
    common = newton_shift(
        link.row_intercept,
        link.row_intercept.T @ gradient.loadings - gradient.intercepts.T @ factors.scores,
        free[:, None] * columns.ridges,
    )
    scores = factors.scores - link.covariates @ explained
    loadings = factors.loadings - link.row_intercept @ common
    moments = np.asarray(scores.T @ (weights[:, None] * scores)) + rows.form.total(
        rows.covariances, weights
    )
    moments /= weights.sum()
    stretch = np.diag(np.diag(moments) ** -0.5)
    if turn is Turn.NEWTON and factors.rank > 1:
        stretch = _newton_turn(posterior, weights) @ stretch
    elif turn is Turn.PRINCIPAL and factors.rank > 1:
        root = symmetric_power(moments, 0.5)
        of_loadings = np.asarray(loadings.T @ loadings) + columns.form.total(
            columns.covariances, 1.0 * free
        )
        stretch = np.linalg.solve(root, np.linalg.eigh(root @ of_loadings @ root)[1][:, ::-1])
    return Remapping(link, stretch, explained, common, link.row_intercept @ common)


def _newton_turn(posterior: Posterior, weights: Array) -> Array:
    """expm(E), with a step for each pair of entries E[r, s] and E[s, r] on its own."""
    factors, gradient = posterior.parameters, posterior.gradient
    slopes = np.asarray(factors.scores.T @ gradient.scores - gradient.loadings.T @ factors.loadings)
    curvatures = np.asarray(
        (weights[:, None] * factors.scores**2).T @ posterior.rows.ridges
        + posterior.columns.ridges.T @ factors.loadings**2
    )
    coupling = np.add.outer(np.diag(curvatures), np.diag(curvatures)) / 2
    # Two components of one strength can turn freely, so their determinant is about 0.
    products = curvatures * curvatures.T + 1e-300
    determinants = np.maximum(np.abs(products - coupling**2), 1e-4 * products)
    steps = (coupling * slopes.T - curvatures.T * slopes) / determinants
    np.fill_diagonal(steps, 0)
    return expm(steps / np.maximum(1, np.sqrt(np.abs(steps * steps.T)) / _LARGEST_ANGLE))


def newton_shift(design: Array, slopes: Array, curvatures: Array) -> Array:
    """Terms x components: a Newton step for what the other side's intercepts can take over."""
    shifts, slopes = np.zeros(slopes.shape), np.asarray(slopes)
    for place in range(slopes.shape[1] * bool(len(slopes))):
        hessian = np.asarray((curvatures[:, place : place + 1] * design).T @ design)
        shifts[:, place] = np.linalg.pinv(hessian) @ slopes[:, place]
    return shifts
