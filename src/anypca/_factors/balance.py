"""The factorisation of a given fit that has the least ridge.

Moving a shift into the intercepts, or scale from the loadings to the scores, changes only the
ridge. Those directions are far flatter than any row's or column's Hessian suggests, so a gradient
method crawls along them. They have a closed form, and taking it halves the iterations.
"""

from typing import TYPE_CHECKING

import numpy as np

from anypca._numerics.quasi_newton import Point
from anypca._types import Array

if TYPE_CHECKING:
    from anypca._factors.likelihood import RidgeFactors


class Balance:
    """Maps each side's parameters by ``parameters @ matrix + shift``."""

    def __init__(self, likelihood: "RidgeFactors", parameters: Array) -> None:
        self._likelihood = likelihood
        link, rank, weights = likelihood.link, likelihood.rank, likelihood.weights[:, None]
        rows, columns = likelihood.split(parameters)
        scores, loadings = rows[:, :rank], columns[:, :rank]

        common = _regress(loadings, link.row_intercept, link.row_intercept)
        loadings_shift = link.row_intercept @ common
        for block in likelihood.table.blocks:
            for group in block.family._shift_groups():
                loadings_shift[block.columns[group]] = loadings[block.columns[group]].mean(axis=0)
        explained = _regress(scores, link.covariates, weights * link.covariates)
        scores, loadings = scores - link.covariates @ explained, loadings - loadings_shift
        stretch = balancing_matrix(scores.T @ (weights * scores), loadings.T @ loadings)
        shrink = np.linalg.inv(stretch)

        for_rows, for_columns = np.eye(rows.shape[1]), np.eye(columns.shape[1])
        for_rows[:rank] = np.hstack([stretch, common.T])
        for_columns[:rank] = np.hstack([shrink, explained.T])
        self._matrices = for_rows, for_columns
        self._shifts = explained @ stretch, loadings_shift @ for_columns[:rank]

    def _map(self, vector: Array, matrices: tuple[Array, ...]) -> Array:
        result, split = np.empty_like(vector), self._likelihood.split
        for side, matrix, out in zip(split(vector), matrices, split(result), strict=True):
            np.matmul(side, matrix, out=out)
        return result

    def parameters(self, parameters: Array) -> Array:
        likelihood, mapped = self._likelihood, self.step(parameters)
        rows, columns = likelihood.split(mapped)
        rows[:, : likelihood.rank] -= likelihood.link.covariates @ self._shifts[0]
        columns -= self._shifts[1]
        return mapped

    def step(self, step: Array) -> Array:
        return self._map(step, self._matrices)

    def gradient_change(self, change: Array) -> Array:
        return self._map(change, tuple(np.linalg.inv(matrix).T for matrix in self._matrices))

    def gradient(self, point: Point) -> Array:
        ridge = self._likelihood.ridge_gradient
        gradient = ridge(self.parameters(point.parameters))
        gradient += self.gradient_change(point.gradient - ridge(point.parameters))
        return gradient


def _regress(values: Array, design: Array, weighted_design: Array) -> Array:
    return np.linalg.pinv(weighted_design.T @ design) @ (weighted_design.T @ values)


def balancing_matrix(scores_gram: Array, loadings_gram: Array) -> Array:
    """The symmetric M that gives Z M and W M^-1 the same Gram matrix."""
    # The floor keeps M finite when a component vanishes, and the ridge still cannot rise.
    floor = 1e-7 * (np.trace(scores_gram) + np.trace(loadings_gram)) * np.eye(len(scores_gram))
    if not floor.any():
        return np.eye(len(scores_gram))
    root, inverse_root = (
        symmetric_power(scores_gram + floor, exponent) for exponent in (0.5, -0.5)
    )
    middle = symmetric_power(root @ (loadings_gram + floor) @ root, 0.5)
    return symmetric_power(inverse_root @ middle @ inverse_root, 0.5)


def symmetric_power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-16 * values[-1]) ** exponent) @ vectors.T
