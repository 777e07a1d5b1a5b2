"""Two tables with correlated scores, fitted as one table whose loadings are block diagonal."""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from anypca._data.link import Link
from anypca._factors.balance import symmetric_power
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.variational.bound import Bound
from anypca._factors.variational.covariance import Full
from anypca._factors.variational.fits import descend, tidy, unit_starts
from anypca._factors.variational.priors import Correlated, normal
from anypca._numerics.eigen import top_eigen
from anypca._numerics.gaussian.noise import noise_edge
from anypca._numerics.loop import iterate
from anypca._numerics.quasi_newton import LongMemory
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


def _above_noise(problem: FitProblem) -> tuple[RidgeFactors, Array, Array]:
    """A view's own fit, with the directions that stand out from its noise first, and their mask."""
    brief = replace(problem, null_model=copy(problem.null_model))
    brief.null_model.limits = problem.null_model.limits.brief()
    likelihood, rows, columns, _ = descend(
        brief, unit_starts(problem, 1), Full(problem.rank), normal
    )
    weights, scores = (
        likelihood.weights * problem.null_model.rows.informative,
        rows[:, : problem.rank],
    )
    n_rows, n_columns = max(weights.sum(), 1), max(likelihood.free_columns.sum(), 1)
    # The means' variance is 1 - 1 / e, with e an eigenvalue of the data in units of their noise.
    shares, turn = top_eigen(scores.T * weights @ scores / n_rows, problem.rank)
    live = shares > 1 - 1 / noise_edge(n_rows, n_columns)
    for side in (rows, columns):
        side[:, : problem.rank] = side[:, : problem.rank] @ (turn * live)
    return likelihood, likelihood.join(rows, columns), live


def canonical_fit(problems: list[FitProblem]) -> tuple[list[Solution], Array]:
    """Each view's scores have a standard normal prior. Also returns the canonical correlations."""
    views, starts, lives = zip(*map(_above_noise, problems), strict=True)
    likelihood = _side_by_side(*views)
    rank, form = likelihood.rank, Full(likelihood.rank)
    of_score = np.repeat([0, 1], [view.rank for view in views])
    of_row = np.r_[
        of_score, np.repeat([0, 1], [view.link.row_intercept.shape[1] for view in views])
    ]
    of_column = np.repeat([0, 1], [view.table.shape[1] for view in views])
    rows = np.empty((len(likelihood.weights), len(of_row)))
    columns = np.zeros((len(of_column), rank + likelihood.link.covariates.shape[1]))
    terms = np.ones(columns.shape[1] - rank, bool)
    places = [np.ix_(of_column == side, np.r_[of_score == side, terms]) for side in (0, 1)]
    for side, (view, start) in enumerate(zip(views, starts, strict=True)):
        rows[:, of_row == side], columns[places[side]] = view.split(start)

    prior = Correlated(of_score, likelihood.weights)
    support = (of_column[:, None] == of_score) & np.outer(
        likelihood.free_columns, np.concatenate(lives)
    )
    bound = Bound(likelihood, form, prior, support)
    stepper = LongMemory(bound, replace(bound, prior=normal).start(rows, columns))
    # The likelihood ties a correlation only loosely, so a nat for each row is the gain scale.
    trace = iterate(
        stepper,
        problems[0].null_model.limits,
        lambda _: likelihood.weights.sum(),
        problems[0].report,
    )

    rows, columns, roots = bound.fitted(stepper.point.parameters)
    covariance = prior.covariance(form, form.outer(rows) + form.covariances(roots))
    turns, correlations = _canonical_turns(covariance, *lives)
    solutions = []
    for side, (problem, view, turn) in enumerate(zip(problems, views, turns, strict=True)):
        own_rows, own_columns = rows[:, of_row == side], columns[places[side]]
        own_rows[:, : view.rank] = own_rows[:, : view.rank] @ turn
        own_columns[:, : view.rank] = own_columns[:, : view.rank] @ np.linalg.inv(turn).T
        signs = tidy(problem.null_model, view, own_rows, own_columns)[: len(correlations)]
        correlations = correlations * signs
        if side:  # the first view's signs stand, and each pair correlates positively
            flips = np.where(correlations < 0, -1, 1)
            own_rows[:, : len(flips)] *= flips
            own_columns[:, : len(flips)] *= flips
        solutions.append(
            problem.null_model.solution(view, own_rows, own_columns, trace, sort=False)
        )
    return solutions, np.abs(correlations)


def _canonical_turns(covariance: Array, *lives: Array) -> tuple[list[Array], Array]:
    """The directions that were dropped stay last, with a correlation of 0."""
    places = np.flatnonzero(lives[0]), len(lives[0]) + np.flatnonzero(lives[1])
    turns, correlations = [np.eye(len(live)) for live in lives], np.zeros(min(map(len, lives)))
    roots = [
        symmetric_power(covariance[np.ix_(own, own)], -0.5) if len(own) else np.eye(0)
        for own in places
    ]
    left, singular, right = np.linalg.svd(roots[0] @ covariance[np.ix_(*places)] @ roots[1])
    for turn, root, axes in zip(turns, roots, (left, right.T), strict=True):
        turn[: len(root), : len(root)] = root @ axes
    correlations[: len(singular)] = singular
    return turns, correlations
