"""The smooth part of an objective, as the penalised descent sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from anypca._factors.axes import Remapping, least_prior
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.objective import solved
from anypca._factors.plan.sizes import MAX_EXACT_WORK_IF_SPARSE
from anypca._factors.priors import Prior
from anypca._numerics.block_curvature import DAMPING, MomentBlocks, Solver
from anypca._numerics.quasi_newton import Point, Preconditioner
from anypca._sweep.request import Products
from anypca._types import Array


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
    point: Point[Factors]  # its parameters meet the constraints, whatever was asked for
    loss: float  # the negative log-likelihood alone
    curvature: Curvature | None


class SmoothObjective(ABC):
    #: Whether a component must keep at least one loading.
    needs_a_loading = False

    def __init__(self, likelihood: Likelihood, rank: int) -> None:
        self.likelihood, self.rank, self.live = likelihood, rank, np.ones(rank, dtype=bool)

    def as_factors(self, parameters: Factors) -> Factors:
        """With the scores, where those are not parameters."""
        return parameters

    def from_factors(self, factors: Factors) -> Factors:
        """The parameters at which to go on, once these have been changed from outside."""
        return factors

    @abstractmethod
    def on(self, likelihood: Likelihood) -> "SmoothObjective":
        """The same objective for other columns."""

    @abstractmethod
    def measure(self, parameters: Factors, curvature: bool) -> Measured: ...

    def along_constraints(self, parameters: Factors, gradient: Array) -> Array:
        """The part of the loadings' gradient that their constraints let them follow."""
        return gradient

    def limit_step(self, parameters: Factors, step: Factors) -> Factors:
        return self.likelihood.limit_step(parameters, step)

    def adjust(self, parameters: Factors, curvature: Curvature) -> Factors | None:
        """Update what the objective holds fixed between steps. None if nothing has changed."""
        return None

    def better_axes(self, parameters: Factors) -> Remapping | None:
        """A change of axes that keeps the link and lowers the rest, if there can be one."""
        return None

    def fix_support(self) -> None:  # noqa: B027
        """From now on the support is given, and whatever cannot be had on it must yield."""

    def polished(self, parameters: Factors) -> Factors | None:
        """The final parameters, if the descent leaves a constraint only nearly met."""
        return None

    def preconditioner(
        self, parameters: Factors, curvature: Curvature, compliance: Array
    ) -> Preconditioner[Factors]:
        """``compliance`` is one over each loading's curvature, and 0 where it is held."""
        solve_columns = self._column_solver(parameters, curvature, compliance)

        free = self.likelihood.free_columns[:, None]
        return lambda vector: solved(
            vector,
            curvature.row_solver(),
            lambda targets: np.where(free, solve_columns(targets), 0),
        )

    def _column_solver(
        self, parameters: Factors, curvature: Curvature, compliance: Array
    ) -> Solver:
        rank = self.rank
        return lambda targets: curvature.solve_columns(
            targets, rank, lambda forces: compliance * forces
        )

    def _likelihood(
        self, parameters: Factors, curvature: bool
    ) -> tuple[Point[Factors], Callable[[Array, Array], Curvature] | None]:
        """For free scores. The curvature is completed by the priors' on scores and loadings."""
        likelihood = self.likelihood
        if not curvature:
            return likelihood.measure(parameters)[0], None
        row_design, column_design = likelihood.designs(parameters)
        for_columns = MomentBlocks(column_design, self.rank)
        for_rows = likelihood.blocks(row_design, self.rank, MAX_EXACT_WORK_IF_SPARSE)
        point, sums = likelihood.measure(parameters, Products(for_rows.thin, for_columns.thin))

        def complete(on_scores: Array, on_loadings: Array) -> Curvature:
            mass, mean, spread = for_columns.moments(sums.for_columns.astype(np.float64))
            spread[:, : self.rank] += on_loadings
            solver = cache(lambda: likelihood.row_solver(for_rows, sums, on_scores))
            return Curvature(mass, mean, spread + DAMPING, solver)

        return point, complete


class UnderPrior(SmoothObjective):
    """The likelihood of free scores, plus any prior."""

    def __init__(self, likelihood: Likelihood, rank: int, prior: Prior) -> None:
        super().__init__(likelihood, rank)
        self._prior, self.needs_a_loading = prior, prior.needs_a_loading

    def on(self, likelihood: Likelihood) -> "UnderPrior":
        return UnderPrior(likelihood, self.rank, copy(self._prior))

    def from_factors(self, factors: Factors) -> Factors:
        self._prior.begin(self.likelihood, factors)
        return factors

    def measure(self, parameters: Factors, curvature: bool) -> Measured:
        point, complete = self._likelihood(parameters, curvature)
        value, gradient = self._prior.evaluate(self.likelihood, parameters)
        local = complete and complete(*self._prior.precisions(self.likelihood, parameters))
        whole = replace(point, value=point.value + value, gradient=gradient + point.gradient)
        return Measured(whole, point.value, local)

    def limit_step(self, parameters: Factors, step: Factors) -> Factors:
        return self._prior.limit_step(parameters, super().limit_step(parameters, step))

    def adjust(self, parameters: Factors, curvature: Curvature) -> Factors | None:
        diagonal = (curvature.mass * curvature.mean**2 + curvature.spread)[:, : self.rank]
        updated = self._prior.update(self.likelihood, parameters, lambda: diagonal)
        if (self.live != self._prior.live).any():
            self.live = self.live & self._prior.live
        return updated

    def better_axes(self, parameters: Factors) -> Remapping | None:
        likelihood = self.likelihood
        return least_prior(
            likelihood.link, parameters, lambda moved: self._prior.evaluate(likelihood, moved)
        )
