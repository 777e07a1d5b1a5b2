"""A few iterations of the ridge fit, from which the solvers of other objectives start."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from anypca._factors.fit import RidgeFit, Start
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import Job
from anypca._numerics.principal_axes import principal_axes
from anypca._types import Array

_RIDGE = 2.0
ROUGH_ITERATIONS = 30
# On text, a longer dense fit only tunes itself to rare words, and a sparse fit ends higher.
_ITERATIONS_ON_LARGE_TABLES = 4

# The likelihood, with any dispersions now fixed, and parameters of the rank that the data span.
Rough = tuple[RidgeFactors, Array]


def free_scores_start(job: Job) -> Rough:
    return next(rough_fits(job, 1))


def rough_fits(job: Job, n_starts: int) -> Iterator[Rough]:
    """A warm start is the only one, and is not iterated."""
    fit = RidgeFit(job.baseline, _RIDGE)
    if job.earlier is None:
        yield from (_descended(job, one) for one in fit.cold_starts(job.rank, n_starts, job.random))
    else:
        # Small ones would fall into the wells that logarithmic penalties have at zero.
        yield _spanned(job, fit.warm_start(job.rank, job.random, job.earlier, size=1))


def _spanned(job: Job, start: Start) -> Rough:
    factors = job.baseline.problem(job.rank, 0)
    return without_zero_components(factors, factors.join(*start))


def _descended(job: Job, start: Start) -> Rough:
    factors, parameters = _spanned(job, start)
    if not factors.rank:
        return factors, parameters
    limits = job.baseline.limits.brief(
        _ITERATIONS_ON_LARGE_TABLES if factors.table.is_large else ROUGH_ITERATIONS
    )
    fit = RidgeFit(job.baseline, _RIDGE)
    factors, parameters, _ = fit.descend([factors.split(parameters)], limits, job.report)
    parameters = factors.best_symmetry(parameters).parameters(parameters)
    scores, loadings = (side[:, : factors.rank] for side in factors.split(parameters))
    scores[:], loadings[:] = principal_axes(scores, loadings, factors.weights, 0)
    return without_zero_components(replace(factors, alpha=0), parameters)


def without_zero_components(factors: RidgeFactors, parameters: Array) -> Rough:
    rows, columns = factors.split(parameters)
    zero = np.flatnonzero(
        ~(rows[:, : factors.rank].any(axis=0) & columns[:, : factors.rank].any(axis=0))
    )
    kept = factors.join(np.delete(rows, zero, axis=1), np.delete(columns, zero, axis=1))
    return replace(factors, rank=factors.rank - len(zero)), kept


def with_zero_components(factors: RidgeFactors, parameters: Array, rank: int) -> Rough:
    places = [factors.rank] * (rank - factors.rank)
    sides = (np.insert(side, places, 0, axis=1) for side in factors.split(parameters))
    return replace(factors, rank=rank), factors.join(*sides)


def standardised(factors: RidgeFactors, parameters: Array) -> Array:
    """The same link, with scores of unit mean square."""
    parameters, weights = parameters.copy(), factors.weights
    scores, loadings = (side[:, : factors.rank] for side in factors.split(parameters))
    spreads = np.sqrt(weights @ scores**2 / weights.sum())
    scores /= spreads
    loadings *= spreads
    return parameters
