"""A whole fit of free factors under a prior: the starts, the descent and the choice of axes."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import combinations, starmap
from typing import NamedTuple, cast

import numpy as np

from anypca._factors.checkpoint import Checkpoint
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.objective import MapObjective
from anypca._factors.priors import INITIAL_RIDGE, Prior, Ridge
from anypca._factors.row_newton import solve_rows
from anypca._factors.starts import spectral_start
from anypca._numerics.loop import Limits, Trace, best_of
from anypca._numerics.principal_axes import varimax
from anypca._numerics.quasi_newton import QuasiNewton
from anypca.families import Family

Start = tuple[Factors, dict[int, Family]]  # with the families that were reached, by block

INITIAL_ITERATIONS = 30
# On text, a longer dense fit only tunes itself to rare words, and a sparse fit ends higher.
_INITIAL_ITERATIONS_ON_LARGE_TABLES = 4


@dataclass(frozen=True)
class MapFit:
    problem: FitProblem
    prior: Prior

    def starts(self, n_starts: int, *, new_size: float = 0.1) -> Iterator[Factors]:
        """A warm start is the only one. ``new_size`` scales the components that it lacks."""
        if self.problem.earlier is None:
            return self._cold_starts(n_starts)
        return iter([self._warm_start(new_size)])

    def _cold_starts(self, n_starts: int) -> Iterator[Factors]:
        """The leading directions first; then other choices from among a few more of them.

        Local minima mostly differ in which of several similar directions got a component.
        """
        null_model, rank, width = self.problem.null_model, self.problem.rank, self.problem.rank
        while math.comb(width, rank) < n_starts:
            width += 1
        sized = (null_model.design.size_factor.shares > 0).astype(np.float64)
        scores, loadings = spectral_start(
            null_model.likelihood(), width, sized, self.problem.random
        )
        choices = sorted(combinations(range(width), rank), key=lambda chosen: chosen[::-1])
        starts = [
            null_model.factors.with_components(scores[:, own], loadings[:, own])
            for own in choices[:n_starts]
        ]
        del scores  # a paused generator would hold it throughout the fit
        while starts:
            yield starts.pop(0)

    def _warm_start(self, new_size: float) -> Factors:
        """Keep the earlier fit's columns, and score these rows on them."""
        null_model, rank, earlier = self.problem.null_model, self.problem.rank, self.problem.earlier
        assert earlier is not None
        own = null_model.likelihood()
        loadings, coefficients = np.hsplit(earlier, [-own.link.covariates.shape[1]])
        loadings = loadings[:, loadings.any(axis=0)][:, :rank]
        kept = loadings.shape[1]
        start = Factors(null_model.rows.start(kept), np.hstack([loadings, coefficients]), kept)
        prior = self.prior.row_prior(own, start)
        start.rows = solve_rows(own.sweep, own.table, own.link, start.columns, prior, start.rows)
        if kept == rank:
            return start
        start, cold = start.padded(rank), next(self._cold_starts(1))
        start.scores[:, kept:] = new_size * cold.scores[:, kept:]
        start.loadings[:, kept:] = new_size * cold.loadings[:, kept:]
        return start

    def descend(
        self, starts: Iterable[Factors], limits: Limits, checkpoint: Checkpoint | None = None
    ) -> tuple[MapObjective, Factors, Trace]:
        """With a ``checkpoint`` that holds a fit, the starts are not used."""
        return self.descend_from(((start, {}) for start in starts), limits, checkpoint)

    def descend_from(
        self, starts: Iterable[Start], limits: Limits, checkpoint: Checkpoint | None
    ) -> tuple[MapObjective, Factors, Trace]:
        null_model, table = self.problem.null_model, self.problem.null_model.rows.table
        # Among other families, a count column can win a component to itself, which drives its
        # dispersion to infinity. There it keeps the null model's, as a variance would.
        are_counts = [family._takes_size_factor for family in table.families]
        estimates = all(are_counts) or not any(are_counts[k] for k in null_model.estimated_blocks)

        def stepper(start: Factors, saved: dict[int, Family]) -> QuasiNewton[Factors]:
            likelihood = null_model.likelihood()
            if saved:  # the dispersions that an earlier run had reached
                families = enumerate(likelihood.table.families)
                likelihood = likelihood.with_families([saved.get(k, own) for k, own in families])
            return MapObjective(
                likelihood.with_rows_moved(table.placed),
                copy(self.prior),  # each start learns its own
                null_model.dispersions if estimates else None,
            ).stepper(start.map(table.placed))

        stopping = limits, null_model.gain_scale, self.problem.report
        if checkpoint is None:
            best, trace = best_of(starmap(stepper, starts), *stopping)
        else:
            best, trace = checkpoint.descend(stepper, starts, *stopping)
        objective = cast(MapObjective, best.objective)
        on_host = replace(objective, likelihood=objective.likelihood.with_rows_moved(np.asarray))
        return on_host, best.point.parameters.map(np.asarray), trace

    def solution(
        self, objective: MapObjective, factors: Factors, trace: Trace, *, rotate: bool
    ) -> Solution:
        likelihood = objective.likelihood
        prior = objective.prior
        null_model = self.problem.null_model
        if (symmetry := objective.best_symmetry(factors)) is not None:
            factors = symmetry.parameters(factors)
        null_model.centre_row_intercepts(factors)
        prior.choose_axes(likelihood, factors)
        if rotate:
            if not prior.is_rotatable:
                raise ValueError("This prior fixes the components' axes. Use rotation=None.")
            factors.turn(varimax(factors.scores, likelihood.weights))
        row_prior = prior.row_prior(likelihood, factors)
        return null_model.solution(likelihood, factors, trace, row_prior=row_prior)


class InitialFit(NamedTuple):
    """A few iterations of the ridge fit, from which the solvers of other objectives start."""

    likelihood: Likelihood  # with any dispersions now fixed
    factors: Factors  # of the rank that the data span


def initial_fit(problem: FitProblem) -> InitialFit:
    return next(initial_fits(problem, 1))


def initial_fits(problem: FitProblem, n_starts: int) -> Iterator[InitialFit]:
    """A warm start is the only one, and is not iterated."""
    fit, null_model = MapFit(problem, Ridge(INITIAL_RIDGE)), problem.null_model
    large = null_model.rows.table.is_large
    n_iterations = _INITIAL_ITERATIONS_ON_LARGE_TABLES if large else INITIAL_ITERATIONS
    # Small new components would fall into the wells that logarithmic penalties have at zero.
    for factors in map(Factors.without_zero_components, fit.starts(n_starts, new_size=1)):
        likelihood = null_model.likelihood()
        if factors.rank and problem.earlier is None:
            objective, factors, _ = fit.descend([factors], null_model.limits.brief(n_iterations))
            likelihood = objective.likelihood
            factors = balanced(likelihood, factors)
            Ridge(0).choose_axes(likelihood, factors)  # which keeps even the smallest components
        yield InitialFit(likelihood, factors.without_zero_components())


def balanced(likelihood: Likelihood, factors: Factors) -> Factors:
    """The same link, with centred scores that have the loadings' Gram matrix."""
    return Ridge(0).best_symmetry(likelihood, factors).parameters(factors)


def standardised(likelihood: Likelihood, factors: Factors) -> Factors:
    """The same link, with scores of unit mean square."""
    factors, weights = factors.copy(), likelihood.weights
    factors.stretch(1 / np.sqrt(weights @ factors.scores**2 / weights.sum()))
    return factors
