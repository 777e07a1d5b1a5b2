"""Whole fits: a start, a smooth objective and the penalised descent, put together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anypca._factors import initial_fit as rough_fit
from anypca._factors.initial_fit import standardised
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import Job, Solution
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


@dataclass(frozen=True)
class Result:
    solution: Solution
    weights: Array  # of the penalty, per component
    prior: RowPrior


def standardised_fit(job: Job, sparsity: Sparsity, alpha: float, link_ridge: float) -> Result:
    factors, parameters = rough_fit.free_scores_start(job)
    if not factors.rank:
        return _without_components(job, job.rank)
    prepare = towards_sparse if job.earlier is None else rough_fit.standardised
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
            parameters = towards_sparse(factors, parameters)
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
            loadings[:] = loadings @ simplest_rotation(loadings)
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


def cross_validated(job: Job, candidates: Sequence[float]) -> float:
    """The candidate whose dense fits give held-out rows the least deviance, as in the paper."""
    baseline, limits = job.baseline, job.baseline.limits
    whole = baseline.problem(job.rank, 0)
    if len(whole.weights) < _FOLDS:
        raise ValueError(f"Choosing the saturation needs {_FOLDS} rows or more. Give a number.")
    brief = Limits(min(limits.max_iter, _ITERATIONS), max(limits.tol, 1e-5), limits.deadline)
    folds, losses = job.random.permutation(len(whole.weights)) % _FOLDS, np.zeros(len(candidates))
    for fold in range(_FOLDS):
        held_out = np.flatnonzero(folds == fold)
        part = replace(job, baseline=baseline.of_rows(np.flatnonzero(folds != fold), brief))
        rows = baseline.rows.take(held_out)
        rows = replace(rows, table=rows.table.with_families([b.family for b in whole.table.blocks]))
        for place, saturation in enumerate(candidates):
            fit = projection_fit(replace(part, earlier=None), None, saturation, False).solution
            columns = np.hstack([fit.loadings, fit.coefficients]) / rows.link.units[:, None]
            left = rows.link.left(projected_rows(whole.sweep, rows, columns, saturation))
            swept = whole.sweep(rows.table, left, rows.link.right(columns))
            losses[place] += whole.weights[held_out] @ swept.row_loss
    return float(candidates[int(np.nan_to_num(losses, nan=np.inf).argmin())])
