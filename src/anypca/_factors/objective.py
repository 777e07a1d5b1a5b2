"""A likelihood plus a prior, as L-BFGS minimises it."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from anypca._factors.dispersion import DispersionFit
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.priors import Prior
from anypca._numerics.block_curvature import Solver
from anypca._numerics.quasi_newton import Point, QuasiNewton, Symmetry
from anypca._sweep.request import NO_PRODUCTS, Products
from anypca._types import Array


@dataclass
class MapObjective:
    """Minus the log posterior, whose minimum is the maximum a posteriori (MAP) fit."""

    likelihood: Likelihood
    prior: Prior
    dispersions: DispersionFit | None = None  # without it, the families stay as they are

    def stepper(self, start: Factors) -> QuasiNewton[Factors]:
        self.prior.begin(self.likelihood, start)
        return QuasiNewton(self, start, refit=self._refit)

    def measure(
        self, factors: Factors, thin: Products = NO_PRODUCTS
    ) -> tuple[Point[Factors], Products]:
        """As the likelihood's, with the prior's value and gradient added."""
        point, sums = self.likelihood.measure(factors, thin)
        with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
            value, gradient = self.prior.evaluate(self.likelihood, factors)
            gradient += point.gradient
        return Point(factors, point.value + value, gradient, point.noise + 1e-15 * abs(value)), sums

    def evaluate(self, factors: Factors, *, curvature: bool) -> Point[Factors]:
        if not curvature:
            return self.measure(factors)[0]
        likelihood = self.likelihood
        by_row, by_column = (
            likelihood.blocks(x, factors.rank) for x in likelihood.designs(factors)
        )
        point, sums = self.measure(factors, Products(by_row.thin, by_column.thin))
        del by_row.thin, by_column.thin  # the largest arrays of a long table's fit
        on_scores, on_loadings = self.prior.precisions(likelihood, factors)

        @cache  # built on first use, so that a rejected step does not pay for it
        def solvers() -> tuple[Solver, Solver]:
            return (
                likelihood.row_solver(by_row, sums, on_scores),
                likelihood.column_solver(by_column, sums, on_loadings),
            )

        return replace(point, preconditioner=lambda vector: solved(vector, *solvers()))

    def _refit(self, point: Point[Factors]) -> Point[Factors]:
        """The families' and the prior's own parameters take turns with the factors."""
        likelihood, factors = self.likelihood, point.parameters

        def curvatures() -> Array:
            own = likelihood.curvature(factors, Products(for_columns=factors.scores**2))
            return own.for_columns + self.prior.precisions(likelihood, factors)[1]

        if self.dispersions is not None:
            point = self.dispersions.improve(likelihood, point, lambda: self.measure(factors)[0])
        updated = self.prior.update(likelihood, factors, curvatures)
        return point if updated is None else self.measure(updated)[0]

    def limit_step(self, factors: Factors, step: Factors) -> Factors:
        return self.prior.limit_step(factors, self.likelihood.limit_step(factors, step))

    def best_symmetry(self, factors: Factors) -> Symmetry[Factors] | None:
        return self.prior.best_symmetry(self.likelihood, factors)

    def raise_precision(self) -> bool:
        return self.likelihood.raise_precision()


def solved(vector: Factors, for_rows: Solver, for_columns: Solver) -> Factors:
    """A preconditioner that ignores how the rows and the columns pull on each other."""
    steps = Factors(for_rows(vector.rows), for_columns(vector.columns), vector.rank)
    return steps.astype(np.float64)
