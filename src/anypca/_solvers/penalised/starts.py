"""Where the penalised descent starts: at a rough dense fit, turned towards sparse loadings."""

from dataclasses import replace

import numpy as np

from anypca._solvers.job import Job
from anypca._solvers.loop import Limits
from anypca._solvers.principal_axes import principal_axes, varimax
from anypca._solvers.ridge_factors import RidgeFactors
from anypca._solvers.ridge_fit import RidgeFit
from anypca._sweep.request import Products
from anypca._types import Array

_RIDGE = 2.0
_ITERATIONS = 30
# On text, a longer dense fit only tunes itself to rare words, and the sparse fit ends higher.
_ITERATIONS_ON_LARGE_TABLES = 4


def rough_limits(job: Job, n_iterations: int = _ITERATIONS) -> Limits:
    limits = job.baseline.limits
    return Limits(min(limits.max_iter, n_iterations), max(limits.tol, 1e-6), limits.deadline)


def free_scores_start(job: Job) -> tuple[RidgeFactors, Array]:
    """The likelihood, with any dispersions now fixed, and parameters of the rank the data span."""
    fit = RidgeFit(job.baseline, _RIDGE)
    if job.earlier is None:
        rows, columns = next(fit.cold_starts(job.rank, 1, job.random))
    else:
        # Small ones would fall into the wells that logarithmic penalties have at zero.
        rows, columns = fit.warm_start(job.rank, job.random, job.earlier, size=1)
    factors = job.baseline.problem(job.rank, 0)
    factors, parameters = without_zero_components(factors, factors.join(rows, columns))
    if job.earlier is not None or not factors.rank:
        return factors, parameters
    limits = rough_limits(
        job, _ITERATIONS_ON_LARGE_TABLES if factors.table.is_large else _ITERATIONS
    )
    factors, parameters, _ = fit.descend([factors.split(parameters)], limits, job.report)
    parameters = factors.best_symmetry(parameters).parameters(parameters)
    scores, loadings = (side[:, : factors.rank] for side in factors.split(parameters))
    scores[:], loadings[:] = principal_axes(scores, loadings, factors.weights, 0)
    return without_zero_components(replace(factors, alpha=0), parameters)


def without_zero_components(factors: RidgeFactors, parameters: Array) -> tuple[RidgeFactors, Array]:
    rows, columns = factors.split(parameters)
    zero = np.flatnonzero(
        ~(rows[:, : factors.rank].any(axis=0) & columns[:, : factors.rank].any(axis=0))
    )
    kept = factors.join(np.delete(rows, zero, axis=1), np.delete(columns, zero, axis=1))
    return replace(factors, rank=factors.rank - len(zero)), kept


def standardised(factors: RidgeFactors, parameters: Array) -> Array:
    """The same link, with scores of unit mean square."""
    parameters, weights = parameters.copy(), factors.weights
    scores, loadings = (side[:, : factors.rank] for side in factors.split(parameters))
    spreads = np.sqrt(weights @ scores**2 / weights.sum())
    scores /= spreads
    loadings *= spreads
    return parameters


def towards_sparse(factors: RidgeFactors, parameters: Array) -> Array:
    """The same link, at the varimax rotation of the loadings, the strongest component first."""
    parameters, rank, link = standardised(factors, parameters), factors.rank, factors.link
    rows, columns = factors.split(parameters)
    scores, loadings = rows[:, :rank], columns[:, :rank]
    masses = factors.curvature(parameters, Products(for_columns=link.covariates[:, :1])).for_columns
    # Under a free row intercept, the loadings' zero is where most of the data's weight lies.
    common = np.linalg.pinv(link.row_intercept.T @ (masses * link.row_intercept)) @ (
        link.row_intercept.T @ (masses * loadings)
    )
    loadings -= link.row_intercept @ common
    rows[:, rank:] += scores @ common.T
    rotation = simplest_rotation(np.sqrt(masses) * loadings)
    scores[:], loadings[:] = scores @ rotation, loadings @ rotation
    return parameters


def simplest_rotation(loadings: Array) -> Array:
    rotation = varimax(loadings, np.ones(len(loadings)), tol=1e-5)
    return rotation[:, np.argsort(-np.linalg.norm(loadings @ rotation, axis=0), kind="stable")]
