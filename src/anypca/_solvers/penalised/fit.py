"""Fitting a model under a penalty: at a given weight, or down to a given number of loadings."""

import math
from dataclasses import dataclass, replace

import numpy as np

from anypca._penalties.base import Penalty
from anypca._solvers.job import Job
from anypca._solvers.loop import Trace
from anypca._solvers.penalised.descent import OrthantNewton, Penalised, descend, unpenalised
from anypca._solvers.penalised.model import Model
from anypca._solvers.penalised.support import fit_counts
from anypca._types import Array


@dataclass(frozen=True)
class Sparsity:
    """One of ``weights`` and ``counts`` is given, per component, or neither for the default."""

    penalty: Penalty
    weights: Array | None
    counts: Array | None

    @property
    def is_dense(self) -> bool:
        return self.weights is not None and not self.weights.any()


def fit_sparse(
    job: Job, model: Model, parameters: Array, sparsity: Sparsity
) -> tuple[Array, Trace, Array]:
    """The parameters, the trace of the last descent, and the penalty's weights."""
    rank, penalty = model.factors.rank, sparsity.penalty
    if sparsity.counts is not None:
        return fit_counts(job, model, parameters, penalty, sparsity.counts[:rank])
    given = sparsity.weights
    weights = _default_weights(model, parameters, penalty) if given is None else given[:rank]
    problem = Penalised(model, weights, penalty)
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
