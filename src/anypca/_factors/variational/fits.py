"""Whole variational fits of one table."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from anypca._factors.initial_fit import InitialFit, initial_fits, standardised, with_zero_components
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import FitProblem, NullModel, Solution
from anypca._factors.variational import priors
from anypca._factors.variational.bound import Bound
from anypca._factors.variational.covariance import CovarianceForm, Diagonal, Full
from anypca._numerics.loop import Trace, best_of
from anypca._numerics.principal_axes import leading_signs, varimax
from anypca._numerics.quasi_newton import LongMemory
from anypca._types import Array

# A component is dropped if the data move its posterior means by less than this mean square.
_LEAST_INFORMATION = 1e-4


def unit_starts(problem: FitProblem, n_starts: int) -> Iterator[InitialFit]:
    for likelihood, parameters in initial_fits(problem, n_starts):
        yield with_zero_components(likelihood, standardised(likelihood, parameters), problem.rank)


def descend(
    problem: FitProblem,
    starts: Iterator[InitialFit],
    form: CovarianceForm,
    prior: priors.ScorePrior,
) -> tuple[RidgeFactors, Array, Array, Trace]:
    def stepper(start: InitialFit) -> LongMemory:
        likelihood, parameters = start
        support = np.outer(likelihood.free_columns, np.ones(problem.rank, bool))
        bound = Bound(likelihood, form, prior, support)
        return LongMemory(bound, bound.start(*likelihood.split(parameters)))

    null_model = problem.null_model
    best, trace = best_of(
        map(stepper, starts), null_model.limits, null_model.gain_scale, problem.report
    )
    bound = cast(Bound, best.objective)
    rows, columns, _ = bound.fitted(best.point.parameters)
    return bound.likelihood, rows, columns, trace


def tidy(null_model: NullModel, likelihood: RidgeFactors, rows: Array, columns: Array) -> Array:
    """Drop the components that say nothing, and sign the rest. Returns what each was scaled by."""
    null_model.centre_row_intercepts(likelihood, rows, columns)
    scores, loadings = rows[:, : likelihood.rank], columns[:, : likelihood.rank]
    informed = np.average(scores**2, axis=0, weights=likelihood.weights) > _LEAST_INFORMATION
    signs = informed * leading_signs(loadings)
    scores *= signs
    loadings *= signs
    return signs


def lognormal(problem: FitProblem, n_starts: int, rotate: bool) -> tuple[Solution, Array]:
    """Also returns the rotation from the axes in which the posteriors are diagonal."""
    starts, form = unit_starts(problem, n_starts), Diagonal(problem.rank)
    likelihood, rows, columns, trace = descend(problem, starts, form, priors.normal)
    tidy(problem.null_model, likelihood, rows, columns)
    scores, loadings = rows[:, : problem.rank], columns[:, : problem.rank]
    turn = varimax(scores, likelihood.weights) if rotate else np.eye(problem.rank)
    scores[:], loadings[:] = scores @ turn, loadings @ turn
    solution = problem.null_model.solution(likelihood, rows, columns, trace)
    return solution, turn[:, solution.order]


def independent(problem: FitProblem, n_starts: int) -> Solution:
    def unmixed(start: InitialFit) -> InitialFit:
        # On whitened scores varimax maximises the kurtosis, as FastICA's cubic contrast does.
        likelihood, parameters = start
        scores, loadings = (side[:, : problem.rank] for side in likelihood.split(parameters))
        turn, deviation = varimax(scores, likelihood.weights), np.pi / 2  # the prior's
        scores[:], loadings[:] = scores @ turn * deviation, loadings @ turn / deviation
        return start

    starts = map(unmixed, unit_starts(problem, n_starts))
    likelihood, rows, columns, trace = descend(
        problem, starts, Full(problem.rank), priors.heavy_tailed
    )
    tidy(problem.null_model, likelihood, rows, columns)
    return problem.null_model.solution(likelihood, rows, columns, trace)
