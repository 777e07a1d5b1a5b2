"""A whole run of the sampler, and the one set of components that sums it up."""

import time
from dataclasses import dataclass, replace

import numpy as np

from anypca._factors.initial_fit import free_scores_start, with_zero_components
from anypca._factors.null_model import FitProblem, Solution
from anypca._methods.posterior.solvers.chains import Chain, diagnose
from anypca._methods.posterior.solvers.energy import VARIANCE_SCALE, VARIANCE_SHAPE, Energy
from anypca._numerics.loop import Trace
from anypca._numerics.principal_axes import leading_signs
from anypca._numerics.quasi_newton import pack
from anypca._numerics.subspace import leading_singular
from anypca._types import Array

_KEPT_DRAWS = 200
_WATCHED_CELLS = 200
_FIRST_SCATTER = 2.0
_LEAST_DRAWS = 4  # for the diagnostics


@dataclass(frozen=True)
class Sampled:
    solution: Solution
    loadings: Array  # draws x columns x rank, for scores of unit variance, in the link's own units
    coefficients: Array  # draws x columns x terms
    n_draws: int
    r_hat: float
    effective_size: float
    acceptance: float


def _start(problem: FitProblem) -> tuple[Energy, Array]:
    """The rough fit, at the scale where the loadings are typical of their prior."""
    likelihood, parameters = with_zero_components(*free_scores_start(problem), problem.rank)
    likelihood, rank = replace(likelihood, dtype=np.float64), problem.rank
    rows, columns = likelihood.split(parameters)
    problem.null_model.centre_row_intercepts(likelihood, rows, columns)
    fresh = problem.random.standard_normal((len(columns), rank)) * likelihood.free_columns[:, None]
    columns[:, :rank] += fresh * ~columns[:, :rank].any(axis=0)
    sizes = np.sqrt((columns[:, :rank] ** 2).mean(axis=0) + 1e-300)
    sizes = np.maximum(sizes, np.abs(columns[:, :rank]).max(axis=0) / 4)
    rows[:, :rank] *= sizes
    columns[:, :rank] /= sizes
    # Integer weights are repeated rows, each with scores of its own.
    repeats = np.arange(len(rows)).repeat(likelihood.weights.astype(int))
    table, link = likelihood.table.take_rows(repeats), likelihood.link.take_rows(repeats)
    repeated = replace(likelihood, table=table, link=link, weights=np.ones(len(repeats)))
    variances = (rows[repeats, :rank] ** 2).mean(axis=0) + VARIANCE_SCALE / (VARIANCE_SHAPE + 1)
    intercepts, coefficients = problem.null_model.parameters
    energy = Energy(repeated, (intercepts[repeats], coefficients))
    return energy, pack(rows[repeats], columns, np.log(variances))


def _warmed_up(
    problem: FitProblem, energy: Energy, start: Array, n_chains: int, n_warmup: int
) -> list[Chain]:
    """The metric is measured again a third of the way in. Warm-up gets half the time at most."""
    seeds = np.random.default_rng(problem.random.randint(2**31)).spawn(n_chains)
    chains = [Chain(energy, start, _FIRST_SCATTER, seed) for seed in seeds]
    halfway = (time.monotonic() + problem.null_model.limits.deadline) / 2
    for step in range(n_warmup):
        if step == n_warmup // 3 > 0:
            chains = [
                Chain(energy, c.parameters, 0, seed) for c, seed in zip(chains, seeds, strict=True)
            ]
        for chain in chains:
            chain.step()
        if problem.report is not None:
            problem.report(step + 1, energy(chains[0].parameters)[1])
        if time.monotonic() >= halfway:
            break
    for chain in chains:
        chain.end_warmup()
    return chains


def sample(problem: FitProblem, n_chains: int, n_warmup: int, n_draws: int) -> Sampled:
    energy, start = _start(problem)
    chains, link = _warmed_up(problem, energy, start, n_chains, n_warmup), energy.likelihood.link
    free = np.flatnonzero(energy.likelihood.free_columns)
    cells = (
        problem.random.randint(energy.likelihood.table.shape[0], size=_WATCHED_CELLS),
        problem.random.choice(free if len(free) else 1, _WATCHED_CELLS),
    )

    def watched(parameters: Array) -> Array:
        """Quantities that a rotation of the factors leaves as they are."""
        rows, columns, _ = energy.split(parameters)
        links = (link.left(rows)[cells[0]] * link.right(columns)[cells[1]]).sum(axis=1)
        return np.r_[links, energy.likelihood(rows, columns)[0]]

    traces, kept, accepted, stride = [], [], [], 1
    for step in range(n_draws):
        accepted += [chain.step() for chain in chains]
        draws = [chain.parameters for chain in chains]
        traces.append([watched(draw) for draw in draws])
        if step % stride == 0:
            kept.append(draws)
        if len(kept) * n_chains >= 2 * _KEPT_DRAWS:
            kept, stride = kept[::2], 2 * stride
        if problem.report is not None:
            problem.report(n_warmup + step + 1, energy(draws[0])[1])
        if len(traces) >= _LEAST_DRAWS and time.monotonic() >= problem.null_model.limits.deadline:
            break
    rows, columns, log_variances = (
        np.array(part) for part in zip(*map(energy.split, np.concatenate(kept)), strict=True)
    )
    loadings, coefficients = np.split(columns * link.units[:, None], [problem.rank], axis=2)
    return Sampled(
        _summary(problem, energy, rows, columns),
        loadings * np.exp(log_variances / 2)[:, None],
        coefficients @ problem.null_model.whitening.T,
        len(traces),
        *diagnose(np.swapaxes(traces, 0, 1)),
        float(np.mean(accepted)),
    )


def _summary(problem: FitProblem, energy: Energy, rows: Array, columns: Array) -> Solution:
    """The leading axes of the link's posterior mean. The factors themselves are never averaged."""
    rank, likelihood = problem.rank, energy.likelihood
    balanced = [likelihood.join(*draw) for draw in zip(rows, columns, strict=True)]
    sides = (likelihood.split(likelihood.best_symmetry(draw).parameters(draw)) for draw in balanced)
    rows, columns = map(np.array, zip(*sides, strict=True))
    scores, loadings = (np.hstack(list(side[..., :rank])) for side in (rows / len(rows), columns))
    left, singular, right = leading_singular(
        lambda thin: scores @ (loadings.T @ thin),
        lambda thin: loadings @ (scores.T @ thin),
        likelihood.table.shape,
        rank,
        problem.random,
    )
    rows, columns, root = rows.mean(axis=0), columns.mean(axis=0), np.sqrt(len(left))
    signs = leading_signs(right[:, :rank])
    rows[:, :rank] = left[:, :rank] * signs * root
    columns[:, :rank] = (
        right[:, :rank] * signs * singular[:rank] / root * likelihood.free_columns[:, None]
    )
    original = replace(
        problem.null_model.likelihood(rank, 0),
        table=likelihood.table.take_rows(firsts := _firsts(problem)),
        constant=likelihood.constant,
    )
    problem.null_model.centre_row_intercepts(original, rows := rows[firsts], columns)
    return problem.null_model.solution(original, rows, columns, Trace([], 0.0, "converged"))


def _firsts(problem: FitProblem) -> Array:
    """The first copy of each row."""
    weights = problem.null_model.likelihood(0, 0).weights.astype(int)
    return np.cumsum(weights) - weights
