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

    likelihood: RidgeFactors
    ridges: Array  # one per term

    def evaluate(self, parameters: Array, *, curvature: bool) -> Point:
        likelihood, blocks = self.likelihood, ExactBlocks(self.likelihood.link.covariates)
        thin = Products(likelihood.designs(parameters)[0] ** 2, blocks.thin)
        point, sums = likelihood.measure(parameters, thin if curvature else Products())
        columns = likelihood.split(parameters)[1]
        likelihood.split(point.gradient)[1][:] += self.ridges * columns
        point = replace(point, value=point.value + float((columns**2 @ self.ridges).sum()) / 2)
        if not curvature or not np.isfinite(point.value):
            return point
        for_columns = blocks.solver(
            sums.for_columns, self.ridges, likelihood.weights, sums.for_rows
        )

        def precondition(vector: Array) -> Array:
            by_row, by_column = likelihood.split(vector)
            steps = for_columns(by_column) * likelihood.free_columns[:, None]
            return likelihood.join(by_row / (sums.for_rows + DAMPING), steps)

        return replace(point, preconditioner=precondition)

    def limit_step(self, parameters: Array, step: Array) -> Array:
        return self.likelihood.limit_step(parameters, step)
