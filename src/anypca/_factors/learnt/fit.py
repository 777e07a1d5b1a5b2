"""A whole fit under the learnt prior: the start, the descent and the axes to report."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from anypca._factors.checkpoint import Checkpoint, Start
from anypca._factors.factors import Factors
from anypca._factors.fit import MapFit, on_principal_axes, standardised
from anypca._factors.learnt.noise import NoiseFit
from anypca._factors.learnt.rank import with_residual_components
from anypca._factors.learnt.stepper import LearntStepper
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.objective import Objective
from anypca._factors.plan.plan import Plan
from anypca._factors.plan.sizes import MAX_NARROW_COLUMNS
from anypca._factors.priors import INITIAL_RIDGE, Ridge
from anypca._factors.scoring import Scoring
from anypca._factors.side import Side, link_of_means
from anypca._numerics.loop import Limits, Trace, best_of, iterate
from anypca._numerics.principal_axes import varimax


@dataclass(frozen=True)
class LearntFit:
    problem: FitProblem
    plan: Plan
    noisy_blocks: list[int]  # the Gaussian ones whose variances are to be learnt

    def solve(
        self, starts: Iterable[Start], limits: Limits, checkpoint: Checkpoint | None = None
    ) -> Solution:
        stepper, trace = (checkpoint.best_of if checkpoint else best_of)(
            map(self._stepper, starts), limits, self._gain_scale, self.problem.report
        )
        stepper, trace = self._regrown(stepper, trace)
        point = stepper.point
        return self.solution(stepper.objective.likelihood, point.rows, point.columns, trace)

    def _gain_scale(self, value: float) -> float:
        return abs(self.problem.null_model.value - value)

    def _regrown(self, stepper: LearntStepper, trace: Trace) -> tuple[LearntStepper, Trace]:
        """Adds the components that the start left out or a larger noise hid.

        Few columns' residuals can hide one, so after a low start the ELBO judges the next anyway.
        """
        problem, limits, plan = self.problem, self.problem.null_model.limits, self.plan
        started_low = plan.first_rank < plan.most_rank
        may_grow = self.noisy_blocks or started_low
        while may_grow and trace.reason == "converged" and len(trace.gains) < limits.max_iter:
            factors = stepper.point.parameters.map(np.asarray)
            likelihood = stepper.objective.likelihood.with_rows_moved(np.asarray)
            larger = with_residual_components(
                likelihood, factors, factors.rank + started_low, plan.most_rank, problem.random
            )
            if larger.rank == factors.rank:
                break
            trial = self._stepper(Start(larger, dict(enumerate(likelihood.table.families))))
            left = replace(limits, max_iter=limits.max_iter - len(trace.gains))
            more = iterate(trial, left, self._gain_scale, problem.report)
            is_worse = started_low and trial.value >= stepper.value
            if is_worse or trial.point.parameters.rank <= factors.rank:
                break
            stepper, trace = trial, replace(more, gains=trace.gains + more.gains)
        return stepper, trace

    def _likelihood(self) -> Likelihood:
        """Sets constant Gaussian columns aside, since they say nothing of the noise."""
        likelihood = self.problem.null_model.likelihood()
        free = likelihood.free_columns.copy()
        for block in (likelihood.table.blocks[place] for place in self.noisy_blocks):
            lowest, highest = block.cells.extremes()
            free[block.columns] &= lowest < highest
        return replace(likelihood, free_columns=free)

    def start(self) -> Start:
        """Grows the components under a ridge first, at half the price per step."""
        problem = replace(self.problem, report=None, rank=self.plan.first_rank)
        likelihood = self.problem.null_model.likelihood()
        table = likelihood.table
        # A short row's scores fit its noise. Thresholds would spread to match, and the learnt prior
        # would take hundreds of steps to draw them and the loadings in again.
        is_ordered = any(family._takes_order for family in table.families)
        holds_families = is_ordered and table.shape[1] <= MAX_NARROW_COLUMNS
        ridge = MapFit(problem, Ridge(INITIAL_RIDGE), holds_families=holds_families)
        starts = ridge.starts(1 if table.is_quadratic else self.plan.n_starts, new_size=1)
        # Gaussian data start at their SVD, from which a ridge would only take the small components.
        if table.is_quadratic or problem.earlier is not None:
            factors = next(starts)
        else:
            likelihood, _, factors, _ = ridge.descend(map(Start, starts), self.plan.ridge_limits)
        factors = on_principal_axes(likelihood, factors.without_zero_components())
        # As many components as rows would fit every cell, and leave no noise to see.
        leading = factors.take(np.arange(min(factors.rank, table.shape[0] // 2)))
        noise = NoiseFit(likelihood, self.noisy_blocks)
        families = noise.first_families(likelihood, standardised(likelihood, leading))
        return Start(factors, dict(enumerate(families)))

    def _stepper(self, start: Start) -> LearntStepper:
        null_model, likelihood = self.problem.null_model, self._likelihood()
        place, first = likelihood.table.placed, likelihood.table.families
        reached, estimated = start.families_or(first), null_model.estimated_blocks
        # The constant follows the estimated dispersions, while the noise has terms of its own.
        if estimated:
            likelihood = likelihood.with_families(
                [(reached if block in estimated else first)[block] for block in range(len(first))]
            )
        noise = NoiseFit(likelihood, self.noisy_blocks)
        likelihood = replace(likelihood, table=likelihood.table.with_families(reached))
        factors = start.factors.copy()
        factors.loadings[~likelihood.free_columns] = 0
        factors = standardised(likelihood, factors.without_zero_components()).map(place)
        objective = Objective(likelihood.with_rows_moved(place), self.plan.prior, self.plan.forms)
        dispersions = null_model.dispersions if estimated else None
        stepper = LearntStepper(noise.begun(objective), factors, noise, dispersions)
        stepper.settle(self.plan.n_settling_steps)
        return stepper

    def solution(self, likelihood: Likelihood, rows: Side, columns: Side, trace: Trace) -> Solution:
        """Takes posteriors whose scores have a standard normal prior."""
        null_model, variance = self.problem.null_model, likelihood.variance(rows, columns)
        likelihood, units = likelihood.with_rows_moved(np.asarray), likelihood.link.units[:, None]
        fitted = Factors(rows.means, columns.means, rows.form.rank).map(np.asarray)
        null_model.centre_row_intercepts(fitted)
        factors = fitted.padded(self.problem.rank)
        Ridge(0).choose_axes(likelihood, factors)
        if self.plan.rotates:
            factors.turn(varimax(factors.scores, likelihood.weights))
        # Deviances are in the data's variances. In the noise's, the least noisy column would rule.
        learnt, first = likelihood.table.families, null_model.likelihood().table.families
        plain = [(first if k in self.noisy_blocks else learnt)[k] for k in range(len(first))]
        solution = null_model.solution(
            replace(likelihood, table=likelihood.table.with_families(plain)),
            factors,
            trace,
            fitted_link=link_of_means(likelihood.table, likelihood.link, variance),
        )
        axes = np.linalg.lstsq(solution.loadings / units, fitted.loadings, rcond=None)[0].T
        covariances = np.asarray(columns.covariances) * units**2
        scoring = Scoring.standard(axes, self.plan.forms, covariances)
        return replace(solution, families=learnt, scoring=scoring)
