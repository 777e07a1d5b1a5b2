"""Two tables with correlated scores, fitted as one table whose loadings are block diagonal."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from anypca._data.link import Link
from anypca._solvers.balance import symmetric_power
from anypca._solvers.baseline import Solution
from anypca._solvers.job import Job
from anypca._solvers.loop import iterate
from anypca._solvers.quasi_newton import LongMemory
from anypca._solvers.ridge_factors import RidgeFactors
from anypca._solvers.variational.bound import Bound
from anypca._solvers.variational.fits import tidy, unit_starts
from anypca._solvers.variational.priors import Correlated, normal
from anypca._solvers.variational.spread import Full
from anypca._types import Array


def _side_by_side(first: RidgeFactors, second: RidgeFactors) -> RidgeFactors:
    one, other = first.link, second.link
    link = Link(
        one.covariates,
        np.hstack([one.offset_rows, other.offset_rows]),
        block_diag(one.offset_columns, other.offset_columns),
        block_diag(one.row_intercept, other.row_intercept),
        np.r_[one.units, other.units],
    )
    return replace(
        first,
        table=first.table.beside(second.table),
        link=link,
        free_columns=np.r_[first.free_columns, second.free_columns],
        rank=first.rank + second.rank,
        constant=first.constant + second.constant,
        dtype=np.result_type(first.dtype, second.dtype),
    )


def canonical_fit(jobs: list[Job]) -> tuple[list[Solution], Array]:
    """Each view's scores have a standard normal prior. Also returns the canonical correlations."""
    views, starts = zip(*(next(unit_starts(job, 1)) for job in jobs), strict=True)
    factors = _side_by_side(*views)
    rank, spread = factors.rank, Full(factors.rank)
    of_score = np.repeat([0, 1], [view.rank for view in views])
    of_row = np.r_[
        of_score, np.repeat([0, 1], [view.link.row_intercept.shape[1] for view in views])
    ]
    of_column = np.repeat([0, 1], [view.table.shape[1] for view in views])
    rows = np.empty((len(factors.weights), len(of_row)))
    columns = np.zeros((len(of_column), rank + factors.link.covariates.shape[1]))
    terms = np.ones(columns.shape[1] - rank, bool)
    places = [np.ix_(of_column == side, np.r_[of_score == side, terms]) for side in (0, 1)]
    for side, (view, start) in enumerate(zip(views, starts, strict=True)):
        rows[:, of_row == side], columns[places[side]] = view.split(start)

    prior = Correlated(of_score, factors.weights)
    support = (of_column[:, None] == of_score) & factors.free_columns[:, None]
    bound = Bound(factors, spread, prior, support)
    stepper = LongMemory(bound, replace(bound, prior=normal).start(rows, columns))
    # The likelihood ties a correlation only loosely, so a nat for each row is the yardstick.
    trace = iterate(
        stepper, jobs[0].baseline.limits, lambda _: factors.weights.sum(), jobs[0].report
    )

    rows, columns, roots = bound.fitted(stepper.point.parameters)
    covariance = prior.covariance(spread, spread.outer(rows) + spread.covariances(roots))
    turns, correlations = _canonical_turns(covariance, views[0].rank)
    solutions = []
    for side, (job, view, turn) in enumerate(zip(jobs, views, turns, strict=True)):
        own_rows, own_columns = rows[:, of_row == side], columns[places[side]]
        own_rows[:, : view.rank] = own_rows[:, : view.rank] @ turn
        own_columns[:, : view.rank] = own_columns[:, : view.rank] @ np.linalg.inv(turn).T
        signs = tidy(job.baseline, view, own_rows, own_columns)[: len(correlations)]
        correlations = correlations * signs
        if side:  # the first view's signs stand, and each pair correlates positively
            flips = np.where(correlations < 0, -1, 1)
            own_rows[:, : len(flips)] *= flips
            own_columns[:, : len(flips)] *= flips
        solutions.append(job.baseline.solution(view, own_rows, own_columns, trace, sort=False))
    return solutions, np.abs(correlations)


def _canonical_turns(covariance: Array, size: int) -> tuple[list[Array], Array]:
    first, second = (
        symmetric_power(own, -0.5) for own in (covariance[:size, :size], covariance[size:, size:])
    )
    left, correlations, right = np.linalg.svd(first @ covariance[:size, size:] @ second)
    return [first @ left, second @ right.T], correlations
