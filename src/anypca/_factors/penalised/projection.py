"""Scores that are a projection of the saturated links, and so are no parameters."""

from dataclasses import replace

import numpy as np

from anypca._data.design import Rows
from anypca._data.saturated import Residuals, Saturated, saturated_link
from anypca._factors.balance import symmetric_power
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.penalised.objective import Curvature, Measured, SmoothObjective
from anypca._factors.penalised.projection_steps import ProjectionSteps
from anypca._factors.row_newton import RowPrior, solve_rows
from anypca._numerics.block_curvature import DAMPING, MomentBlocks, Solver
from anypca._numerics.subspace import leading_singular
from anypca._sweep.request import NO_PRODUCTS, Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_LONGEST_TURN = 0.3
_LONGEST_SHIFT = 5.0
# A rare column's intercept can fall far, to spare the others'. Its curvature then all but
# vanishes, which would ruin the digits of the preconditioner.
_LEAST_MASS = 0.1


def projected_rows(sweep: Sweep, rows: Rows, columns: Array, saturation: float) -> Array:
    """Any rows' scores, then their free intercepts if they have them."""
    link = rows.link
    loadings, coefficients = np.hsplit(columns, [-link.covariates.shape[1]])
    links = _centred_links(Saturated(rows.table, saturation, keep=False), rows, coefficients)
    scores = links.times(loadings / link.units[:, None]) * rows.informative[:, None]
    # The projection is an offset to the intercepts' own problems.
    offset = replace(
        link,
        offset_rows=np.hstack([link.offset_rows, scores]),
        offset_columns=np.hstack([link.offset_columns, loadings * link.units[:, None]]),
    )
    chosen, flat = np.flatnonzero(rows.informative), RowPrior(np.eye(0))
    intercepts = solve_rows(sweep, rows.table, offset, coefficients, flat, rows.intercepts, chosen)
    return np.hstack([scores, intercepts])


def _centred_links(saturated: Saturated, rows: Rows, coefficients: Array) -> Residuals:
    """What is projected. Under a free row intercept, log(total) stands in for it here."""
    return saturated.less(rows.link.left(rows.intercepts), rows.link.right(coefficients))


class Projection(SmoothObjective):
    """The loss of ``effects + (saturated links - effects) U U'``, with U'U = I.

    A row's only parameter is its free intercept, if it has one.
    """

    needs_a_loading = True

    def __init__(self, likelihood: RidgeFactors, intercepts: Array, saturation: float) -> None:
        super().__init__(likelihood)
        table, weights = likelihood.table, likelihood.weights
        self.intercepts, self.saturation = intercepts, saturation
        self._saturated = Saturated(table, saturation, keep=True)
        self._rows = Rows(table, likelihood.link, intercepts, weights > 0)
        self._weights, self._units = weights[:, None], likelihood.link.units[:, None]
        # Whitened covariates are orthonormal, so this gives least-squares coefficients.
        self._regress = self._weights * likelihood.link.covariates / weights.sum()
        observed = np.maximum(table.observed(weights), 1e-300)[:, None]
        zero = np.zeros((table.shape[1], self._regress.shape[1]))
        self._link_means = self._centred(zero).transposed_times(self._regress) / self._units
        self._link_means *= weights.sum() / observed
        means, squares = (
            table.margins(lambda f, x, n=n: saturated_link(f, x, saturation) ** n, weights)[1]  # type: ignore[misc]
            / observed[:, 0]
            for n in (1, 2)
        )
        self._variances = np.maximum(squares - means**2, 0)[:, None] / self._units**2
        # Complete data leave the effects along U to choice: those that centre the scores.
        self._centres = self._saturated.is_complete
        self._centring_weight = 0.0
        self._score_masses = np.zeros(likelihood.rank)

    def _centred(self, coefficients: Array) -> Residuals:
        return _centred_links(self._saturated, self._rows, coefficients)

    def principal_directions(self, random: np.random.RandomState) -> Array:
        """Those of the saturated links: fewer than the rank where they span less."""
        links, root = self._centred(self._link_means), np.sqrt(self._weights)
        scale = self.likelihood.free_columns[:, None] / self._units
        _, singular, directions = leading_singular(
            lambda thin: root * links.times(scale * thin),
            lambda thin: scale * links.transposed_times(root * thin),
            self.likelihood.table.shape,
            self.likelihood.rank,
            random,
        )
        rounding = (
            1e-11
            * np.sqrt(self._weights.sum())
            * np.linalg.norm(scale * self._units * self._link_means)
        )
        return (directions * (scale > 0))[:, singular > rounding][:, : self.likelihood.rank]

    def with_rank(self, rank: int) -> None:
        self.likelihood = replace(self.likelihood, rank=rank)
        self.live = np.ones(rank, dtype=bool)

    def on(self, likelihood: RidgeFactors) -> "Projection":
        return Projection(likelihood, self.intercepts, self.saturation)

    def from_factors(self, rows: Array, columns: Array) -> Array:
        """The coefficients are moved so that the scores are centred. Given scores are ignored."""
        loadings, coefficients = np.hsplit(columns, [self.likelihood.rank])
        gap = (self._link_means - coefficients) * self.likelihood.free_columns[:, None]
        coefficients = coefficients + loadings @ np.linalg.lstsq(loadings, gap, rcond=None)[0]
        intercepts = rows[:, self.likelihood.rank :]
        return self.likelihood.join(intercepts, np.hstack([loadings, coefficients]))

    def centred(self, parameters: Array) -> Array:
        """The same link with centred scores, if the data leave that to choice."""
        if not self._saturated.is_complete:
            return parameters
        return self.from_factors(*self.as_factors(parameters))

    def split(self, vector: Array) -> tuple[Array, Array]:
        shape = self.intercepts.shape
        rows, columns = np.split(vector, [shape[0] * shape[1]])
        return rows.reshape(shape), columns.reshape(len(self._units), -1)

    def as_factors(self, parameters: Array) -> tuple[Array, Array]:
        intercepts, columns = self.split(parameters)
        loadings, coefficients = np.hsplit(columns, [self.likelihood.rank])
        scores = self._centred(coefficients).times(loadings / self._units)
        return np.hstack([scores, intercepts]), columns

    def _constrained(self, loadings: Array) -> Array:
        return loadings @ symmetric_power(loadings.T @ loadings, -0.5)

    def along_constraints(self, parameters: Array, gradient: Array) -> Array:
        loadings = self.loadings(parameters)
        return gradient - loadings @ (loadings.T @ gradient)

    def measure(self, parameters: Array, curvature: bool) -> Measured:
        likelihood, rank, parameters = self.likelihood, self.likelihood.rank, parameters.copy()
        loadings = self.loadings(parameters)
        loadings[:] = self._constrained(loadings)
        rows, columns = self.as_factors(parameters)
        scores, covariates = rows[:, :rank], likelihood.link.covariates
        thin, whole = NO_PRODUCTS, likelihood.join(rows, columns)
        if curvature:
            row_design, column_design = likelihood.designs(whole)
            blocks = MomentBlocks(column_design, rank)
            thin = Products(row_design**2, blocks.thin)
        point, sums = likelihood.measure(whole, thin)
        by_row, by_column = likelihood.split(point.gradient)
        by_score, value = by_row[:, :rank], point.value
        if self._centres:
            means = self._regress.T @ scores
            value += self._centring_weight / 2 * float((means**2).sum())
            by_score += self._centring_weight * self._regress @ means
        # Free row intercepts could trade an endless shift with the columns', so it has a price.
        drift = self._regress.T @ (rows[:, rank:] - self.intercepts)
        value += self._weights.sum() / 2 * float((drift**2).sum())
        by_row[:, rank:] += self._weights.sum() * self._regress @ drift
        # The chain rule, through the scores.
        links, free = self._centred(columns[:, rank:]), likelihood.free_columns[:, None]
        by_column[:, :rank] += free * links.transposed_times(by_score) / self._units
        by_column[:, rank:] -= loadings @ (by_score.T @ covariates)
        by_column[:, rank:] += self._saturated.at_missing(by_score, loadings).T @ covariates
        gradient = likelihood.join(by_row[:, rank:], by_column)
        local = self._curvature(blocks, sums) if curvature else None
        return Measured(
            replace(point, parameters=parameters, value=value, gradient=gradient),
            point.value,
            local,
        )

    def _curvature(self, blocks: MomentBlocks, sums: Products) -> Curvature:
        """A loading acts twice: on its column's link, and through the scores on all links."""
        rank = self.likelihood.rank
        mass, mean, spread = blocks.moments(sums.for_columns.astype(np.float64))
        floor = _LEAST_MASS * self._weights.mean()
        mass, mean = mass + floor, mean * mass / (mass + floor)
        by_row = self._weights * sums.for_rows
        self._score_masses = by_row[:, :rank].sum(axis=0)
        spread[:, :rank] += self._variances * self._score_masses
        intercept_masses = by_row[:, rank:] + DAMPING
        return Curvature(mass, mean, spread + DAMPING, lambda: lambda rows: rows / intercept_masses)

    def adjust(self, parameters: Array, curvature: Curvature) -> Array | None:
        if not self._centres or self._centring_weight:
            return None
        self._centring_weight = float(self._score_masses.mean())
        return parameters

    def _crossing_softness(self) -> Array:
        """One over the stiffness of component k (row) against moving along component l."""
        return np.zeros((self.likelihood.rank,) * 2)

    def _column_solver(self, parameters: Array, curvature: Curvature, compliance: Array) -> Solver:
        rank, columns = self.likelihood.rank, self.split(parameters)[1]
        return ProjectionSteps(
            columns[:, :rank],
            (self._link_means[:, 0] - columns[:, rank]) * self.likelihood.free_columns,
            curvature,
            compliance,
            self._crossing_softness(),
            1 / (self._score_masses + self._centring_weight + DAMPING),
        )

    def limit_step(self, parameters: Array, step: Array) -> Array:
        """The step shrinks as a whole, since its parts cancel one another's effects."""
        intercepts, columns = self.split(step)
        turns, shifts = np.hsplit(columns, [self.likelihood.rank])
        excess = np.linalg.norm(turns, axis=0).max() / _LONGEST_TURN
        if not self.likelihood.table.is_quadratic:
            longest = max(np.abs(part).max(initial=0) for part in (intercepts, shifts))
            excess = max(excess, longest / _LONGEST_SHIFT)
        return step / max(1, excess)
