"""Changes of axes that keep the link, and bring the factors nearer to their priors.

Moving a shift into the intercepts, or scale from the loadings to the scores, changes only the
prior. Those directions are far flatter than any row's or column's Hessian suggests, so a gradient
method crawls along them. They have closed forms, and taking those halves the iterations.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from anypca._data.table import Link
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._numerics.eigen import symmetric_power
from anypca._numerics.quasi_newton import Point, pack, unpack
from anypca._types import Array


class Remapping:
    """A change of parameters that keeps the link: each side's become ``old @ matrix - shift``.

    The scores lose ``covariates @ explained`` and the loadings ``loadings_shift``, of which the
    row intercepts absorb ``common``. Then the scores are multiplied by ``stretch``.
    """

    def __init__(
        self, link: Link, stretch: Array, explained: Array, common: Array, loadings_shift: Array
    ) -> None:
        rank, self.stretch, self._covariates = len(stretch), stretch, link.covariates
        self._matrices = for_rows, for_columns = [
            np.eye(rank + len(shifts)) for shifts in (common, explained)
        ]
        for_rows[:rank] = np.hstack([stretch, common.T])
        for_columns[:rank] = np.hstack([np.linalg.inv(stretch).T, explained.T])
        self._scores_shift = explained @ stretch
        self._columns_shift = loadings_shift @ for_columns[:rank]

    def parameters(self, factors: Factors) -> Factors:
        mapped = self.step(factors)
        mapped.scores[:] -= self._covariates @ self._scores_shift
        mapped.columns -= self._columns_shift
        return mapped

    def step(self, step: Factors) -> Factors:
        return _times(step, *self._matrices)

    def gradient_change(self, change: Factors) -> Factors:
        return _times(change, *(np.linalg.inv(matrix).T for matrix in self._matrices))


class Balance(Remapping):
    """The factorisation of a given link that has the least ridge."""

    def __init__(
        self, likelihood: Likelihood, factors: Factors, ridge_gradient: Callable[[Factors], Factors]
    ) -> None:
        link, weights = likelihood.link, likelihood.weights[:, None]
        # A free row intercept, like a softmax, absorbs what the loadings have in common.
        common = _regress(factors.loadings, link.row_intercept, link.row_intercept)
        loadings_shift = link.row_intercept @ common
        for block in likelihood.table.blocks:
            for levels in (block.columns[group] for group in block.family._shift_groups()):
                loadings_shift[levels] = factors.loadings[levels].mean(axis=0)
        # The coefficients absorb what the covariates explain of the scores.
        explained = _regress(factors.scores, link.covariates, weights * link.covariates)
        scores = factors.scores - link.covariates @ explained
        loadings = factors.loadings - loadings_shift
        stretch = balancing_matrix(scores.T @ (weights * scores), loadings.T @ loadings)
        super().__init__(link, stretch, explained, common, loadings_shift)
        self._ridge_gradient = ridge_gradient

    def gradient(self, point: Point[Factors]) -> Factors:
        """The likelihood's part follows the map, and the ridge's is measured anew."""
        gradient = self._ridge_gradient(self.parameters(point.parameters))
        gradient += self.gradient_change(point.gradient - self._ridge_gradient(point.parameters))
        return gradient


def _times(vector: Factors, for_rows: Array, for_columns: Array) -> Factors:
    dtype = vector.rows.dtype  # a huge fit's memory is in float32
    for_rows, for_columns = for_rows.astype(dtype), for_columns.astype(dtype)
    return Factors(vector.rows @ for_rows, vector.columns @ for_columns, vector.rank)


def _regress(values: Array, design: Array, weighted_design: Array) -> Array:
    return np.linalg.pinv(weighted_design.T @ design) @ (weighted_design.T @ values)


def balancing_matrix(scores_gram: Array, loadings_gram: Array) -> Array:
    """Returns the symmetric M that gives Z M and W M^-1 the same Gram matrix."""
    # The floor keeps M finite when a component vanishes, and the ridge still cannot rise.
    floor = 1e-7 * (np.trace(scores_gram) + np.trace(loadings_gram)) * np.eye(len(scores_gram))
    if not floor.any():
        return np.eye(len(scores_gram))
    root, inverse_root = (
        symmetric_power(scores_gram + floor, exponent) for exponent in (0.5, -0.5)
    )
    middle = symmetric_power(root @ (loadings_gram + floor) @ root, 0.5)
    return symmetric_power(inverse_root @ middle @ inverse_root, 0.5)


def whitening_matrix(score_moments: Array, loading_moments: Array) -> Array:
    """Returns the M that makes Z M white, and W M^-T orthogonal with falling lengths."""
    root = symmetric_power(score_moments, 0.5)
    return np.linalg.solve(root, np.linalg.eigh(root @ loading_moments @ root)[1][:, ::-1])


def newton_shift(design: Array, slopes: Array, curvatures: Array) -> Array:
    """Returns a Newton step, terms x components, for what the other side's intercepts can take."""
    shifts, slopes = np.zeros(slopes.shape), np.asarray(slopes)
    for place in range(slopes.shape[1] * bool(len(slopes))):
        hessian = np.asarray((curvatures[:, place : place + 1] * design).T @ design)
        shifts[:, place] = np.linalg.pinv(hessian) @ slopes[:, place]
    return shifts


@np.errstate(all="ignore")  # its line search rejects the steps that overflow
def least_prior(
    link: Link, factors: Factors, prior: Callable[[Factors], tuple[float, Factors]]
) -> Remapping:
    """Returns the best axes for a prior without a closed form, by a descent that needs no sweep."""
    rank = factors.rank
    shapes = (rank, rank), (link.covariates.shape[1], rank), (link.row_intercept.shape[1], rank)

    def remapping(vector: Array) -> Remapping:
        change, explained, common = unpack(vector, *shapes)
        stretch = np.eye(rank) + change
        return Remapping(link, stretch, explained, common, link.row_intercept @ common)

    def cost(vector: Array) -> tuple[float, Array]:
        trial = remapping(vector)
        value, gradient = prior(moved := trial.parameters(factors))
        inverse = np.linalg.inv(trial.stretch)
        by_turn = moved.scores.T @ gradient.scores - gradient.loadings.T @ moved.loadings
        return value, pack(
            inverse.T @ by_turn,
            -link.covariates.T @ gradient.scores @ trial.stretch.T,
            -link.row_intercept.T @ gradient.loadings @ inverse,
        )

    start = np.zeros(sum(map(math.prod, shapes)))
    return remapping(minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 30}).x)
