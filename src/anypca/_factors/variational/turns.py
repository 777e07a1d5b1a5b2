"""Changes of axes for uncertain scores. Each gives the matrix that multiplies the scores.

A diagonal covariance cannot follow a turn, so there the bolder ones may raise the objective.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import expm

from anypca._factors.axes import Remapping, newton_shift, whitening_matrix
from anypca._factors.objective import Objective, Posterior
from anypca._factors.score_priors import HeavyTailed
from anypca._types import Array

_LARGEST_ANGLE = 0.1
_MAX_UNMIXING_ROUNDS = 30  # they need no sweep
_LAST_SHARE = 1e-2  # of the whole turn, that the last round adds

Turn = Callable[[Objective, Posterior], Array]


def centred_and_turned(objective: Objective, posterior: Posterior, turn: Turn) -> Remapping:
    """Gives the intercepts the shifts that lower the objective most, and then turns."""
    likelihood, link = objective.likelihood, objective.likelihood.link
    factors, gradient = posterior.parameters, posterior.gradient
    explained = newton_shift(
        link.covariates,
        link.covariates.T @ gradient.scores - gradient.coefficients.T @ factors.loadings,
        likelihood.weights[:, None] * posterior.ridges[0],
    )
    common = newton_shift(
        link.row_intercept,
        link.row_intercept.T @ gradient.loadings - gradient.intercepts.T @ factors.scores,
        likelihood.free_columns[:, None] * posterior.ridges[1],
    )
    centred = replace(
        posterior,
        rows=replace(posterior.rows, means=factors.scores - link.covariates @ explained),
        columns=replace(posterior.columns, means=factors.loadings - link.row_intercept @ common),
    )
    stretch = (turn if factors.rank else unit_scale)(objective, centred)
    return Remapping(link, stretch, explained, common, link.row_intercept @ common)


def _mean_moments(objective: Objective, posterior: Posterior) -> Array:
    weights = objective.likelihood.weights
    return posterior.rows.moments(weights) / weights.sum()


def unit_scale(objective: Objective, posterior: Posterior) -> Array:
    """Gives the scores a second moment of 1, and does not turn."""
    return np.diag(np.diag(_mean_moments(objective, posterior)) ** -0.5)


def principal_turn(objective: Objective, posterior: Posterior) -> Array:
    """Turns to the loadings' principal axes, with white scores."""
    loading_moments = posterior.columns.moments(1.0 * objective.likelihood.free_columns)
    return whitening_matrix(_mean_moments(objective, posterior), loading_moments)


def newton_turn(objective: Objective, posterior: Posterior) -> Array:
    """Returns expm(E), with a step for each pair of entries E[r, s] and E[s, r] on its own."""
    factors = posterior.parameters
    gradient = posterior.gradient
    weights = objective.likelihood.weights
    slopes = np.asarray(factors.scores.T @ gradient.scores - gradient.loadings.T @ factors.loadings)
    of_rows, of_columns = posterior.ridges
    curvatures = np.asarray(
        (weights[:, None] * factors.scores**2).T @ (of_rows + 0 * factors.scores)
        + of_columns.T @ factors.loadings**2
    )
    coupling = np.add.outer(np.diag(curvatures), np.diag(curvatures)) / 2
    # Two components of one strength can turn freely, so their determinant is about 0.
    products = curvatures * curvatures.T + 1e-300
    determinants = np.maximum(np.abs(products - coupling**2), 1e-4 * products)
    steps = (coupling * slopes.T - curvatures.T * slopes) / determinants
    np.fill_diagonal(steps, 0)
    turn = expm(steps / np.maximum(1, np.sqrt(np.abs(steps * steps.T)) / _LARGEST_ANGLE))
    return turn @ unit_scale(objective, posterior)


def unmixing_turn(objective: Objective, posterior: Posterior) -> Array:
    """Takes rounds of iterative projection (Ono and Miyabe, 2010), for full covariances.

    Each minimises the quadratic that bounds the `HeavyTailed` prior, one score at a time.
    """
    rows, form, weights = posterior.rows, posterior.rows.form, objective.likelihood.weights
    by_row, turn = form.outer(rows.factors) + rows.covariances, np.eye(form.rank)
    for _ in range(_MAX_UNMIXING_ROUNDS):
        sizes, before = np.sqrt(by_row @ form.for_traces(form.outer(turn.T)).T), turn.copy()
        shares = weights / weights.sum() * HeavyTailed.precisions(sizes).T
        for place, moments in enumerate(form.symmetric(shares @ by_row)):
            direction = np.linalg.solve(turn.T @ moments, np.eye(form.rank)[place])
            turn[:, place] = direction / np.sqrt(direction @ moments @ direction)
        if np.abs(turn - before).max() <= _LAST_SHARE * np.abs(turn - np.eye(form.rank)).max():
            break
    return turn
