"""Scores that are a projection of the saturated links, and so are no parameters."""

from dataclasses import replace

import numpy as np

from anypca._data.design import Rows
from anypca._data.saturated import Residuals, Saturated, saturated_link
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.penalised.objective import Curvature, Measured, SmoothObjective
from anypca._factors.plan.sizes import is_large
from anypca._factors.row_newton import solve_rows
from anypca._factors.score_priors import RowPrior
from anypca._numerics.block_curvature import DAMPING, MomentBlocks, Solver
from anypca._numerics.eigen import symmetric_power
from anypca._numerics.svd import leading_singular
from anypca._sweep.request import NO_PRODUCTS, Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_LONGEST_TURN = 0.3
_LONGEST_SHIFT = 5.0
# A rare column's intercept can fall far, to spare the others'. Its curvature then all but
# vanishes, which would ruin the digits of the preconditioner.
_LEAST_MASS = 0.1
_RARE_TOTAL = 3  # each of its counts then costs as many nats as its intercept falls
_RARE_LOADING = 0.1


class ProjectionSteps:
    """The preconditioner of a projection.

    To the columns' own curvatures, Woodbury's identity adds two kinds of stiff direction: the
    normals of the constraints, and for each component the direction that shifts all its scores
    together. Loadings and intercepts both make that shift, and good steps let them cancel.
    """

    def __init__(
        self,
        loadings: Array,
        gaps: Array,
        curvature: Curvature,
        compliance: Array,
        crossing_softness: Array,
        shift_softness: Array,
    ) -> None:
        """``gaps`` are the columns' mean saturated links less their intercepts.

        A softness is one over a stiffness: of component k (row) against moving along component l,
        and of each component against a shift.
        """
        self._loadings = basis = np.ascontiguousarray(loadings)
        self._gaps, self._curvature, self._compliance = gaps, curvature, compliance
        rank = basis.shape[1]
        mean, others = np.hsplit(curvature.mean, [rank])
        # How far each shift's direction gives under each one's force, before the constraints.
        give = (compliance * mean**2).sum(axis=1) + 1 / curvature.mass[:, 0]
        give += (others**2 / curvature.spread[:, rank:]).sum(axis=1)
        cross = (gaps[:, None] * compliance * mean).T @ basis
        shifts = basis.T * give @ basis + cross + cross.T
        shifts += np.diag(gaps**2 @ compliance + shift_softness)
        self._normals = np.empty((rank, rank, rank))
        across = np.ascontiguousarray(basis.T)
        by_component = np.array([compliance.T, mean.T], order="C")
        for k, (giving, component_mean) in enumerate(by_component.swapaxes(0, 1)):
            weighted = across * giving
            normals = weighted @ basis + np.diag(crossing_softness[k])
            self._normals[k] = np.linalg.inv(normals + np.diag(1e-10 * np.diag(normals) + 1e-300))
            coupling = weighted * component_mean @ basis
            coupling[:, k] += weighted @ gaps
            shifts -= coupling.T @ self._normals[k] @ coupling
        self._shifts = np.linalg.inv(shifts)

    def __call__(self, targets: Array) -> Array:
        basis, rank = self._loadings, len(self._shifts)
        steps = self._curvature.solve_columns(targets, rank, self._solve_loadings)
        forces = self._shifts @ (self._gaps @ steps[:, :rank] - steps[:, rank] @ basis)
        targets = targets.copy()
        targets[:, :rank] -= np.outer(self._gaps, forces)
        targets[:, rank] += basis @ forces
        return self._curvature.solve_columns(targets, rank, self._solve_loadings)

    def _solve_loadings(self, targets: Array) -> Array:
        moved = self._loadings.T @ (self._compliance * targets)
        forces = np.einsum("kab,bk->ak", self._normals, moved)
        return self._compliance * (targets - self._loadings @ forces)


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
    chosen, flat = rows.informative, RowPrior(np.eye(0))
    intercepts = solve_rows(sweep, rows.table, offset, coefficients, flat, rows.intercepts, chosen)
    return np.hstack([scores, intercepts])


def _centred_links(saturated: Saturated, rows: Rows, coefficients: Array) -> Residuals:
    """What is projected. Under a free row intercept, log(total) stands in for it here."""
    return saturated.less(rows.link.left(rows.intercepts), rows.link.right(coefficients))


class Projection(SmoothObjective):
    """The loss of ``effects + (saturated links - effects) U U'``, with U'U = I.

    A row's only parameter is its free intercept, if it has one, so the parameters' ``rows`` hold no
    scores. `as_factors` adds them.
    """

    needs_a_loading = True

    def __init__(
        self, likelihood: Likelihood, rank: int, intercepts: Array, saturation: float
    ) -> None:
        super().__init__(likelihood, rank)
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
        self._score_masses = np.zeros(rank)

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
            self.rank,
            random,
        )
        rounding = (
            1e-11
            * np.sqrt(self._weights.sum())
            * np.linalg.norm(scale * self._units * self._link_means)
        )
        return (directions * (scale > 0))[:, singular > rounding][:, : self.rank]

    def with_rank(self, rank: int) -> None:
        self.rank, self.live = rank, np.ones(rank, dtype=bool)

    def on(self, likelihood: Likelihood) -> "Projection":
        return Projection(likelihood, self.rank, self.intercepts, self.saturation)

    def from_factors(self, factors: Factors) -> Factors:
        """The coefficients are moved so that the scores are centred. Given scores are ignored."""
        loadings, coefficients = factors.loadings, factors.coefficients
        gap = (self._link_means - coefficients) * self.likelihood.free_columns[:, None]
        coefficients = coefficients + loadings @ np.linalg.lstsq(loadings, gap, rcond=None)[0]
        return Factors(factors.intercepts.copy(), np.hstack([loadings, coefficients]), self.rank)

    def start(self, factors: Factors) -> Factors:
        """Parameters near these loadings and the null model's coefficients.

        A projection ties the intercepts along the loadings to the saturated links' means. In a
        large table of rare counts those are far too high, and at the minimum one rare column takes
        up the whole difference. A descent needs a thousand steps to find that out.
        """
        likelihood, factors = self.likelihood, factors.copy()
        if not (
            is_large(likelihood.table.shape)
            and all(family._takes_size_factor for family in likelihood.table.families)
        ):
            return self.from_factors(factors)
        totals = np.where(
            likelihood.free_columns, likelihood.table.column_totals(likelihood.weights), np.inf
        )
        if totals.min() <= _RARE_TOTAL:
            gaps = (self._link_means - factors.coefficients)[:, 0] * likelihood.free_columns
            rarest = totals.argmin()
            factors.loadings[rarest] = 0
            excess = gaps @ factors.loadings
            fall = max(np.linalg.norm(excess) / _RARE_LOADING, gaps[rarest])
            factors.loadings[rarest] = -excess / fall
            factors.coefficients[rarest, 0] = self._link_means[rarest, 0] - fall
            factors.loadings[:] = self._constrained(factors.loadings)
        return self.from_factors(factors)

    def centred(self, parameters: Factors) -> Factors:
        """The same link with centred scores, if the data leave that to choice."""
        if not self._saturated.is_complete:
            return parameters
        return self.from_factors(self.as_factors(parameters))

    def as_factors(self, parameters: Factors) -> Factors:
        scores = self._centred(parameters.coefficients).times(parameters.loadings / self._units)
        return replace(parameters, rows=np.hstack([scores, parameters.rows]))

    def _constrained(self, loadings: Array) -> Array:
        return loadings @ symmetric_power(loadings.T @ loadings, -0.5)

    def along_constraints(self, parameters: Factors, gradient: Array) -> Array:
        loadings = parameters.loadings
        return gradient - loadings @ (loadings.T @ gradient)

    def measure(self, parameters: Factors, curvature: bool) -> Measured:
        likelihood, rank, parameters = self.likelihood, self.rank, parameters.copy()
        loadings = parameters.loadings
        loadings[:] = self._constrained(loadings)
        factors = self.as_factors(parameters)
        covariates = likelihood.link.covariates
        thin = NO_PRODUCTS
        if curvature:
            designs = likelihood.designs(factors)
            blocks = MomentBlocks(designs.for_columns, rank)
            thin = Products(designs.for_rows**2, blocks.thin)
        point, sums = likelihood.measure(factors, thin)
        by_row, by_column = point.gradient.rows, point.gradient.columns
        by_score, value = point.gradient.scores, point.value
        if self._centres:
            means = self._regress.T @ factors.scores
            value += self._centring_weight / 2 * float((means**2).sum())
            by_score += self._centring_weight * self._regress @ means
        # Free row intercepts could trade an endless shift with the columns', so it has a price.
        drift = self._regress.T @ (parameters.rows - self.intercepts)
        value += self._weights.sum() / 2 * float((drift**2).sum())
        by_row[:, rank:] += self._weights.sum() * self._regress @ drift
        # The chain rule, through the scores.
        links, free = self._centred(factors.coefficients), likelihood.free_columns[:, None]
        by_column[:, :rank] += free * links.transposed_times(by_score) / self._units
        by_column[:, rank:] -= loadings @ (by_score.T @ covariates)
        by_column[:, rank:] += self._saturated.at_missing(by_score, loadings).T @ covariates
        gradient = Factors(by_row[:, rank:].copy(), by_column, rank)
        local = self._curvature(blocks, sums) if curvature else None
        return Measured(
            replace(point, parameters=parameters, value=value, gradient=gradient),
            point.value,
            local,
        )

    def _curvature(self, blocks: MomentBlocks, sums: Products) -> Curvature:
        """A loading acts twice: on its column's link, and through the scores on all links."""
        rank = self.rank
        mass, mean, spread = blocks.moments(sums.for_columns.astype(np.float64))
        floor = _LEAST_MASS * self._weights.mean()
        mass, mean = mass + floor, mean * mass / (mass + floor)
        by_row = self._weights * sums.for_rows
        self._score_masses = by_row[:, :rank].sum(axis=0)
        spread[:, :rank] += self._variances * self._score_masses
        intercept_masses = by_row[:, rank:] + DAMPING
        return Curvature(mass, mean, spread + DAMPING, lambda: lambda rows: rows / intercept_masses)

    def adjust(self, parameters: Factors, curvature: Curvature) -> Factors | None:
        if not self._centres or self._centring_weight:
            return None
        self._centring_weight = float(self._score_masses.mean())
        return parameters

    def _crossing_softness(self) -> Array:
        """One over the stiffness of component k (row) against moving along component l."""
        return np.zeros((self.rank,) * 2)

    def _column_solver(
        self, parameters: Factors, curvature: Curvature, compliance: Array
    ) -> Solver:
        rank, columns = self.rank, parameters.columns
        return ProjectionSteps(
            columns[:, :rank],
            (self._link_means[:, 0] - columns[:, rank]) * self.likelihood.free_columns,
            curvature,
            compliance,
            self._crossing_softness(),
            1 / (self._score_masses + self._centring_weight + DAMPING),
        )

    def limit_step(self, parameters: Factors, step: Factors) -> Factors:
        """The step shrinks as a whole, since its parts cancel one another's effects."""
        intercepts, turns, shifts = step.rows, step.loadings, step.coefficients
        excess = np.linalg.norm(turns, axis=0).max() / _LONGEST_TURN
        if not self.likelihood.table.is_quadratic:
            longest = max(np.abs(part).max(initial=0) for part in (intercepts, shifts))
            excess = max(excess, longest / _LONGEST_SHIFT)
        return 1 / max(1, excess) * step
