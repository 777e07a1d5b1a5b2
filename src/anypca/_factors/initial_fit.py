"""A few iterations of the ridge fit, from which the solvers of other objectives start."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from anypca._factors.fit import RidgeFit, Start
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import FitProblem
from anypca._numerics.principal_axes import principal_axes
from anypca._types import Array

_RIDGE = 2.0
INITIAL_ITERATIONS = 30
# On text, a longer dense fit only tunes itself to rare words, and a sparse fit ends higher.
_ITERATIONS_ON_LARGE_TABLES = 4

# The likelihood, with any dispersions now fixed, and parameters of the rank that the data span.
InitialFit = tuple[RidgeFactors, Array]


def free_scores_start(problem: FitProblem) -> InitialFit:
    return next(initial_fits(problem, 1))


def initial_fits(problem: FitProblem, n_starts: int) -> Iterator[InitialFit]:
    """A warm start is the only one, and is not iterated."""
    fit = RidgeFit(problem.null_model, _RIDGE)
    if problem.earlier is None:
        yield from (
            _descended(problem, one)
            for one in fit.cold_starts(problem.rank, n_starts, problem.random)
        )
    else:
        # Small ones would fall into the wells that logarithmic penalties have at zero.
        yield _spanned(
            problem, fit.warm_start(problem.rank, problem.random, problem.earlier, size=1)
        )


def _spanned(problem: FitProblem, start: Start) -> InitialFit:
    likelihood = problem.null_model.likelihood(problem.rank, 0)
    return without_zero_components(likelihood, likelihood.join(*start))


def _descended(problem: FitProblem, start: Start) -> InitialFit:
    likelihood, parameters = _spanned(problem, start)
    if not likelihood.rank:
        return likelihood, parameters
    limits = problem.null_model.limits.brief(
        _ITERATIONS_ON_LARGE_TABLES if likelihood.table.is_large else INITIAL_ITERATIONS
    )
    fit = RidgeFit(problem.null_model, _RIDGE)
    likelihood, parameters, _ = fit.descend([likelihood.split(parameters)], limits, problem.report)
    parameters = likelihood.best_symmetry(parameters).parameters(parameters)
    scores, loadings = (side[:, : likelihood.rank] for side in likelihood.split(parameters))
    scores[:], loadings[:] = principal_axes(scores, loadings, likelihood.weights, 0)
    return without_zero_components(replace(likelihood, alpha=0), parameters)


def without_zero_components(likelihood: RidgeFactors, parameters: Array) -> InitialFit:
    rows, columns = likelihood.split(parameters)
    zero = np.flatnonzero(
        ~(rows[:, : likelihood.rank].any(axis=0) & columns[:, : likelihood.rank].any(axis=0))
    )
    kept = likelihood.join(np.delete(rows, zero, axis=1), np.delete(columns, zero, axis=1))
    return replace(likelihood, rank=likelihood.rank - len(zero)), kept


def with_zero_components(likelihood: RidgeFactors, parameters: Array, rank: int) -> InitialFit:
    places = [likelihood.rank] * (rank - likelihood.rank)
    sides = (np.insert(side, places, 0, axis=1) for side in likelihood.split(parameters))
    return replace(likelihood, rank=rank), likelihood.join(*sides)


def standardised(likelihood: RidgeFactors, parameters: Array) -> Array:
    """The same link, with scores of unit mean square."""
    parameters, weights = parameters.copy(), likelihood.weights
    scores, loadings = (side[:, : likelihood.rank] for side in likelihood.split(parameters))
    spreads = np.sqrt(weights @ scores**2 / weights.sum())
    scores /= spreads
    loadings *= spreads
    return parameters
