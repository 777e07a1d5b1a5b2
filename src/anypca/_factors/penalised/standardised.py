"""Free scores that are held uncorrelated and of unit mean square."""

from dataclasses import replace
from functools import cache

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.penalised.objective import Curvature, Measured, SmoothObjective
from anypca._factors.score_priors import RowPrior
from anypca._numerics.block_curvature import Solver
from anypca._numerics.eigen import symmetric_power
from anypca._types import Array

# A component without loadings has no curvature in its scores.
_LEAST_ROW_RIDGE = 1e-3
_LEAST_PRECISION = 0.01


class Standardised(SmoothObjective):
    """The loss + alpha / 2 (|Z|^2 + |W|^2) + link_ridge |column effects + Z W'|^2, Z'Z = n I."""

    def __init__(
        self, likelihood: Likelihood, rank: int, *, alpha: float, link_ridge: float
    ) -> None:
        super().__init__(likelihood, rank)
        self._alpha, self._link_ridge = alpha, link_ridge
        self._weights, self._n_rows = likelihood.weights[:, None], likelihood.weights.sum()

    def on(self, likelihood: Likelihood) -> "Standardised":
        return Standardised(likelihood, self.rank, alpha=self._alpha, link_ridge=self._link_ridge)

    def measure(self, parameters: Factors, curvature: bool) -> Measured:
        return self._measure(parameters, curvature)[0]

    def _measure(self, parameters: Factors, curvature: bool) -> tuple[Measured, Array]:
        """Also returns the multipliers of the constraint."""
        rank, weights, parameters = self.rank, self._weights, parameters.copy()
        scores, loadings, columns = parameters.scores, parameters.loadings, parameters.columns
        scores[:] = scores @ symmetric_power(scores.T @ (weights * scores) / self._n_rows, -0.5)
        point, complete = self._likelihood(parameters, curvature)
        by_row, by_column = point.gradient.rows, point.gradient.columns
        value = point.value + self._alpha / 2 * (self._n_rows * rank + (loadings**2).sum())
        by_column[:, :rank] += self._alpha * loadings
        on_link = 2 * self._link_ridge
        if on_link:
            design = np.hstack([scores, self.likelihood.link.covariates])
            moving = columns * self.likelihood.free_columns[:, None]
            pull = on_link * moving @ (design.T @ (weights * design))
            value += (pull * moving).sum() / 2
            by_column += pull
            by_row[:, :rank] += on_link * weights * (design @ (moving.T @ loadings))
        pressure = scores.T @ by_row[:, :rank] / self._n_rows
        multipliers = -(pressure + pressure.T) / 2
        by_row[:, :rank] += weights * (scores @ multipliers)
        local = None
        if complete is not None:
            ridge = np.diag(multipliers) + on_link * (loadings**2).sum(axis=0)
            ridge, stiffness = np.maximum(ridge, _LEAST_ROW_RIDGE), on_link * self._n_rows
            local = complete(ridge, np.full(rank, self._alpha + stiffness))
            mass = local.mass + stiffness
            local = replace(
                local,
                mass=mass,
                mean=local.mean * local.mass / mass,
                row_solver=cache(lambda measured=local: self._tangent_solver(scores, measured)),
            )
        return Measured(replace(point, value=float(value)), point.value, local), multipliers

    def _tangent_solver(self, scores: Array, curvature: Curvature) -> Solver:
        """Row steps that keep the constraint to first order, mostly at the cost of pliant rows.

        Rescaling all rows afterwards would throw those with large counts far off.
        """
        rank, weighted, solve = self.rank, self._weights * scores, curvature.row_solver()
        probe = np.zeros((len(scores), rank + self.likelihood.link.row_intercept.shape[1]))
        probe[:, :rank] = weighted
        give = (solve(probe) * probe).sum(axis=1) / ((weighted * scores).sum(axis=1) + 1e-300)
        pliant = give[:, None] * scores
        values, vectors = np.linalg.eigh(weighted.T @ pliant)
        pair_sums = np.maximum(values + values[:, None], 1e-14 * values[-1])

        def multipliers(excess: Array) -> Array:
            return vectors @ (vectors.T @ (excess + excess.T) @ vectors / pair_sums) @ vectors.T

        def solve_along(targets: Array) -> Array:
            targets = targets.copy()
            targets[:, :rank] -= weighted @ multipliers(pliant.T @ targets[:, :rank])
            steps = solve(targets).astype(np.float64)
            steps[:, :rank] -= pliant @ multipliers(weighted.T @ steps[:, :rank])
            return steps

        return solve_along

    def row_prior(self, parameters: Factors) -> RowPrior:
        """The prior under which each row, scored alone, gets the scores that it has here.

        The constraint couples the rows only through its multipliers, which act as a ridge.
        """
        rank = self.rank
        columns = parameters.columns * self.likelihood.free_columns[:, None]
        cross = 2 * self._link_ridge * columns.T @ columns[:, :rank]
        values, vectors = np.linalg.eigh(self._measure(parameters, False)[1] + cross[:rank])
        # Unless the loss is quadratic, a row of zeros has no minimum without some ridge.
        quadratic = self.likelihood.table.is_quadratic
        least = 0 if quadratic or not self._alpha else _LEAST_PRECISION
        precision = vectors * np.maximum(values, least) @ vectors.T
        return RowPrior(precision, cross[rank:] if self._link_ridge else None)
