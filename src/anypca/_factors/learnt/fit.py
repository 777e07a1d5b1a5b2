"""A whole fit under the learnt prior: the start, the descent and the axes to report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anypca._factors.checkpoint import Checkpoint
from anypca._factors.factors import Factors
from anypca._factors.fit import INITIAL_ITERATIONS, MapFit, Start, balanced, standardised
from anypca._factors.learnt.bound import LearntBound
from anypca._factors.learnt.loadings import LoadingPosteriors
from anypca._factors.learnt.noise import NoiseFit
from anypca._factors.learnt.rank import with_residual_components
from anypca._factors.learnt.stepper import LearntStepper
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.priors import INITIAL_RIDGE, Ridge
from anypca._factors.variational.covariance import CovarianceForm, Covariances, Diagonal, Full
from anypca._factors.variational.rows import link_of_means
from anypca._numerics.loop import Limits, Trace, iterate
from anypca._numerics.principal_axes import varimax
from anypca.families import Family

# A ridge fit grows the components first, at half the price per step. On text, the nearer it gets
# to its own minimum, the better the scores end up.
_RIDGE_ITERATIONS = 60
_SETTLING_STEPS = 10
_CHEAP_WORK = 1e7  # multiplications for one step with full covariances on both sides
# With so few columns, a row's gaps leave its scores correlated, and diagonal posteriors fit badly.
NARROW = 64
_MOST_COVARIANCE_NUMBERS = 5e7


def covariance_forms(likelihood: Likelihood, rank: int) -> tuple[CovarianceForm, CovarianceForm]:
    """For the rows and for the columns."""
    n_rows, n_columns = float(likelihood.weights.sum()), int(likelihood.free_columns.sum())
    n_rows = max(n_rows, len(likelihood.weights))
    if (n_rows * n_columns + (n_rows + n_columns) * rank) * rank**2 <= _CHEAP_WORK:
        return Full(rank), Full(rank)
    narrow = n_columns <= NARROW and len(likelihood.weights) * rank**2 <= _MOST_COVARIANCE_NUMBERS
    return (Full if narrow else Diagonal)(rank), Diagonal(rank)


class Posteriors(NamedTuple):
    means: Factors  # with scores whose prior is standard normal
    rows: Covariances
    columns: Covariances


@dataclass(frozen=True)
class LearntFit:
    problem: FitProblem
    noisy_blocks: list[int]  # the Gaussian ones whose variances are to be learnt

    def solve(self, n_starts: int, checkpoint: Checkpoint | None, *, rotate: bool) -> Solution:
        start = map(self._start, [n_starts])  # which a saved fit never computes
        return self.solve_from(start, self.problem.null_model.limits, checkpoint, rotate=rotate)

    def solve_from(
        self, start: Iterator[Start], limits: Limits, checkpoint: Checkpoint | None, *, rotate: bool
    ) -> Solution:
        stopping = limits, self._gain_scale, self.problem.report
        if checkpoint is None:
            stepper = self._stepper(*next(start))
            trace = iterate(stepper, *stopping)
        else:
            stepper, trace = checkpoint.descend(self._stepper, start, *stopping)
        stepper, trace = self._regrown(stepper, trace)
        point = stepper.point
        posteriors = Posteriors(point.parameters, point.rows.spread, point.columns.spread)
        return self.solution(stepper.likelihood, posteriors, trace, rotate)

    def _gain_scale(self, value: float) -> float:
        return abs(self.problem.null_model.value - value)

    def _regrown(self, stepper: LearntStepper, trace: Trace) -> tuple[LearntStepper, Trace]:
        """The noise was larger at first, and may have hidden components that now stand out."""
        problem, limits = self.problem, self.problem.null_model.limits
        while (
            self.noisy_blocks and trace.reason == "converged" and len(trace.gains) < limits.max_iter
        ):
            factors = stepper.point.parameters.map(np.asarray)
            likelihood = stepper.likelihood.with_rows_moved(np.asarray)
            larger = with_residual_components(likelihood, factors, problem.rank, problem.random)
            if larger.rank == factors.rank:
                break
            trial = self._stepper(larger, dict(enumerate(likelihood.table.families)))
            left = replace(limits, max_iter=limits.max_iter - len(trace.gains))
            more = iterate(trial, left, self._gain_scale, problem.report)
            if trial.point.parameters.rank <= factors.rank:
                break
            stepper, trace = trial, replace(more, gains=trace.gains + more.gains)
        return stepper, trace

    def _likelihood(self) -> Likelihood:
        """Constant Gaussian columns are set aside, since they say nothing of the noise."""
        likelihood = self.problem.null_model.likelihood()
        free = likelihood.free_columns.copy()
        for block in (likelihood.table.blocks[place] for place in self.noisy_blocks):
            lowest, highest = block.cells.extremes()
            free[block.columns] &= lowest < highest
        return replace(likelihood, free_columns=free)

    def _start(self, n_starts: int) -> Start:
        problem, likelihood = (
            replace(self.problem, report=None),
            self.problem.null_model.likelihood(),
        )
        ridge, table = MapFit(problem, Ridge(INITIAL_RIDGE)), likelihood.table
        starts = ridge.starts(1 if table.is_quadratic else n_starts, new_size=1)
        # Gaussian data start at their SVD, from which a ridge would only take the small components.
        if table.is_quadratic or problem.earlier is not None:
            factors = next(starts)
        else:
            limits = problem.null_model.limits
            brief = replace(limits, tol=limits.tol / 10).brief(
                _RIDGE_ITERATIONS if table.is_large else INITIAL_ITERATIONS
            )
            objective, factors, _ = ridge.descend(starts, brief)
            likelihood = objective.likelihood
        factors = factors.without_zero_components()
        if factors.rank:
            factors = balanced(likelihood, factors)
            Ridge(0).choose_axes(likelihood, factors)  # which keeps even the smallest components
        factors = factors.without_zero_components()
        # As many components as rows would fit every cell, and leave no noise to see.
        leading = standardised(
            likelihood, factors.take(np.arange(min(factors.rank, table.shape[0] // 2)))
        )
        families = NoiseFit(likelihood, self.noisy_blocks).first_families(likelihood, leading)
        return factors, dict(enumerate(families))

    def _stepper(self, factors: Factors, families: dict[int, Family]) -> LearntStepper:
        null_model, likelihood = self.problem.null_model, self._likelihood()
        place, own = likelihood.table.placed, likelihood.table.families
        if estimated := null_model.estimated_blocks:
            likelihood = likelihood.with_families(
                [families.get(k, one) if k in estimated else one for k, one in enumerate(own)]
            )
        table = likelihood.table.with_families([families.get(k, one) for k, one in enumerate(own)])
        likelihood, noise = (
            replace(likelihood, table=table),
            NoiseFit(likelihood, self.noisy_blocks),
        )
        factors = factors.copy()
        factors.loadings[~likelihood.free_columns] = 0
        factors = standardised(likelihood, factors.without_zero_components()).map(place)
        forms = covariance_forms(likelihood, self.problem.rank)
        bound = noise.begun(likelihood.with_rows_moved(place))
        rows, columns = bound.start(factors, [form.of_rank(factors.rank) for form in forms])
        dispersions = null_model.dispersions if estimated else None
        stepper = LearntStepper(bound, (factors, rows, columns), noise, dispersions)
        if self.noisy_blocks and len(likelihood.free_columns) <= NARROW:
            stepper.settle(_SETTLING_STEPS)  # so that surplus components fall before the noise does
        return stepper

    def solution(
        self, likelihood: Likelihood, posteriors: Posteriors, trace: Trace, rotate: bool
    ) -> Solution:
        null_model, variance = (
            self.problem.null_model,
            LearntBound(likelihood).variance(*posteriors),
        )
        likelihood = likelihood.with_rows_moved(np.asarray)
        fitted, units = posteriors.means.map(np.asarray), likelihood.link.units[:, None]
        null_model.centre_row_intercepts(fitted)
        factors = fitted.padded(self.problem.rank)
        Ridge(0).choose_axes(likelihood, factors)
        if rotate:
            factors.turn(varimax(factors.scores, likelihood.weights))
        # Deviances are in the data's variances. In the noise's, the least noisy column would rule.
        learnt, first = likelihood.table.families, null_model.likelihood().table.families
        plain = [first[k] if k in self.noisy_blocks else one for k, one in enumerate(learnt)]
        solution = null_model.solution(
            replace(likelihood, table=likelihood.table.with_families(plain)),
            factors,
            trace,
            fitted_link=link_of_means(likelihood.table, likelihood.link, variance),
        )
        axes = np.linalg.lstsq(solution.loadings / units, fitted.loadings, rcond=None)[0].T
        covariances = np.asarray(posteriors.columns.entries) * units**2
        kept = LoadingPosteriors(axes, covariances, posteriors.rows.form.follows_turns)
        return replace(solution, families=learnt, row_prior=kept.row_prior, loading_posteriors=kept)
