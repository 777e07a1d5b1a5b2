"""A whole run of the sampler, and the one set of components that sums it up."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.fit import balanced, initial_fit
from anypca._factors.null_model import FitProblem, Solution
from anypca._methods.posterior.solvers.chains import Chain, diagnose
from anypca._methods.posterior.solvers.energy import VARIANCE_SCALE, VARIANCE_SHAPE, Energy
from anypca._numerics.loop import Trace
from anypca._numerics.principal_axes import leading_signs
from anypca._numerics.quasi_newton import pack
from anypca._numerics.svd import leading_singular
from anypca._types import Array

_KEPT_DRAWS = 200
_WATCHED_CELLS = 200
_FIRST_SCATTER = 2.0
_METRIC_DRAWS = 40
_LEAST_DRAWS = 4  # for the diagnostics
_MOST_ROUNDS = 4  # of n_draws each
MOST_R_HAT = 1.05
LEAST_SIZE = 100


@dataclass(frozen=True)
class Sampled:
    solution: Solution
    loadings: Array  # draws x columns x rank, for scores of unit variance, in the link's own units
    coefficients: Array  # draws x columns x terms
    n_draws: int
    r_hat: float
    effective_size: float
    acceptance: float


def has_mixed(r_hat: float, effective_size: float) -> bool:
    return r_hat < MOST_R_HAT and effective_size > LEAST_SIZE


def _needs_more(traces: Array, n_draws: int) -> bool:
    """A run that was asked to be too short for a fair diagnosis is left at that."""
    return len(traces) * n_draws >= 10 * LEAST_SIZE and not has_mixed(*diagnose(traces))


def _start(problem: FitProblem) -> tuple[Energy, Array]:
    """The initial fit, at the scale where the loadings are typical of their prior."""
    null_model, (likelihood, factors) = problem.null_model, initial_fit(problem)
    factors = factors.padded(problem.rank)
    null_model.centre_row_intercepts(factors)
    loadings, free = factors.loadings, likelihood.free_columns[:, None]
    loadings += problem.random.standard_normal(loadings.shape) * free * ~loadings.any(axis=0)
    sizes = np.sqrt((loadings**2).mean(axis=0) + 1e-300)
    factors.stretch(np.maximum(sizes, np.abs(loadings).max(axis=0) / 4))
    # Integer weights are repeated rows, each with scores of its own.
    repeats = np.arange(len(factors.rows)).repeat(likelihood.weights.astype(int))
    repeated = replace(
        likelihood,
        table=likelihood.table.take_rows(repeats),
        link=likelihood.link.take_rows(repeats),
        weights=np.ones(len(repeats)),
        dtype=np.float64,
    )
    variances = (factors.scores[repeats] ** 2).mean(axis=0) + VARIANCE_SCALE / (VARIANCE_SHAPE + 1)
    centres = replace(null_model.factors, rows=null_model.factors.rows[repeats])
    start = pack(factors.rows[repeats], factors.columns, np.log(variances))
    return Energy(repeated, problem.rank, centres), start


def _warmed_up(
    problem: FitProblem, energy: Energy, start: Array, n_chains: int, n_warmup: int
) -> list[Chain]:
    """The metric is measured again a third of the way in. Warm-up gets half the time at most."""
    seeds = np.random.default_rng(problem.random.randint(2**31)).spawn(n_chains)
    chains = [Chain(energy, [start], _FIRST_SCATTER, seed) for seed in seeds]
    halfway = (time.monotonic() + problem.null_model.limits.deadline) / 2
    recent: deque[list[Array]] = deque(maxlen=_METRIC_DRAWS)
    for step in range(n_warmup):
        if step == n_warmup // 3 > 0:
            chains = list(map(Chain.successor, chains, zip(*recent, strict=True)))
        for chain in chains:
            chain.step()
        recent.append([chain.unturned for chain in chains])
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
        factors = energy.split(parameters)[0]
        links = link.left(factors.rows)[cells[0]] * link.right(factors.columns)[cells[1]]
        return np.r_[links.sum(axis=1), energy.loss(factors)[0]]

    traces, kept, accepted, stride = [], [], [], 1
    for step in range(_MOST_ROUNDS * n_draws):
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
        if len(traces) % n_draws == 0 and not _needs_more(np.swapaxes(traces, 0, 1), n_draws):
            break
    factors, log_variances = zip(*map(energy.split, np.concatenate(kept)), strict=True)
    columns = np.array([draw.columns for draw in factors])
    loadings, coefficients = np.split(columns * link.units[:, None], [problem.rank], axis=2)
    return Sampled(
        _summary(problem, energy, factors),
        loadings * np.exp(np.array(log_variances) / 2)[:, None],
        coefficients @ problem.null_model.whitening.T,
        len(traces),
        *diagnose(np.swapaxes(traces, 0, 1)),
        float(np.mean(accepted)),
    )


def _summary(problem: FitProblem, energy: Energy, draws: Sequence[Factors]) -> Solution:
    """The leading axes of the link's posterior mean. The factors themselves are never averaged."""
    rank, likelihood = problem.rank, energy.likelihood
    draws = [balanced(likelihood, draw) for draw in draws]
    scores = np.hstack([draw.scores for draw in draws]) / len(draws)
    loadings = np.hstack([draw.loadings for draw in draws])
    left, singular, right = leading_singular(
        lambda thin: scores @ (loadings.T @ thin),
        lambda thin: loadings @ (scores.T @ thin),
        likelihood.table.shape,
        rank,
        problem.random,
    )
    mean, root = 1 / len(draws) * sum(draws[1:], draws[0]), np.sqrt(len(left))
    signs, free = leading_signs(right[:, :rank]), likelihood.free_columns[:, None]
    mean.scores[:] = left[:, :rank] * signs * root
    mean.loadings[:] = right[:, :rank] * signs * singular[:rank] / root * free
    null_model, copies = problem.null_model, problem.null_model.weights.astype(int)
    firsts = np.cumsum(copies) - copies  # of each row's copies
    mean.rows, table = mean.rows[firsts], likelihood.table.take_rows(firsts)
    original = replace(null_model.likelihood(), table=table, constant=likelihood.constant)
    null_model.centre_row_intercepts(mean)
    return null_model.solution(original, mean, Trace([], 0.0, "converged"))
