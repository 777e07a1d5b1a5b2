"""Changes of axes that keep every link's mean, and bring the posteriors nearer to their priors.

The bound is far flatter along these than any row's or column's Hessian suggests, so steps crawl
along them. They have a closed form.
"""

import numpy as np

from anypca._factors.balance import Remapping
from anypca._factors.learnt.bound import Posterior
from anypca._factors.likelihood import Likelihood
from anypca._numerics.eigen import symmetric_power
from anypca._types import Array


def better_axes(likelihood: Likelihood, posterior: Posterior, *, turn: bool) -> Remapping:
    """Centre both sides and whiten the scores. ``turn`` goes on to the loadings' principal axes.

    A diagonal covariance cannot follow a turn, which therefore may raise the bound.
    """
    link, weights, free = likelihood.link, likelihood.weights, likelihood.free_columns
    factors, rows, columns = posterior.parameters, posterior.rows, posterior.columns
    explained = _regress(factors.scores, link.covariates, weights[:, None] * rows.ridges)
    common = _regress(factors.loadings, link.row_intercept, free[:, None] * columns.ridges)
    scores = factors.scores - link.covariates @ explained
    loadings = factors.loadings - link.row_intercept @ common
    moments = np.asarray(scores.T @ (weights[:, None] * scores)) + rows.form.total(
        rows.covariances, weights
    )
    moments /= weights.sum()
    stretch = np.diag(np.diag(moments) ** -0.5)
    if turn and factors.rank > 1:
        root = symmetric_power(moments, 0.5)
        of_loadings = np.asarray(loadings.T @ loadings) + columns.form.total(
            columns.covariances, 1.0 * free
        )
        stretch = np.linalg.solve(root, np.linalg.eigh(root @ of_loadings @ root)[1][:, ::-1])
    return Remapping(link, stretch, explained, common, link.row_intercept @ common)


def _regress(values: Array, design: Array, weights: Array) -> Array:
    """Terms x components. Each component has weights of its own."""
    coefficients = np.zeros((design.shape[1], values.shape[1]))
    for place in range(values.shape[1] * bool(design.shape[1])):
        weighted = (weights[:, place : place + 1] * design).T
        gram, target = np.asarray(weighted @ design), np.asarray(weighted @ values[:, place])
        coefficients[:, place] = np.linalg.pinv(gram) @ target
    return coefficients
