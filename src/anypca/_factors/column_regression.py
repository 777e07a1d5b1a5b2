"""A ridge regression of every column on the same terms, each under its own family."""

from dataclasses import dataclass, replace

import numpy as np

from anypca._factors.likelihood import RidgeFactors
from anypca._numerics.block_curvature import DAMPING, ExactBlocks
from anypca._numerics.quasi_newton import Point, Unconstrained
from anypca._sweep.request import Products
from anypca._types import Array


@dataclass
class ColumnRegression(Unconstrained):
    """The terms are the covariates of a model of rank 0. Free row intercepts are fitted too."""

    factors: RidgeFactors
    ridges: Array  # one per term

    def evaluate(self, parameters: Array, *, curvature: bool) -> Point:
        factors, blocks = self.factors, ExactBlocks(self.factors.link.covariates)
        thin = Products(factors.designs(parameters)[0] ** 2, blocks.thin)
        point, sums = factors.measure(parameters, thin if curvature else Products())
        columns = factors.split(parameters)[1]
        factors.split(point.gradient)[1][:] += self.ridges * columns
        point = replace(point, value=point.value + float((columns**2 @ self.ridges).sum()) / 2)
        if not curvature or not np.isfinite(point.value):
            return point
        for_columns = blocks.solver(sums.for_columns, self.ridges, factors.weights, sums.for_rows)

        def precondition(vector: Array) -> Array:
            by_row, by_column = factors.split(vector)
            steps = for_columns(by_column) * factors.free_columns[:, None]
            return factors.join(by_row / (sums.for_rows + DAMPING), steps)

        return replace(point, preconditioner=precondition)

    def limit_step(self, parameters: Array, step: Array) -> Array:
        return self.factors.limit_step(parameters, step)
