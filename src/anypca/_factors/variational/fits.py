"""Whole variational fits of one table."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.fit import InitialFit, initial_fits, standardised
from anypca._factors.likelihood import Likelihood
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
    for likelihood, factors in initial_fits(problem, n_starts):
        yield InitialFit(likelihood, standardised(likelihood, factors).padded(problem.rank))


def descend(
    problem: FitProblem,
    starts: Iterator[InitialFit],
    form: CovarianceForm,
    prior: priors.ScorePrior,
) -> tuple[Likelihood, Factors, Trace]:
    def stepper(start: InitialFit) -> LongMemory[Array]:
        support = np.outer(start.likelihood.free_columns, np.ones(problem.rank, bool))
        bound = Bound(start.likelihood, form, prior, support)
        return LongMemory(bound, bound.start(start.factors))

    null_model = problem.null_model
    best, trace = best_of(
        map(stepper, starts), null_model.limits, null_model.gain_scale, problem.report
    )
    bound = cast(Bound, best.objective)
    return bound.likelihood, bound.fitted(best.point.parameters)[0], trace


def tidy(null_model: NullModel, factors: Factors) -> Array:
    """Drop the components that say nothing, and sign the rest. Returns what each was scaled by."""
    null_model.centre_row_intercepts(factors)
    information = np.average(factors.scores**2, axis=0, weights=null_model.weights)
    signs = (information > _LEAST_INFORMATION) * leading_signs(factors.loadings)
    factors.turn(np.diag(signs))
    return signs


def lognormal(problem: FitProblem, n_starts: int, *, rotate: bool) -> tuple[Solution, Array]:
    """Also returns the rotation from the axes in which the posteriors are diagonal."""
    starts, form = unit_starts(problem, n_starts), Diagonal(problem.rank)
    likelihood, factors, trace = descend(problem, starts, form, priors.normal)
    tidy(problem.null_model, factors)
    turn = varimax(factors.scores, likelihood.weights) if rotate else np.eye(problem.rank)
    factors.turn(turn)
    solution = problem.null_model.solution(likelihood, factors, trace)
    return solution, turn[:, solution.order]


def independent(problem: FitProblem, n_starts: int) -> Solution:
    def unmixed(start: InitialFit) -> InitialFit:
        # On whitened scores varimax maximises the kurtosis, as FastICA's cubic contrast does.
        start.factors.turn(varimax(start.factors.scores, start.likelihood.weights))
        start.factors.stretch(np.full(problem.rank, np.pi / 2))  # the prior's standard deviation
        return start

    starts = map(unmixed, unit_starts(problem, n_starts))
    likelihood, factors, trace = descend(problem, starts, Full(problem.rank), priors.heavy_tailed)
    tidy(problem.null_model, factors)
    return problem.null_model.solution(likelihood, factors, trace)
