"""Whole fits: a start, a model and the penalised descent, put together."""

from dataclasses import dataclass, replace

import numpy as np

from anypca._solvers import rough_fit
from anypca._solvers.baseline import Solution
from anypca._solvers.job import Job
from anypca._solvers.loop import Trace
from anypca._solvers.penalised import starts
from anypca._solvers.penalised.descent import descend, unpenalised
from anypca._solvers.penalised.fit import Sparsity, fit_sparse
from anypca._solvers.penalised.projection import Projection
from anypca._solvers.penalised.relevance import Relevance
from anypca._solvers.penalised.sparse_projection import SparseProjection
from anypca._solvers.penalised.standardised import Standardised
from anypca._solvers.principal_axes import is_uniform, leading_signs, varimax
from anypca._solvers.ridge_factors import RidgeFactors
from anypca._solvers.row_newton import RowPrior
from anypca._types import Array


@dataclass(frozen=True)
class Result:
    solution: Solution
    weights: Array  # of the penalty, per component
    prior: RowPrior


def standardised_fit(job: Job, sparsity: Sparsity, alpha: float, link_ridge: float) -> Result:
    factors, parameters = rough_fit.free_scores_start(job)
    if not factors.rank:
        return _without_components(job, job.rank)
    prepare = starts.towards_sparse if job.earlier is None else rough_fit.standardised
    model = Standardised(factors, alpha, link_ridge)
    parameters, trace, weights = fit_sparse(job, model, prepare(factors, parameters), sparsity)
    if sparsity.is_dense:
        loadings = model.loadings(parameters)
        _turn(factors, parameters, np.linalg.eigh(loadings.T @ loadings)[1])
    rows, columns = _signed(job, factors, parameters, sparse=not sparsity.is_dense)
    prior = model.row_prior(parameters)
    job.baseline.centre_row_intercepts(factors, rows, columns)
    return _result(job, factors, parameters, trace, job.rank, sparsity, weights, prior)


def relevance_fit(job: Job, sparsity: Sparsity | None, corrected: bool, rotate: bool) -> Result:
    """Without a ``sparsity`` it is dense. Pruned components are left out, unless all are."""
    factors, parameters = rough_fit.free_scores_start(job)
    sparsity = None if sparsity is None or sparsity.is_dense else sparsity
    prune = sparsity is None or sparsity.counts is None
    weights, trace = np.zeros(factors.rank), None
    if factors.rank and (sparsity is None or (prune and job.earlier is None)):
        model = Relevance(factors, corrected, prune)
        limits = None if sparsity is None else job.baseline.limits.brief(rough_fit.ROUGH_ITERATIONS)
        stepper, trace = descend(job, unpenalised(model), model.prepared(parameters), limits)
        factors, parameters = rough_fit.without_zero_components(factors, stepper.point.parameters)
    if factors.rank and sparsity is not None:
        if job.earlier is None:
            parameters = starts.towards_sparse(factors, parameters)
        model = Relevance(factors, corrected, prune)
        parameters, trace, weights = fit_sparse(job, model, model.prepared(parameters), sparsity)
        weights = weights[model.live]
        factors, parameters = rough_fit.without_zero_components(factors, parameters)
    width = max(factors.rank, 1) if prune else job.rank
    if not factors.rank or trace is None:
        return _without_components(job, width, trace)
    rows, columns = _signed(job, factors, parameters, sparse=sparsity is not None)
    job.baseline.centre_row_intercepts(factors, rows, columns)
    if rotate:
        _turn(factors, parameters, varimax(rows[:, : factors.rank], factors.weights))
    prior = RowPrior(np.eye(factors.rank))
    return _result(job, factors, parameters, trace, width, sparsity, weights, prior)


def projection_fit(job: Job, sparsity: Sparsity | None, saturation: float, rotate: bool) -> Result:
    baseline = job.baseline
    model = Projection(baseline.problem(job.rank, 0), baseline.rows.intercepts, saturation)
    loadings, (intercepts, coefficients) = (
        model.principal_directions(job.random),
        baseline.parameters,
    )
    if not loadings.size:
        return _without_components(job, job.rank)
    model.with_rank(rank := loadings.shape[1])
    if job.earlier is not None:
        earlier, coefficients = np.hsplit(job.earlier, [-coefficients.shape[1]])
        loadings = _completed(earlier[:, earlier.any(axis=0)][:, :rank], loadings)
    parameters = model.from_factors(
        np.pad(intercepts, ((0, 0), (rank, 0))), np.hstack([loadings, coefficients])
    )
    sparsity = None if sparsity is None or sparsity.is_dense else sparsity
    if sparsity is None:
        stepper, trace = descend(job, unpenalised(model), parameters)
        parameters, weights = model.centred(stepper.point.parameters), np.zeros(rank)
    else:
        if job.earlier is None:
            stepper = descend(
                job,
                unpenalised(model),
                parameters,
                job.baseline.limits.brief(rough_fit.ROUGH_ITERATIONS),
            )[0]
            parameters = stepper.point.parameters
            loadings = model.loadings(parameters)
            loadings[:] = loadings @ starts.simplest_rotation(loadings)
        pressure = 0 if sparsity.weights is None else sparsity.weights.max()
        model = SparseProjection.of(model, parameters, pressure)
        parameters, trace, weights = fit_sparse(job, model, parameters, sparsity)
    factors, parameters = model.factors, model.factors.join(*model.as_factors(parameters))
    scores = factors.split(parameters)[0][:, :rank]
    if sparsity is None:
        centred = scores - np.average(scores, axis=0, weights=factors.weights)
        _turn(factors, parameters, np.linalg.eigh(centred.T * factors.weights @ centred)[1])
    _signed(job, factors, parameters, sparse=sparsity is not None)
    if rotate:
        _turn(factors, parameters, varimax(scores, factors.weights))
    prior = RowPrior(np.zeros((rank, rank)))
    return _result(job, factors, parameters, trace, job.rank, sparsity, weights, prior)


def _completed(given: Array, spare: Array) -> Array:
    """As many directions as ``spare`` has: the given ones, then what the spare ones add to them."""
    if given.shape[1] == spare.shape[1]:
        return given
    outside = spare - given @ np.linalg.lstsq(given, spare, rcond=None)[0]
    added = np.linalg.svd(outside, full_matrices=False)[0][:, : spare.shape[1] - given.shape[1]]
    return np.hstack([given, added * spare.any(axis=1, keepdims=True)])


def _turn(factors: RidgeFactors, parameters: Array, rotation: Array) -> None:
    for side in factors.split(parameters):
        side[:, : factors.rank] = side[:, : factors.rank] @ rotation + 0.0  # never minus zero


def _signed(
    job: Job, factors: RidgeFactors, parameters: Array, sparse: bool
) -> tuple[Array, Array]:
    """A sparse component's heavier side is positive, since that is read as its theme."""
    rows, columns = factors.split(parameters)
    loadings = columns[:, : factors.rank]
    shares = job.baseline.design.size_factor.shares
    importance = np.sqrt(shares) if shares.any() else np.ones(len(shares))
    totals = importance @ (loadings * np.abs(loadings))
    lopsided = sparse & (np.abs(totals) > 1e-3 * importance @ loadings**2)
    _turn(
        factors, parameters, np.diag(np.where(lopsided, np.sign(totals), leading_signs(loadings)))
    )
    return rows, columns


def _without_components(job: Job, width: int, trace: Trace | None = None) -> Result:
    factors = job.baseline.problem(0, 0)
    parameters = factors.join(*job.baseline.parameters)
    trace = trace or Trace([0.0], factors.measure(parameters)[0].value, "converged")
    return _result(job, factors, parameters, trace, width, None, np.zeros(0), RowPrior(np.eye(0)))


def _result(
    job: Job,
    factors: RidgeFactors,
    parameters: Array,
    trace: Trace,
    width: int,
    sparsity: Sparsity | None,
    weights: Array,
    prior: RowPrior,
) -> Result:
    """Padded with zero components to ``width``, and sorted unless the user has ordered them."""
    rank, added = factors.rank, width - factors.rank
    rows, columns = (
        np.insert(side, [rank] * added, 0, axis=1) for side in factors.split(parameters)
    )
    empty = ~columns[:, :width].any(axis=0)
    rows[:, :width][:, empty] = 0
    sort = sparsity is None or is_uniform(sparsity.weights, sparsity.counts)
    solution = job.baseline.solution(replace(factors, rank=width), rows, columns, trace, sort)
    order = solution.order
    precision = np.pad(prior.precision, (0, added)) * np.outer(~empty, ~empty) + np.diag(empty)
    pull = prior.pull
    if pull is not None:
        pull = (job.baseline.whitening @ np.pad(pull, ((0, 0), (0, added))) * ~empty)[:, order]
    weights = np.pad(weights, (0, added), mode="maximum" if rank else "constant")[order]
    return Result(solution, weights, RowPrior(precision[np.ix_(order, order)], pull))
