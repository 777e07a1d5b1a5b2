"""The smooth part of an objective, as the penalised descent sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from anypca._factors.likelihood import RidgeFactors
from anypca._numerics.block_curvature import DAMPING, MomentBlocks, Solver
from anypca._numerics.quasi_newton import Point, Preconditioner
from anypca._sweep.request import Products
from anypca._types import Array

_MOST_EXACT_WORK = 2e7


@dataclass(frozen=True)
class Curvature:
    """Each column's Hessian is taken to be diagonal once its intercept is eliminated.

    That suits sparse loadings, and lets any of them be held at zero at no cost.
    """

    mass: Array  # columns x 1
    mean: Array  # columns x (loadings, then coefficients other than the intercept)
    spread: Array
    row_solver: Callable[[], Solver]  # lazy, so that a rejected step does not pay for it

    def solve_columns(self, targets: Array, rank: int, solve_loadings: Solver) -> Array:
        steps, intercept = np.empty(targets.shape), targets[:, rank, None]
        (mean, others), rest = np.hsplit(self.mean, [rank]), slice(rank + 1, None)
        steps[:, :rank] = loadings = solve_loadings(targets[:, :rank] - mean * intercept)
        steps[:, rest] = (targets[:, rest] - others * intercept) / self.spread[:, rank:]
        steps[:, rank] = (intercept / self.mass)[:, 0] - np.einsum("ij,ij->i", mean, loadings)
        steps[:, rank] -= np.einsum("ij,ij->i", others, steps[:, rest])
        return steps


@dataclass(frozen=True)
class Measured:
    point: Point  # its parameters meet the model's constraints, whatever was asked for
    loss: float  # the negative log-likelihood alone
    curvature: Curvature | None


class SmoothObjective(ABC):
    #: Whether a component must keep at least one loading.
    needs_a_loading = False

    def __init__(self, likelihood: RidgeFactors) -> None:
        """``likelihood`` gives the likelihood, and has no ridge."""
        self.likelihood = likelihood
        self.live = np.ones(likelihood.rank, dtype=bool)

    def split(self, vector: Array) -> tuple[Array, Array]:
        """Views of the rows' and the columns' parameters."""
        return self.likelihood.split(vector)

    def loadings(self, vector: Array) -> Array:
        """A view."""
        return self.split(vector)[1][:, : self.likelihood.rank]

    def as_factors(self, parameters: Array) -> tuple[Array, Array]:
        """The rows' parameters with their scores, and the columns'."""
        return self.split(parameters)

    def from_factors(self, rows: Array, columns: Array) -> Array:
        """The parameters at which to go on, once these have been changed from outside."""
        return self.likelihood.join(rows, columns)

    @abstractmethod
    def on(self, likelihood: RidgeFactors) -> "SmoothObjective":
        """The same model of other columns."""

    @abstractmethod
    def measure(self, parameters: Array, curvature: bool) -> Measured: ...

    def along_constraints(self, parameters: Array, gradient: Array) -> Array:
        """The part of the loadings' gradient that their constraints let them follow."""
        return gradient

    def limit_step(self, parameters: Array, step: Array) -> Array:
        return self.likelihood.limit_step(parameters, step)

    def adjust(self, parameters: Array, curvature: Curvature) -> Array | None:
        """Update what the objective holds fixed between steps. None if nothing has changed."""
        return None

    def fix_support(self) -> None:  # noqa: B027
        """From now on the support is given, and whatever cannot be had on it must yield."""

    def polished(self, parameters: Array) -> Array | None:
        """The final parameters, if the descent leaves a constraint only nearly met."""
        return None

    def preconditioner(
        self, parameters: Array, curvature: Curvature, compliance: Array
    ) -> Preconditioner:
        """``compliance`` is one over each loading's curvature, and 0 where it is held."""
        solve_columns = self._column_solver(parameters, curvature, compliance)

        def precondition(vector: Array) -> Array:
            rows, columns = self.split(vector)
            steps = solve_columns(columns)
            steps[~self.likelihood.free_columns] = 0
            return self.likelihood.join(curvature.row_solver()(rows), steps)

        return precondition

    def _column_solver(self, parameters: Array, curvature: Curvature, compliance: Array) -> Solver:
        rank = self.likelihood.rank
        return lambda targets: curvature.solve_columns(targets, rank, lambda own: compliance * own)

    def _likelihood(
        self, parameters: Array, curvature: bool
    ) -> tuple[Point, Callable[[Array, Array], Curvature] | None]:
        """For free scores. The curvature is completed by the priors' on scores and loadings."""
        likelihood = self.likelihood
        if not curvature:
            return likelihood.measure(parameters)[0], None
        row_design, column_design = likelihood.designs(parameters)
        for_columns = MomentBlocks(column_design, likelihood.rank)
        # Sparse loadings leave a row's Hessian nearly diagonal, so exact ones seldom pay.
        for_rows = likelihood.blocks(row_design, _MOST_EXACT_WORK)
        point, sums = likelihood.measure(parameters, Products(for_rows.thin, for_columns.thin))

        def complete(on_scores: Array, on_loadings: Array) -> Curvature:
            mass, mean, spread = for_columns.moments(sums.for_columns.astype(np.float64))
            spread[:, : likelihood.rank] += on_loadings
            solver = cache(lambda: likelihood.row_solver(for_rows, sums, on_scores))
            return Curvature(mass, mean, spread + DAMPING, solver)

        return point, complete
