"""Whole fits: a start, a smooth objective and the penalised descent, put together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.fit import initial_fit, standardised
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.descent import descend, unpenalised
from anypca._factors.penalised.objective import SmoothObjective, UnderPrior
from anypca._factors.penalised.projection import Projection, projected_rows
from anypca._factors.penalised.sparse_projection import SparseProjection
from anypca._factors.penalised.standardised import Standardised
from anypca._factors.penalised.support import Sparsity, fit_sparse
from anypca._factors.relevance import Relevance
from anypca._factors.score_priors import RowPrior
from anypca._numerics.loop import Limits, Trace
from anypca._numerics.partition import group_directions
from anypca._numerics.principal_axes import is_uniform, leading_signs, varimax
from anypca._sweep.request import Products
from anypca._types import Array

SATURATIONS = (0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)
_DENSE_ITERATIONS = 30  # before the penalty sets in
_FOLDS = 5
_ITERATIONS_PER_FOLD = 100

Smooth = TypeVar("Smooth", bound=SmoothObjective)


def standardised_fit(
    problem: FitProblem, sparsity: Sparsity, *, alpha: float, link_ridge: float = 0
) -> Solution:
    likelihood, factors = initial_fit(problem)
    if not factors.rank:
        return _without_components(problem)

    def begun(factors: Factors) -> tuple[Standardised, Factors]:
        smooth = Standardised(likelihood, factors.rank, alpha=alpha, link_ridge=link_ridge)
        return smooth, standardised(likelihood, factors)

    starts = _sparse_starts(problem, sparsity, likelihood, factors)
    smooth, factors, trace, weights = _best_fit(problem, sparsity, map(begun, starts))
    if sparsity.is_dense:
        factors.turn(np.linalg.eigh(factors.loadings.T @ factors.loadings)[1])
    _sign(problem, factors, sparse=not sparsity.is_dense)
    prior = smooth.row_prior(factors)
    problem.null_model.centre_row_intercepts(factors)
    return _solution(problem, likelihood, factors, trace, prior, sparsity=sparsity, weights=weights)


def relevance_fit(
    problem: FitProblem, sparsity: Sparsity | None, *, corrected: bool, rotate: bool = False
) -> Solution:
    """Without a ``sparsity`` it is dense. Pruned components are left out, unless all are."""
    likelihood, factors = initial_fit(problem)
    sparsity = None if sparsity is None or sparsity.is_dense else sparsity
    prune = sparsity is None or sparsity.counts is None
    weights, trace = np.zeros(factors.rank), None

    def begun(factors: Factors) -> tuple[UnderPrior, Factors]:
        prior = Relevance(corrected=corrected, prune=prune)
        smooth = UnderPrior(likelihood, factors.rank, prior)
        return smooth, smooth.from_factors(prior.rescaled(likelihood, factors))

    if factors.rank and (sparsity is None or (prune and problem.earlier is None)):
        smooth, start = begun(factors)
        limits = problem.null_model.limits.brief(_DENSE_ITERATIONS) if sparsity else None
        stepper, trace = descend(problem, unpenalised(smooth), start, limits)
        factors = stepper.point.parameters.without_zero_components()
    if factors.rank and sparsity is not None:
        starts = _sparse_starts(problem, sparsity, likelihood, factors)
        smooth, factors, trace, weights = _best_fit(problem, sparsity, map(begun, starts))
        factors, weights = factors.without_zero_components(), weights[smooth.live]
    if prune:
        problem = replace(problem, rank=max(factors.rank, 1))
    if not factors.rank or trace is None:
        return _without_components(problem, trace)
    _sign(problem, factors, sparse=sparsity is not None)
    problem.null_model.centre_row_intercepts(factors)
    if rotate:
        factors.turn(varimax(factors.scores, likelihood.weights))
    prior = RowPrior(np.eye(factors.rank))
    return _solution(problem, likelihood, factors, trace, prior, sparsity=sparsity, weights=weights)


def projection_fit(
    problem: FitProblem, sparsity: Sparsity | None, *, saturation: float, rotate: bool = False
) -> Solution:
    null_model, likelihood = problem.null_model, problem.null_model.likelihood()
    smooth = Projection(likelihood, problem.rank, null_model.rows.intercepts, saturation)
    loadings = smooth.principal_directions(problem.random)
    if not loadings.size:
        return _without_components(problem)
    smooth.with_rank(rank := loadings.shape[1])
    start = null_model.factors.padded(rank)
    if problem.earlier is not None:
        earlier, start.coefficients[:] = np.hsplit(problem.earlier, [-start.coefficients.shape[1]])
        loadings = _completed(earlier[:, earlier.any(axis=0)][:, :rank], loadings)
    start.loadings[:] = loadings
    is_cold = problem.earlier is None
    start = smooth.start(start) if is_cold else smooth.from_factors(start)
    sparsity = None if sparsity is None or sparsity.is_dense else sparsity
    if sparsity is None:
        stepper, trace = descend(problem, unpenalised(smooth), start)
        factors = smooth.as_factors(smooth.centred(stepper.point.parameters))
        weights = np.zeros(rank)
        centred = factors.scores - np.average(factors.scores, axis=0, weights=likelihood.weights)
        factors.turn(np.linalg.eigh(centred.T * likelihood.weights @ centred)[1])
    else:
        if problem.earlier is None:
            brief = null_model.limits.brief(_DENSE_ITERATIONS)
            start = descend(problem, unpenalised(smooth), start, brief)[0].point.parameters
            start.loadings[:] = start.loadings @ _simplest_rotation(start.loadings)
        pressure = 0 if sparsity.weights is None else sparsity.weights.max()
        smooth = SparseProjection.of(smooth, start, pressure)
        parameters, trace, weights = fit_sparse(problem, smooth, start, sparsity)
        factors = smooth.as_factors(parameters)
    _sign(problem, factors, sparse=sparsity is not None)
    if rotate:
        factors.turn(varimax(factors.scores, likelihood.weights))
    return _solution(problem, likelihood, factors, trace, None, sparsity=sparsity, weights=weights)


def best_saturation(problem: FitProblem, candidates: Sequence[float]) -> float:
    """The candidate whose dense fits give held-out rows the least deviance, as in the paper."""
    null_model, limits = problem.null_model, problem.null_model.limits
    whole, n_rows = null_model.likelihood(), len(null_model.weights)
    if n_rows < _FOLDS:
        raise ValueError(f"Choosing the saturation needs {_FOLDS} rows or more. Give a number.")
    brief = Limits(
        min(limits.max_iter, _ITERATIONS_PER_FOLD), max(limits.tol, 1e-5), limits.deadline
    )
    folds, losses = problem.random.permutation(n_rows) % _FOLDS, np.zeros(len(candidates))
    for fold in range(_FOLDS):
        held_out, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        part = replace(problem, null_model=null_model.of_rows(kept, brief), earlier=None)
        rows = replace(null_model.rows, table=whole.table).take(held_out)
        for place, saturation in enumerate(candidates):
            fit = projection_fit(part, None, saturation=saturation)
            columns = np.hstack([fit.loadings, fit.coefficients]) / rows.link.units[:, None]
            left = rows.link.left(projected_rows(whole.sweep, rows, columns, saturation))
            swept = whole.sweep(rows.table, left, rows.link.right(columns))
            losses[place] += whole.weights[held_out] @ swept.row_loss
    return float(candidates[int(np.nan_to_num(losses, nan=np.inf).argmin())])


def _best_fit(
    problem: FitProblem, sparsity: Sparsity, starts: Iterable[tuple[Smooth, Factors]]
) -> tuple[Smooth, Factors, Trace, Array]:
    fits = ((smooth, *fit_sparse(problem, smooth, start, sparsity)) for smooth, start in starts)
    return min(fits, key=lambda fit: fit[2].value)


def _sparse_starts(
    problem: FitProblem, sparsity: Sparsity, likelihood: Likelihood, factors: Factors
) -> Iterator[Factors]:
    """Simple axes suit factors that vary independently, and groups suit rows of one theme each."""
    if problem.earlier is not None:
        yield factors
        return
    yield (factors := _towards_sparse(likelihood, factors))
    if sparsity.nonnegative and sparsity.counts is not None and likelihood.table.holds_rare_counts:
        groups = group_directions(factors.scores, likelihood.weights, factors.rank, problem.random)
        if len(set(groups)) == factors.rank > 1:
            yield _towards_groups(likelihood, factors, groups)


def _towards_groups(likelihood: Likelihood, factors: Factors, groups: Array) -> Factors:
    """A component for each group of rows, where an axis would often hold two groups."""
    scores, rank = factors.scores, factors.rank
    members = np.eye(rank)[groups] * (likelihood.weights * (scores**2).sum(axis=1))[:, None]
    centres = members.T @ scores / members.sum(axis=0)[:, None]
    # A row's score is its membership, as far as its present scores can tell it.
    memberships = scores @ np.linalg.lstsq(scores, members - members.mean(axis=0), rcond=None)[0]
    memberships *= (
        (memberships * (scores @ centres.T)).sum(axis=0)
        / (memberships**2).sum(axis=0)
        / (centres**2).sum(axis=1)
    )
    return standardised(
        likelihood, factors.with_components(memberships, factors.loadings @ centres.T)
    )


def _towards_sparse(likelihood: Likelihood, factors: Factors) -> Factors:
    """The same link, at the varimax rotation of the loadings, the strongest component first."""
    factors, link = standardised(likelihood, factors), likelihood.link
    masses = likelihood.curvature(factors, Products(for_columns=link.covariates[:, :1])).for_columns
    # Under a free row intercept, the loadings' zero is where most of the data's weight lies.
    common = np.linalg.pinv(link.row_intercept.T @ (masses * link.row_intercept)) @ (
        link.row_intercept.T @ (masses * factors.loadings)
    )
    factors.loadings[:] -= link.row_intercept @ common
    factors.intercepts[:] += factors.scores @ common.T
    factors.turn(_simplest_rotation(np.sqrt(masses) * factors.loadings))
    return factors


def _simplest_rotation(loadings: Array) -> Array:
    rotation = varimax(loadings, np.ones(len(loadings)), tol=1e-5)
    return rotation[:, np.argsort(-np.linalg.norm(loadings @ rotation, axis=0), kind="stable")]


def _completed(given: Array, spare: Array) -> Array:
    """As many directions as ``spare`` has: the given ones, then what the spare ones add to them."""
    if given.shape[1] == spare.shape[1]:
        return given
    outside = spare - given @ np.linalg.lstsq(given, spare, rcond=None)[0]
    added = np.linalg.svd(outside, full_matrices=False)[0][:, : spare.shape[1] - given.shape[1]]
    return np.hstack([given, added * spare.any(axis=1, keepdims=True)])


def _sign(problem: FitProblem, factors: Factors, *, sparse: bool) -> None:
    """A sparse component's heavier side is positive, since that is read as its theme."""
    loadings, shares = factors.loadings, problem.null_model.design.size_factor.shares
    importance = np.sqrt(shares) if shares.any() else np.ones(len(shares))
    totals = importance @ (loadings * np.abs(loadings))
    lopsided = sparse & (np.abs(totals) > 1e-3 * importance @ loadings**2)
    factors.turn(np.diag(np.where(lopsided, np.sign(totals), leading_signs(loadings))))


def _without_components(problem: FitProblem, trace: Trace | None = None) -> Solution:
    likelihood, factors = problem.null_model.likelihood(), problem.null_model.factors
    trace = trace or Trace([0.0], likelihood.value(factors), "converged")
    prior, weights = RowPrior(np.eye(0)), np.zeros(0)
    return _solution(problem, likelihood, factors, trace, prior, sparsity=None, weights=weights)


def _solution(
    problem: FitProblem,
    likelihood: Likelihood,
    factors: Factors,
    trace: Trace,
    prior: RowPrior | None,
    *,
    sparsity: Sparsity | None,
    weights: Array,
) -> Solution:
    """Padded with zero components to the rank, and sorted unless the user has ordered them."""
    added, factors = (0, problem.rank - factors.rank), factors.padded(problem.rank)
    live = factors.loadings.any(axis=0)
    factors.scores[:, ~live] = 0
    if prior is not None:
        prior = RowPrior(
            np.pad(prior.precision, added) * np.outer(live, live) + np.diag(~live),
            None if prior.pull is None else np.pad(prior.pull, ((0, 0), added)) * live,
        )
    sort = sparsity is None or is_uniform(sparsity.weights, sparsity.counts)
    solution = problem.null_model.solution(likelihood, factors, trace, row_prior=prior, sort=sort)
    weights = np.pad(weights, added, mode="maximum" if len(weights) else "constant")
    return replace(solution, sparsity=weights[solution.order])
