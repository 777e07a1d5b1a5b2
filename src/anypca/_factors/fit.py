"""A whole fit of free factors under a prior: the starts, the descent and the choice of axes."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from anypca._factors.checkpoint import Checkpoint, Start
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.map_stepper import MapStepper
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.plan.sizes import ridge_iterations
from anypca._factors.priors import INITIAL_RIDGE, Prior, Ridge
from anypca._factors.row_newton import solve_rows
from anypca._factors.starts import spectral_start
from anypca._numerics.loop import Limits, Trace, best_of
from anypca._numerics.principal_axes import varimax


class Descent(NamedTuple):
    likelihood: Likelihood  # with the dispersions that it reached
    prior: Prior
    factors: Factors
    trace: Trace


@dataclass(frozen=True)
class MapFit:
    problem: FitProblem
    prior: Prior
    rotate: bool = False
    holds_families: bool = False

    def starts(self, n_starts: int, *, new_size: float = 0.1) -> Iterator[Factors]:
        """A warm start is the only one. ``new_size`` scales the components that it lacks."""
        if self.problem.earlier is None:
            return self._cold_starts(n_starts)
        return iter([self._warm_start(new_size)])

    def _cold_starts(self, n_starts: int) -> Iterator[Factors]:
        """Yields the leading directions first; then other choices from among a few more of them.

        Local minima mostly differ in which of several similar directions got a component.
        """
        problem = self.problem
        null_model, rank, width = problem.null_model, problem.rank, problem.rank
        while math.comb(width, rank) < n_starts:
            width += 1
        sized = (null_model.design.size_factor.shares > 0).astype(np.float64)
        scores, loadings = spectral_start(
            null_model.likelihood(), width, sized, problem.random, is_thorough=problem.starts_alike
        )
        choices = sorted(combinations(range(width), rank), key=lambda chosen: chosen[::-1])
        starts = [
            null_model.factors.with_components(scores[:, chosen], loadings[:, chosen])
            for chosen in choices[:n_starts]
        ]
        del scores  # a paused generator would hold it throughout the fit
        while starts:
            yield starts.pop(0)

    def _warm_start(self, new_size: float) -> Factors:
        """Keeps the earlier fit's columns, and scores these rows on them."""
        null_model, rank, earlier = self.problem.null_model, self.problem.rank, self.problem.earlier
        assert earlier is not None
        likelihood = null_model.likelihood()
        loadings, coefficients = np.hsplit(earlier, [-likelihood.link.covariates.shape[1]])
        loadings = loadings[:, loadings.any(axis=0)][:, :rank]
        kept = loadings.shape[1]
        start = Factors(null_model.rows.start(kept), np.hstack([loadings, coefficients]), kept)
        prior = self.prior.row_prior(likelihood, start)
        start.rows = solve_rows(
            likelihood.sweep, likelihood.table, likelihood.link, start.columns, prior, start.rows
        )
        if kept == rank:
            return start
        start, cold = start.padded(rank), next(self._cold_starts(1))
        start.scores[:, kept:] = new_size * cold.scores[:, kept:]
        start.loadings[:, kept:] = new_size * cold.loadings[:, kept:]
        return start

    def solve(
        self, starts: Iterable[Start], limits: Limits, checkpoint: Checkpoint | None = None
    ) -> Solution:
        return self.solution(self.descend(starts, limits, checkpoint))

    def descend(
        self, starts: Iterable[Start], limits: Limits, checkpoint: Checkpoint | None = None
    ) -> Descent:
        stopping = limits, self.problem.null_model.gain_scale, self.problem.report
        best, trace = (checkpoint.best_of if checkpoint else best_of)(
            map(self._stepper, starts), *stopping
        )
        likelihood = best.objective.likelihood.with_rows_moved(np.asarray)
        return Descent(likelihood, best.prior, best.point.parameters.map(np.asarray), trace)

    def _stepper(self, start: Start) -> MapStepper:
        null_model, table = self.problem.null_model, self.problem.null_model.rows.table
        # Among other families, a count column can win a component to itself, which drives its
        # dispersion to infinity. There it keeps the null model's, as a variance would.
        are_counts = [family._takes_size_factor for family in table.families]
        estimates = all(are_counts) or not any(are_counts[k] for k in null_model.estimated_blocks)
        likelihood = null_model.likelihood()
        if start.families:
            likelihood = likelihood.with_families(start.families_or(likelihood.table.families))
        return MapStepper(
            likelihood.with_rows_moved(table.placed),
            copy(self.prior),  # each start learns its own
            start.factors.map(table.placed),
            null_model.dispersions if estimates and not self.holds_families else None,
        )

    def solution(self, descent: Descent) -> Solution:
        likelihood, prior, factors, trace = descent
        if (symmetry := prior.best_symmetry(likelihood, factors)) is not None:
            factors = symmetry.parameters(factors)
        self.problem.null_model.centre_row_intercepts(factors)
        prior.choose_axes(likelihood, factors)
        if self.rotate:
            if not prior.is_rotatable:
                raise ValueError("This prior fixes the components' axes. Use rotation=None.")
            factors.turn(varimax(factors.scores, likelihood.weights))
        row_prior = prior.row_prior(likelihood, factors)
        return self.problem.null_model.solution(likelihood, factors, trace, row_prior=row_prior)


class InitialFit(NamedTuple):
    """A few iterations of the ridge fit, from which the solvers of other objectives start."""

    likelihood: Likelihood  # with any dispersions now fixed
    factors: Factors  # of the rank that the data span


def initial_fit(problem: FitProblem) -> InitialFit:
    return next(initial_fits(problem, 1))


def initial_fits(problem: FitProblem, n_starts: int) -> Iterator[InitialFit]:
    """A warm start is the only one, and is not iterated."""
    fit, null_model = MapFit(problem, Ridge(INITIAL_RIDGE)), problem.null_model
    n_iterations = ridge_iterations(null_model.rows.table.shape, learns_prior=False)
    # Small new components would fall into the wells that logarithmic penalties have at zero.
    for factors in map(Factors.without_zero_components, fit.starts(n_starts, new_size=1)):
        likelihood = null_model.likelihood()
        if factors.rank and problem.earlier is None:
            brief = null_model.limits.brief(n_iterations)
            likelihood, _, factors, _ = fit.descend([Start(factors)], brief)
            factors = on_principal_axes(likelihood, factors)
        yield InitialFit(likelihood, factors)


def balanced(likelihood: Likelihood, factors: Factors) -> Factors:
    """Returns the same link, with centred scores that have the loadings' Gram matrix."""
    return Ridge(0).best_symmetry(likelihood, factors).parameters(factors)


def on_principal_axes(likelihood: Likelihood, factors: Factors) -> Factors:
    """Returns the same link, centred and balanced, with even its smallest components."""
    if factors.rank:
        factors = balanced(likelihood, factors)
        Ridge(0).choose_axes(likelihood, factors)
    return factors.without_zero_components()


def standardised(likelihood: Likelihood, factors: Factors) -> Factors:
    """Returns the same link, with scores of unit mean square."""
    factors, weights = factors.copy(), likelihood.weights
    factors.stretch(1 / np.sqrt(weights @ factors.scores**2 / weights.sum()))
    return factors
