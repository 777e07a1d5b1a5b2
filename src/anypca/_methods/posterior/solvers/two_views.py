"""Two tables with correlated scores, fitted as one table whose loadings are block diagonal."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from anypca._data.table import Link
from anypca._factors.covariance import Full, PointMass
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.objective import Objective, Posterior
from anypca._factors.priors import FixedPrior, PriorTerms
from anypca._factors.score_priors import Correlated, RowPrior, ScoreTerms
from anypca._factors.side import Side
from anypca._factors.variational.fits import descend, tidy, unit_starts
from anypca._factors.variational.stepper import FixedPriorStepper
from anypca._factors.variational.turns import principal_turn, unit_scale
from anypca._numerics.eigen import symmetric_power, top_eigen
from anypca._numerics.gaussian.noise import noise_edge
from anypca._numerics.loop import iterate
from anypca._types import Array

_HELD = 1e12  # a prior's precision that keeps a loading where it is
_ON_INTERCEPTS = 0.1  # a precision, in the columns' units, that only a row without counts feels


@dataclass(frozen=True)
class _WithIntercepts:
    """Correlated scores, and then free row intercepts, which are integrated out like scores.

    Taken as certain, an intercept would hide how little a few counts say of their row's scores.
    The posteriors would be too narrow, and the correlations too high.
    """

    on_scores: Correlated
    centres: Array  # rows x intercepts
    precisions: Array  # of the intercepts

    def terms(self, rows: Side, covariates: Array) -> ScoreTerms:
        rank = len(self.on_scores.views)
        form = Full.of_rank(rank)  # its entries are the first of the larger form's
        scores = Side(rows.means[:, :rank], form, rows.covariances[:, : form.n_entries])
        terms = self.on_scores.terms(scores, covariates)
        shifts = rows.means[:, rank:] - self.centres
        costs = self.precisions * (shifts**2 + rows.variances[:, rank:]) - np.log(self.precisions)
        return ScoreTerms(
            terms.costs + costs.sum(axis=1) / 2,
            np.hstack([terms.gradients, self.precisions * shifts]),
            block_diag(terms.precisions, np.diag(self.precisions)),
        )


@dataclass(frozen=True)
class _AboutLoadings(FixedPrior):
    """The loadings' prior is about these means, which holds an intercept's at its known values."""

    means: Array

    def terms(self, likelihood: Likelihood, rows: Side, columns: Side) -> PriorTerms:
        departures = columns.means.copy()
        departures[:, : columns.form.rank] -= self.means
        return super().terms(likelihood, rows, replace(columns, means=departures))


def _joined(first: Likelihood, second: Likelihood) -> Likelihood:
    """It has no row intercepts, since those become scores."""
    link, other = first.link, second.link
    units = np.r_[link.units, other.units]
    link = Link(
        link.covariates,
        np.hstack([link.offset_rows, other.offset_rows]),
        block_diag(link.offset_columns, other.offset_columns),
        np.empty((len(units), 0)),
        units,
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
    of_row = np.r_[of_score, np.repeat([0, 1], [start.intercepts.shape[1] for start in starts])]
    of_column = np.repeat([0, 1], [view.table.shape[1] for view in views])
    rank, size, n_terms = len(of_score), len(of_row), likelihood.link.covariates.shape[1]
    known = block_diag(*(view.link.row_intercept for view in views))
    known = np.pad(known, ((0, 0), (rank, 0)))
    rows, columns = np.empty((len(likelihood.weights), size)), np.pad(known, ((0, 0), (0, n_terms)))
    places = [
        np.ix_(of_column == side, np.r_[np.flatnonzero(of_score == side), size : size + n_terms])
        for side in (0, 1)
    ]
    for side, start in enumerate(starts):
        rows[:, of_row == side], columns[places[side]] = start.rows, start.columns

    is_live = np.pad(np.concatenate(lives), (0, size - rank))
    support = (of_column[:, None] == of_row) & np.outer(likelihood.free_columns, is_live)
    on_scores, centres = Correlated(of_score, likelihood.weights), rows[:, rank:].copy()
    squares = (known[:, rank:] ** 2).max(axis=0)
    on_rows = _WithIntercepts(on_scores, centres, _ON_INTERCEPTS * np.where(squares, squares, 1))
    prior = _AboutLoadings(on_rows, _HELD * ~support, known)

    def rescaled(objective: Objective, posterior: Posterior) -> Array:
        """Gives unit scores, and an intercept as much of its view's loadings as suits its prior.

        Only that weak prior feels such a shift, so steps would crawl along it.
        """
        stretch, shifts = unit_scale(objective, posterior), posterior.rows.means.copy()
        shifts[:, rank:] -= centres
        moments = replace(posterior.rows, means=shifts).moments(likelihood.weights)
        for place in range(rank, size):
            scores = np.flatnonzero(is_live & (of_row == of_row[place]))
            slopes = np.linalg.solve(moments[np.ix_(scores, scores)], moments[scores, place])
            stretch[scores, place], stretch[place, place] = -slopes, 1
        return stretch

    objective = Objective(likelihood, prior, (Full, PointMass))
    stepper = FixedPriorStepper(objective, Factors(rows, columns, size), [rescaled])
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
