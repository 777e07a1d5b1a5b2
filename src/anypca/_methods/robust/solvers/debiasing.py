"""The covariance of the means, from data whose noise variance is a known function of them."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from anypca._data.centred import Centred
from anypca._methods.robust.solvers.sparse_directions import sparse_directions
from anypca._numerics.eigen import unit_columns
from anypca._numerics.svd import leading_axes
from anypca._types import Array
from anypca.families import Family

_FOLDS = 5
_BLEND = 0.1


def noise_variances(family: Family, means: Array) -> Array:
    """From the loss's derivatives, as its slope is (mean - x) x (the mean's slope) / variance."""
    with np.errstate(all="ignore"):
        link = family.link(means)
        at_zero, at_one = (family.derivatives(0 * means + x, link) for x in (0, 1))
        per_unit = at_zero[0] - at_one[0]
        curvature = at_zero[1] + means * (at_one[1] - at_zero[1])
        return np.where(np.isfinite(link), np.nan_to_num(curvature / per_unit**2), 0)


def homogenised(data: Centred, noise: Array) -> Centred:
    return data.scaled(np.divide(1, np.sqrt(noise), out=np.zeros(len(noise)), where=noise > 0))


def shrunk_axes(
    data: Centred, noise: Array, rank: int, random: np.random.RandomState
) -> tuple[Array, Array]:
    """Steps 1 to 4 of Liu, Dobriban and Singer: directions, and the means' variances along them."""
    axes = leading_axes(homogenised(data, noise), rank, random, exact=True)
    aspect = np.count_nonzero(noise) / data.weights.sum()
    excess = axes.variances - 1 - aspect
    excess = excess[excess > 2 * np.sqrt(aspect)]  # the others lie within the noise's spectrum
    directions, variances, found = np.zeros((len(noise), rank)), np.zeros(rank), len(excess)
    if found:
        spikes = (excess + np.sqrt(excess**2 - 4 * aspect)) / 2
        factor = np.sqrt(noise)[:, None] * axes.directions[:, :found] * np.sqrt(spikes)
        vectors, singular, _ = np.linalg.svd(factor, full_matrices=False)
        overlap = (1 - aspect / spikes**2) / (1 + aspect / spikes)
        from_noise = (1 - overlap) * noise[noise > 0].mean() * spikes
        variances[:found] = np.maximum((singular**2 - from_noise) / overlap, 0)
        directions[:, :found] = vectors * (noise > 0)[:, None]
    return directions * (variances > 0), variances


def sparse_axes(data: Centred, noise: Array, counts: Array, random: np.random.RandomState) -> Array:
    """Chosen where the noise is even. Scaling back keeps the supports."""
    even = homogenised(data, noise)
    guesses = leading_axes(even, min(len(counts) + 2, *data.shape), random).directions
    found = sparse_directions(even.covariance_times, even.variances, guesses, counts)
    return unit_columns(np.sqrt(noise)[:, None] * found)


def held_out_variances(
    data: Centred, noise: Array, directions: Array, fit: Callable[[Centred], Array]
) -> Array:
    """Selection inflates a variance, so each fifth of the rows judges the other fifths' fit."""
    n_folds, variances = min(_FOLDS, data.shape[0]), np.zeros(directions.shape[1])
    folds = np.arange(data.shape[0]) % n_folds
    for fold in range(n_folds):
        own = fit(data.of(data.matrix, data.weights * (folds != fold)))
        own = own[:, linear_sum_assignment(np.abs(directions.T @ own), maximize=True)[1]]
        shares = data.weights * (folds == fold) / data.weights.sum()
        variances += shares @ (data.unbiasing * data.rows.times(own) ** 2 - noise @ own**2)
    return np.maximum(variances, 0)


def denoiser(directions: Array, variances: Array, noise: Array) -> Array:
    """B, where ``row @ B @ directions.T`` is the best linear estimate of a centred row's means."""
    blended = (1 - _BLEND) * noise + _BLEND * (noise[noise > 0].mean() if noise.any() else 1)
    weighted = directions / blended[:, None]
    core = np.eye(len(variances)) + variances[:, None] * (directions.T @ weighted)
    return weighted @ np.linalg.solve(core, np.diag(variances))
