"""Whole variational fits of one table."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from anypca._factors.initial_fit import Rough, rough_fits, standardised, with_zero_components
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import Baseline, Job, Solution
from anypca._factors.variational import priors
from anypca._factors.variational.bound import Bound
from anypca._factors.variational.covariance import Diagonal, Full, Spread
from anypca._numerics.loop import Trace, best_of
from anypca._numerics.principal_axes import leading_signs, varimax
from anypca._numerics.quasi_newton import LongMemory
from anypca._types import Array

# A component is dropped if the data move its posterior means by less than this mean square.
_LEAST_INFORMATION = 1e-4


def unit_starts(job: Job, n_starts: int) -> Iterator[Rough]:
    for factors, parameters in rough_fits(job, n_starts):
        yield with_zero_components(factors, standardised(factors, parameters), job.rank)


def descend(
    job: Job, starts: Iterator[Rough], spread: Spread, prior: priors.ScorePrior
) -> tuple[RidgeFactors, Array, Array, Trace]:
    def stepper(start: Rough) -> LongMemory:
        factors, parameters = start
        support = np.outer(factors.free_columns, np.ones(job.rank, bool))
        bound = Bound(factors, spread, prior, support)
        return LongMemory(bound, bound.start(*factors.split(parameters)))

    baseline = job.baseline
    best, trace = best_of(map(stepper, starts), baseline.limits, baseline.yardstick, job.report)
    bound = cast(Bound, best.problem)
    rows, columns, _ = bound.fitted(best.point.parameters)
    return bound.factors, rows, columns, trace


def tidy(baseline: Baseline, factors: RidgeFactors, rows: Array, columns: Array) -> Array:
    """Drop the components that say nothing, and sign the rest. Returns what each was scaled by."""
    baseline.centre_row_intercepts(factors, rows, columns)
    scores, loadings = rows[:, : factors.rank], columns[:, : factors.rank]
    informed = np.average(scores**2, axis=0, weights=factors.weights) > _LEAST_INFORMATION
    signs = informed * leading_signs(loadings)
    scores *= signs
    loadings *= signs
    return signs


def lognormal(job: Job, n_starts: int, rotate: bool) -> tuple[Solution, Array]:
    """Also returns the rotation from the axes in which the posteriors are diagonal."""
    starts, spread = unit_starts(job, n_starts), Diagonal(job.rank)
    factors, rows, columns, trace = descend(job, starts, spread, priors.normal)
    tidy(job.baseline, factors, rows, columns)
    scores, loadings = rows[:, : job.rank], columns[:, : job.rank]
    turn = varimax(scores, factors.weights) if rotate else np.eye(job.rank)
    scores[:], loadings[:] = scores @ turn, loadings @ turn
    solution = job.baseline.solution(factors, rows, columns, trace)
    return solution, turn[:, solution.order]


def independent(job: Job, n_starts: int) -> Solution:
    def unmixed(start: Rough) -> Rough:
        # On whitened scores varimax maximises the kurtosis, as FastICA's cubic contrast does.
        factors, parameters = start
        scores, loadings = (side[:, : job.rank] for side in factors.split(parameters))
        turn, deviation = varimax(scores, factors.weights), np.pi / 2  # the prior's
        scores[:], loadings[:] = scores @ turn * deviation, loadings @ turn / deviation
        return start

    starts = map(unmixed, unit_starts(job, n_starts))
    factors, rows, columns, trace = descend(job, starts, Full(job.rank), priors.heavy_tailed)
    tidy(job.baseline, factors, rows, columns)
    return job.baseline.solution(factors, rows, columns, trace)
