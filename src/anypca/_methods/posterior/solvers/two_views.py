"""Two tables with correlated scores, fitted as one table whose loadings are block diagonal."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from anypca._data.table import Link
from anypca._factors.covariance import Full, PointMass
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.objective import Objective
from anypca._factors.priors import FixedPrior
from anypca._factors.score_priors import Correlated, RowPrior
from anypca._factors.variational.fits import descend, tidy, unit_starts
from anypca._factors.variational.stepper import FixedPriorStepper
from anypca._factors.variational.turns import principal_turn, unit_scale
from anypca._numerics.eigen import symmetric_power, top_eigen
from anypca._numerics.gaussian.noise import noise_edge
from anypca._numerics.loop import iterate
from anypca._types import Array

_HELD = 1e12  # a prior's precision that keeps a loading at zero


def _joined(first: Likelihood, second: Likelihood) -> Likelihood:
    link, other = first.link, second.link
    link = Link(
        link.covariates,
        np.hstack([link.offset_rows, other.offset_rows]),
        block_diag(link.offset_columns, other.offset_columns),
        block_diag(link.row_intercept, other.row_intercept),
        np.r_[link.units, other.units],
    )
    return replace(
        first,
        table=first.table.beside(second.table),
        link=link,
        free_columns=np.r_[first.free_columns, second.free_columns],
        constant=first.constant + second.constant,
        dtype=np.result_type(first.dtype, second.dtype),
    )


def _above_noise(problem: FitProblem) -> tuple[Likelihood, Factors, Array]:
    """Fits a view alone. The directions that stand out from its noise come first, with a mask."""
    starts, brief = unit_starts(problem, 1), problem.null_model.limits.brief()
    prior = RowPrior(np.eye(problem.rank))
    likelihood, factors, _ = descend(problem, starts, Full, prior, [principal_turn], brief)
    weights = likelihood.weights * problem.null_model.rows.informative
    scores = factors.scores
    n_rows, n_columns = max(weights.sum(), 1), max(likelihood.free_columns.sum(), 1)
    # The means' variance is 1 - 1 / e, with e an eigenvalue of the data in units of their noise.
    shares, turn = top_eigen(scores.T * weights @ scores / n_rows, problem.rank)
    live = shares > 1 - 1 / noise_edge(n_rows, n_columns)
    factors.turn(turn * live)
    return likelihood, factors, live


def canonical_fit(problems: list[FitProblem]) -> tuple[list[Solution], Array]:
    """Each view's scores have a standard normal prior. Also returns the canonical correlations."""
    views, starts, lives = zip(*map(_above_noise, problems), strict=True)
    likelihood = _joined(*views)
    # The view that each score, each of a row's parameters and each column belongs to.
    of_score = np.repeat([0, 1], [start.rank for start in starts])
    rank = len(of_score)
    of_row = np.r_[
        of_score, np.repeat([0, 1], [view.link.row_intercept.shape[1] for view in views])
    ]
    of_column = np.repeat([0, 1], [view.table.shape[1] for view in views])
    rows = np.empty((len(likelihood.weights), len(of_row)))
    columns = np.zeros((len(of_column), rank + likelihood.link.covariates.shape[1]))
    terms = np.ones(columns.shape[1] - rank, bool)
    places = [np.ix_(of_column == side, np.r_[of_score == side, terms]) for side in (0, 1)]
    for side, start in enumerate(starts):
        rows[:, of_row == side], columns[places[side]] = start.rows, start.columns

    on_scores = Correlated(of_score, likelihood.weights)
    support = (of_column[:, None] == of_score) & np.outer(
        likelihood.free_columns, np.concatenate(lives)
    )
    objective = Objective(likelihood, FixedPrior(on_scores, _HELD * ~support), (Full, PointMass))
    stepper = FixedPriorStepper(objective, Factors(rows, columns, rank), [unit_scale])
    # The likelihood ties a correlation only loosely, so a nat for each row is the gain scale.
    trace = iterate(
        stepper,
        problems[0].null_model.limits,
        lambda _: likelihood.weights.sum(),
        problems[0].report,
    )

    factors = stepper.point.parameters
    factors.loadings[~support] = 0
    covariance = stepper.point.rows.moments(likelihood.weights) / likelihood.weights.sum()
    turns, correlations = _canonical_turns(covariance, *lives)
    solutions = []
    for side, (problem, view, turn) in enumerate(zip(problems, views, turns, strict=True)):
        alone = Factors(
            factors.rows[:, of_row == side], factors.columns[places[side]], problem.rank
        )
        alone.scores[:] = alone.scores @ turn
        alone.loadings[:] = alone.loadings @ np.linalg.inv(turn).T
        correlations = correlations * tidy(problem.null_model, alone)[: len(correlations)]
        if side:  # the first view's signs stand, and each pair correlates positively
            flipped = np.pad(correlations < 0, (0, alone.rank - len(correlations)))
            alone.stretch(np.where(flipped, -1, 1))
        solution = problem.null_model.solution(view, alone, trace, sort=False)
        solutions.append(
            replace(solution, scoring=replace(solution.scoring, forms=(Full, PointMass)))
        )
    return solutions, np.abs(correlations)


def _canonical_turns(covariance: Array, *lives: Array) -> tuple[list[Array], Array]:
    """The directions that were dropped stay last, with a correlation of 0."""
    places = np.flatnonzero(lives[0]), len(lives[0]) + np.flatnonzero(lives[1])
    turns, correlations = [np.eye(len(live)) for live in lives], np.zeros(min(map(len, lives)))
    roots = [
        symmetric_power(covariance[np.ix_(live, live)], -0.5) if len(live) else np.eye(0)
        for live in places
    ]
    left, singular, right = np.linalg.svd(roots[0] @ covariance[np.ix_(*places)] @ roots[1])
    for turn, root, axes in zip(turns, roots, (left, right.T), strict=True):
        turn[: len(root), : len(root)] = root @ axes
    correlations[: len(singular)] = singular
    return turns, correlations
