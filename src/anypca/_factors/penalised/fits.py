"""Whole fits: a start, a smooth objective and the penalised descent, put together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anypca._factors import initial_fit
from anypca._factors.initial_fit import standardised
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.descent import descend, unpenalised
from anypca._factors.penalised.projection import Projection, projected_rows
from anypca._factors.penalised.relevance import Relevance
from anypca._factors.penalised.sparse_projection import SparseProjection
from anypca._factors.penalised.standardised import Standardised
from anypca._factors.penalised.support import Sparsity, fit_sparse
from anypca._factors.row_newton import RowPrior
from anypca._numerics.loop import Limits, Trace
from anypca._numerics.principal_axes import is_uniform, leading_signs, varimax
from anypca._sweep.request import Products
from anypca._types import Array

CANDIDATES = (0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)
_FOLDS = 5
_ITERATIONS = 100


def towards_sparse(likelihood: RidgeFactors, parameters: Array) -> Array:
    """The same link, at the varimax rotation of the loadings, the strongest component first."""
    parameters, rank, link = standardised(likelihood, parameters), likelihood.rank, likelihood.link
    rows, columns = likelihood.split(parameters)
    scores, loadings = rows[:, :rank], columns[:, :rank]
    masses = likelihood.curvature(
        parameters, Products(for_columns=link.covariates[:, :1])
    ).for_columns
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


@dataclass(frozen=True)
class Result:
    solution: Solution
    weights: Array  # of the penalty, per component
    prior: RowPrior


def standardised_fit(
    problem: FitProblem, sparsity: Sparsity, alpha: float, link_ridge: float
) -> Result:
    likelihood, parameters = initial_fit.free_scores_start(problem)
    if not likelihood.rank:
        return _without_components(problem, problem.rank)
    prepare = towards_sparse if problem.earlier is None else initial_fit.standardised
    smooth = Standardised(likelihood, alpha, link_ridge)
    parameters, trace, weights = fit_sparse(
        problem, smooth, prepare(likelihood, parameters), sparsity
    )
    if sparsity.is_dense:
        loadings = smooth.loadings(parameters)
        _turn(likelihood, parameters, np.linalg.eigh(loadings.T @ loadings)[1])
    rows, columns = _signed(problem, likelihood, parameters, sparse=not sparsity.is_dense)
    prior = smooth.row_prior(parameters)
    problem.null_model.centre_row_intercepts(likelihood, rows, columns)
    return _result(problem, likelihood, parameters, trace, problem.rank, sparsity, weights, prior)


def relevance_fit(
    problem: FitProblem, sparsity: Sparsity | None, corrected: bool, rotate: bool
) -> Result:
    """Without a ``sparsity`` it is dense. Pruned components are left out, unless all are."""
    likelihood, parameters = initial_fit.free_scores_start(problem)
    sparsity = None if sparsity is None or sparsity.is_dense else sparsity
    prune = sparsity is None or sparsity.counts is None
    weights, trace = np.zeros(likelihood.rank), None
    if likelihood.rank and (sparsity is None or (prune and problem.earlier is None)):
        smooth = Relevance(likelihood, corrected, prune)
        limits = (
            None
            if sparsity is None
            else problem.null_model.limits.brief(initial_fit.INITIAL_ITERATIONS)
        )
        stepper, trace = descend(problem, unpenalised(smooth), smooth.prepared(parameters), limits)
        likelihood, parameters = initial_fit.without_zero_components(
            likelihood, stepper.point.parameters
        )
    if likelihood.rank and sparsity is not None:
        if problem.earlier is None:
            parameters = towards_sparse(likelihood, parameters)
        smooth = Relevance(likelihood, corrected, prune)
        parameters, trace, weights = fit_sparse(
            problem, smooth, smooth.prepared(parameters), sparsity
        )
        weights = weights[smooth.live]
        likelihood, parameters = initial_fit.without_zero_components(likelihood, parameters)
    width = max(likelihood.rank, 1) if prune else problem.rank
    if not likelihood.rank or trace is None:
        return _without_components(problem, width, trace)
    rows, columns = _signed(problem, likelihood, parameters, sparse=sparsity is not None)
    problem.null_model.centre_row_intercepts(likelihood, rows, columns)
    if rotate:
        _turn(likelihood, parameters, varimax(rows[:, : likelihood.rank], likelihood.weights))
    prior = RowPrior(np.eye(likelihood.rank))
    return _result(problem, likelihood, parameters, trace, width, sparsity, weights, prior)


def projection_fit(
    problem: FitProblem, sparsity: Sparsity | None, saturation: float, rotate: bool
) -> Result:
    null_model = problem.null_model
    smooth = Projection(
        null_model.likelihood(problem.rank, 0), null_model.rows.intercepts, saturation
    )
    loadings, (intercepts, coefficients) = (
        smooth.principal_directions(problem.random),
        null_model.parameters,
    )
    if not loadings.size:
        return _without_components(problem, problem.rank)
    smooth.with_rank(rank := loadings.shape[1])
    if problem.earlier is not None:
        earlier, coefficients = np.hsplit(problem.earlier, [-coefficients.shape[1]])
        loadings = _completed(earlier[:, earlier.any(axis=0)][:, :rank], loadings)
    parameters = smooth.from_factors(
        np.pad(intercepts, ((0, 0), (rank, 0))), np.hstack([loadings, coefficients])
    )
    sparsity = None if sparsity is None or sparsity.is_dense else sparsity
    if sparsity is None:
        stepper, trace = descend(problem, unpenalised(smooth), parameters)
        parameters, weights = smooth.centred(stepper.point.parameters), np.zeros(rank)
    else:
        if problem.earlier is None:
            stepper = descend(
                problem,
                unpenalised(smooth),
                parameters,
                problem.null_model.limits.brief(initial_fit.INITIAL_ITERATIONS),
            )[0]
            parameters = stepper.point.parameters
            loadings = smooth.loadings(parameters)
            loadings[:] = loadings @ simplest_rotation(loadings)
        pressure = 0 if sparsity.weights is None else sparsity.weights.max()
        smooth = SparseProjection.of(smooth, parameters, pressure)
        parameters, trace, weights = fit_sparse(problem, smooth, parameters, sparsity)
    likelihood, parameters = (
        smooth.likelihood,
        smooth.likelihood.join(*smooth.as_factors(parameters)),
    )
    scores = likelihood.split(parameters)[0][:, :rank]
    if sparsity is None:
        centred = scores - np.average(scores, axis=0, weights=likelihood.weights)
        _turn(likelihood, parameters, np.linalg.eigh(centred.T * likelihood.weights @ centred)[1])
    _signed(problem, likelihood, parameters, sparse=sparsity is not None)
    if rotate:
        _turn(likelihood, parameters, varimax(scores, likelihood.weights))
    prior = RowPrior(np.zeros((rank, rank)))
    return _result(problem, likelihood, parameters, trace, problem.rank, sparsity, weights, prior)


def _completed(given: Array, spare: Array) -> Array:
    """As many directions as ``spare`` has: the given ones, then what the spare ones add to them."""
    if given.shape[1] == spare.shape[1]:
        return given
    outside = spare - given @ np.linalg.lstsq(given, spare, rcond=None)[0]
    added = np.linalg.svd(outside, full_matrices=False)[0][:, : spare.shape[1] - given.shape[1]]
    return np.hstack([given, added * spare.any(axis=1, keepdims=True)])


def _turn(likelihood: RidgeFactors, parameters: Array, rotation: Array) -> None:
    for side in likelihood.split(parameters):
        side[:, : likelihood.rank] = side[:, : likelihood.rank] @ rotation + 0.0  # never minus zero


def _signed(
    problem: FitProblem, likelihood: RidgeFactors, parameters: Array, sparse: bool
) -> tuple[Array, Array]:
    """A sparse component's heavier side is positive, since that is read as its theme."""
    rows, columns = likelihood.split(parameters)
    loadings = columns[:, : likelihood.rank]
    shares = problem.null_model.design.size_factor.shares
    importance = np.sqrt(shares) if shares.any() else np.ones(len(shares))
    totals = importance @ (loadings * np.abs(loadings))
    lopsided = sparse & (np.abs(totals) > 1e-3 * importance @ loadings**2)
    _turn(
        likelihood,
        parameters,
        np.diag(np.where(lopsided, np.sign(totals), leading_signs(loadings))),
    )
    return rows, columns


def _without_components(problem: FitProblem, width: int, trace: Trace | None = None) -> Result:
    likelihood = problem.null_model.likelihood(0, 0)
    parameters = likelihood.join(*problem.null_model.parameters)
    trace = trace or Trace([0.0], likelihood.measure(parameters)[0].value, "converged")
    return _result(
        problem, likelihood, parameters, trace, width, None, np.zeros(0), RowPrior(np.eye(0))
    )


def _result(
    problem: FitProblem,
    likelihood: RidgeFactors,
    parameters: Array,
    trace: Trace,
    width: int,
    sparsity: Sparsity | None,
    weights: Array,
    prior: RowPrior,
) -> Result:
    """Padded with zero components to ``width``, and sorted unless the user has ordered them."""
    rank, added = likelihood.rank, width - likelihood.rank
    rows, columns = (
        np.insert(side, [rank] * added, 0, axis=1) for side in likelihood.split(parameters)
    )
    empty = ~columns[:, :width].any(axis=0)
    rows[:, :width][:, empty] = 0
    sort = sparsity is None or is_uniform(sparsity.weights, sparsity.counts)
    solution = problem.null_model.solution(
        replace(likelihood, rank=width), rows, columns, trace, sort
    )
    order = solution.order
    precision = np.pad(prior.precision, (0, added)) * np.outer(~empty, ~empty) + np.diag(empty)
    pull = prior.pull
    if pull is not None:
        pull = (problem.null_model.whitening @ np.pad(pull, ((0, 0), (0, added))) * ~empty)[
            :, order
        ]
    weights = np.pad(weights, (0, added), mode="maximum" if rank else "constant")[order]
    return Result(solution, weights, RowPrior(precision[np.ix_(order, order)], pull))


def cross_validated(problem: FitProblem, candidates: Sequence[float]) -> float:
    """The candidate whose dense fits give held-out rows the least deviance, as in the paper."""
    null_model, limits = problem.null_model, problem.null_model.limits
    whole = null_model.likelihood(problem.rank, 0)
    if len(whole.weights) < _FOLDS:
        raise ValueError(f"Choosing the saturation needs {_FOLDS} rows or more. Give a number.")
    brief = Limits(min(limits.max_iter, _ITERATIONS), max(limits.tol, 1e-5), limits.deadline)
    folds, losses = (
        problem.random.permutation(len(whole.weights)) % _FOLDS,
        np.zeros(len(candidates)),
    )
    for fold in range(_FOLDS):
        held_out = np.flatnonzero(folds == fold)
        part = replace(problem, null_model=null_model.of_rows(np.flatnonzero(folds != fold), brief))
        rows = null_model.rows.take(held_out)
        rows = replace(rows, table=rows.table.with_families([b.family for b in whole.table.blocks]))
        for place, saturation in enumerate(candidates):
            fit = projection_fit(replace(part, earlier=None), None, saturation, False).solution
            columns = np.hstack([fit.loadings, fit.coefficients]) / rows.link.units[:, None]
            left = rows.link.left(projected_rows(whole.sweep, rows, columns, saturation))
            swept = whole.sweep(rows.table, left, rows.link.right(columns))
            losses[place] += whole.weights[held_out] @ swept.row_loss
    return float(candidates[int(np.nan_to_num(losses, nan=np.inf).argmin())])
