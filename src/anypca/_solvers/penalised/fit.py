"""Fitting a model under a penalty: at a given weight, or down to a given number of loadings."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from anypca._penalties.base import Penalty
from anypca._solvers.job import Job
from anypca._solvers.loop import Limits, Trace, iterate
from anypca._solvers.penalised.descent import OrthantNewton, Penalised
from anypca._solvers.penalised.model import Model
from anypca._types import Array

# The supports are narrowed by this factor at a time, so that the other loadings can adapt.
_NARROWING = 0.5
_STEPS_PER_SUPPORT = 10
_MOST_EXCHANGES = 8
_LARGEST_SEED = 0.5


@dataclass(frozen=True)
class Sparsity:
    """One of ``weights`` and ``counts`` is given, per component, or neither for the default."""

    penalty: Penalty
    weights: Array | None
    counts: Array | None

    @property
    def is_uniform(self) -> bool:
        """Otherwise the components must keep their order."""
        return all(x is None or len(set(x)) == 1 for x in (self.weights, self.counts))


def unpenalised(model: Model, support: Array | bool = True) -> Penalised:
    return Penalised(model, np.zeros(model.factors.rank), support=support)


def descend(
    job: Job, problem: Penalised, start: Array, limits: Limits | None = None
) -> tuple[OrthantNewton, Trace]:
    stepper = OrthantNewton(problem, start)
    trace = iterate(
        stepper,
        limits or job.baseline.limits,
        lambda _: job.baseline.yardstick(stepper.point.loss),
        job.report,
    )
    return stepper, trace


def fit_sparse(
    job: Job, model: Model, parameters: Array, sparsity: Sparsity
) -> tuple[Array, Trace, Array]:
    """The parameters, the trace of the last descent, and the penalty's weights."""
    rank, penalty = model.factors.rank, sparsity.penalty
    if sparsity.counts is not None:
        parameters, support, weights = _choose_support(
            job, model, parameters, penalty, sparsity.counts[:rank]
        )
        model.fix_support()
        problem = unpenalised(model, support)
    elif sparsity.weights is not None:
        problem = Penalised(model, weights := sparsity.weights[:rank], penalty)
    else:
        problem = Penalised(model, weights := _default_weights(model, parameters, penalty), penalty)
    stepper, trace = descend(job, problem, parameters)
    if (polished := model.polished(stepper.point.parameters)) is None:
        return stepper.point.parameters, trace, weights
    point = problem.evaluate(polished, curvature=False)
    return point.parameters, replace(trace, value=point.value), weights


def _default_weights(model: Model, parameters: Array, penalty: Penalty) -> Array:
    """The weight at which a typical loading stays if it is sqrt(2 log p) standard errors from 0."""
    free = model.factors.free_columns
    curvature = np.median(OrthantNewton(unpenalised(model), parameters).targets()[1][free], axis=0)
    target = np.sqrt(2 * math.log(max(free.sum(), 2)) / curvature)
    return np.full(len(curvature), np.median(penalty.critical_weight(target, curvature)))


def _choose_support(
    job: Job, model: Model, parameters: Array, penalty: Penalty, counts: Array
) -> tuple[Array, Array, Array]:
    """The parameters, the support, and the weights at which the penalty leaves just that.

    Each round ranks a component's loadings by the weight that would remove them, sets the weight
    to that of the best one left out, and descends. When no loading changes sides any more, this
    is a stationary point of the penalised objective.
    """
    free, limits = model.factors.free_columns[:, None], job.baseline.limits
    brief = Limits(_STEPS_PER_SUPPORT, limits.tol, limits.deadline)
    problem = unpenalised(model)
    stepper, exchanges = OrthantNewton(problem, parameters), 0
    sizes = (model.loadings(parameters) != 0).sum(axis=0)
    while True:
        late = time.monotonic() >= limits.deadline or exchanges >= _MOST_EXCHANGES
        sizes = counts if late else np.maximum(counts, (_NARROWING * sizes).astype(int))
        target, curvature = stepper.targets()
        critical = np.where(free, penalty.critical_weight(np.abs(target), curvature), -1)
        places = np.argsort(-critical, axis=0, kind="stable").argsort(axis=0)
        support, weights = places < sizes, np.where(places < sizes, 0, critical).max(axis=0)
        parameters = stepper.point.parameters.copy()
        loadings = model.loadings(parameters)
        seed = _LARGEST_SEED * np.abs(loadings).max(axis=0)
        loadings[:] = support * np.where(loadings == 0, np.clip(target, -seed, seed), loadings)
        arrived = np.array_equal(sizes, counts)
        if arrived and (late or np.array_equal(support, problem.support)):
            return parameters, support, np.maximum(weights, 0)
        exchanges += arrived
        problem = replace(problem, weights=np.maximum(weights, 0), penalty=penalty, support=support)
        stepper = descend(job, problem, parameters, brief)[0]
