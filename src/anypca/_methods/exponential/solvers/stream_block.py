"""Learning a block of rows on top of a memory. Under the learnt prior it is streaming Bayes."""

from dataclasses import replace

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.memory import ColumnMemory, times
from anypca._factors.objective import Objective, Posterior, Precisions
from anypca._factors.plan.plan import stream_forms
from anypca._factors.priors import LearntPrior, Ridge
from anypca._factors.row_newton import solve_rows
from anypca._factors.score_priors import RowPrior
from anypca._factors.variational.stepper import VariationalStepper
from anypca._numerics.block_curvature import ExactBlocks, hessians_from_pairs
from anypca._numerics.loop import Limits, Trace, iterate
from anypca._numerics.quasi_newton import QuasiNewton
from anypca._sweep.request import Products
from anypca._types import Array

# About a dozen steps, and more while a block that is unlike the past still gains.
_LIMITS = Limits(100, 0.03)
_WIDE_PRIOR = 10.0  # a precision
_DEAD_SHARE = 1e-2  # of the loadings' variance, that a dead component's means hold at most
_SEED_VARIANCE = 1e-4  # of loadings that have no posterior


class _WarmStepper(QuasiNewton[Factors]):
    point: Posterior
    _early_steps = 1


def learn_block(
    memory: ColumnMemory,
    likelihood: Likelihood,
    start: Array,
    prior: LearntPrior | Ridge,
    earlier_weight: float,
) -> tuple[ColumnMemory, Posterior, Trace]:
    """Returns the new memory and the block's own fit. ``start`` is that of the rows' parameters.

    ``earlier_weight`` is that of a batch fit which is not yet in the memory. Its rows are taken
    to be like these.
    """
    rank, weight = len(memory.scores_gram), likelihood.weights.sum()
    memory = _reseed_dead_components(memory.faded(weight), prior)
    on_scores = np.full(rank, prior.alpha if isinstance(prior, Ridge) else 1.0)
    sweep, table, link = likelihood.sweep, likelihood.table, likelihood.link
    rows = solve_rows(sweep, table, link, memory.columns, RowPrior(np.diag(on_scores)), start)
    factors = Factors(rows, memory.columns, rank)
    objective = Objective(likelihood, prior, memory=memory)
    # A ridge is the same on both sides, and has no spread.
    on_loadings, precisions = on_scores, None
    if isinstance(prior, LearntPrior):
        prior = LearntPrior(_max_precision(memory, likelihood, factors, earlier_weight))
        first = len(memory.columns) / ((factors.loadings**2).sum(axis=0) + 1e-12)
        on_loadings = np.minimum(
            memory.prior_precisions if memory.weight else first, prior.max_precision
        )
        objective = replace(objective, prior=prior, forms=stream_forms(len(memory.columns)))
        precisions = objective.first_precisions(factors, on_loadings)
    if earlier_weight:
        memory = _with_batch(objective, factors, precisions, on_loadings, earlier_weight)
        memory = memory.faded(weight)
        objective = replace(objective, memory=memory)

    stepper: _WarmStepper | VariationalStepper
    if precisions is None:
        stepper = _WarmStepper(objective, factors)
    else:
        # The rank, the axes and the families are the whole stream's, so a block leaves them.
        of_columns = precisions[1] + np.einsum("jaa->ja", memory.precisions[:, :-1, :-1])
        stepper = VariationalStepper(objective, factors, (precisions[0], of_columns), turns=())
    first_value = stepper.value
    trace = iterate(stepper, _LIMITS, lambda value: first_value - value)
    memory = _added(memory, likelihood, stepper.point, 1)
    memory = memory.balanced() if isinstance(prior, Ridge) else memory.whitened()
    return memory, stepper.point, trace


def _added(
    memory: ColumnMemory, likelihood: Likelihood, point: Posterior, scale: float
) -> ColumnMemory:
    """Adds the quadratics of the block's expected loss, ``scale`` times."""
    rows, columns, weights = point.rows, point.columns, scale * likelihood.weights
    size = rows.form.rank + 1
    moments = ExactBlocks(likelihood.designs(point.parameters).for_columns).thin
    covariances = np.pad(rows.form.symmetric(rows.covariances), ((0, 0), (0, 1), (0, 1)))
    thin = Products(for_columns=moments + covariances[:, *np.triu_indices(size)])
    loss, _, by_column = likelihood.expected(rows, columns, thin)
    hessians = scale * hessians_from_pairs(by_column.extra_sums, size, np.zeros((0, 0)))
    return replace(
        memory,
        columns=columns.means,
        precisions=memory.precisions + hessians,
        pulls=memory.pulls + times(hessians, columns.means) - scale * loss.gradient.columns,
        scores_gram=memory.scores_gram + (rows.factors.T * weights) @ rows.factors,
        covariances=memory.covariances + rows.form.total(rows.covariances, weights),
        weight=memory.weight + float(weights.sum()),
        faded_weight=memory.faded_weight + float(weights.sum()),
        prior_precisions=point.prior_precisions,
    )


def _with_batch(
    objective: Objective,
    factors: Factors,
    precisions: Precisions | None,
    prior: Array,
    weight: float,
) -> ColumnMemory:
    """Returns a memory of this weight whose minimum, under the prior, is at the batch's columns."""
    assert objective.memory is not None
    scale = weight / objective.likelihood.weights.sum()
    precisions = precisions and (precisions[0], prior + scale * (precisions[1] - prior))
    point = objective.evaluate(factors, precisions)
    memory = _added(objective.memory, objective.likelihood, point, scale)
    pulls = times(memory.precisions, memory.columns) + np.r_[prior, 0] * memory.columns
    # That fit's scores were white under the learnt prior, and balanced under a ridge.
    white = weight * np.eye(factors.rank) - memory.covariances
    gram = white if precisions else memory.loadings.T @ memory.loadings
    return replace(memory, pulls=pulls, scores_gram=gram)


def _max_precision(
    memory: ColumnMemory, likelihood: Likelihood, factors: Factors, earlier_weight: float
) -> float:
    """A prior learnt from few rows is too narrow, and the past rows' quadratics would keep it so.

    So it stays weak beside a typical column's sum of curvature, and never passes the precision at
    which a component grows most readily.
    """
    weights = likelihood.weights
    masses = likelihood.curvature(factors, Products(for_columns=np.ones((len(weights), 1))))
    masses = masses.for_columns[:, 0] * (1 + earlier_weight / weights.sum())
    masses = masses + memory.precisions[:, -1, -1]
    n_rows = memory.faded_weight + earlier_weight + weights.sum()
    weak = max(_WIDE_PRIOR, 0.1 * float(np.median(masses)))
    return min(weak, float(np.sqrt((masses**2).sum() / n_rows)))


def _reseed_dead_components(memory: ColumnMemory, prior: LearntPrior | Ridge) -> ColumnMemory:
    """Zero is a saddle, which a component could never leave when later rows support it."""
    loadings, is_known = memory.loadings, isinstance(prior, LearntPrior) and memory.weight
    variances = memory.variances if is_known else np.full(loadings.shape, _SEED_VARIANCE)
    dead = (loadings**2).sum(axis=0) < _DEAD_SHARE * variances.sum(axis=0)
    noise = np.random.default_rng(int(memory.weight)).normal(size=loadings.shape)
    seeds = np.pad(dead * np.sqrt(variances) * noise / 2, ((0, 0), (0, 1)))
    pulls = memory.pulls + times(memory.precisions, seeds)
    return replace(memory, columns=memory.columns + seeds, pulls=pulls)
