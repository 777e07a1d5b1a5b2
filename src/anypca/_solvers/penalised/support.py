"""Letting a penalty pick a given number of loadings for each component."""

import math
import time
from dataclasses import dataclass

import numpy as np

from anypca._penalties.base import Penalty
from anypca._solvers.job import Job
from anypca._solvers.loop import Limits
from anypca._solvers.penalised.descent import OrthantNewton, Penalised, descend, unpenalised
from anypca._solvers.penalised.model import Model
from anypca._types import Array

# The supports are narrowed by this factor at a time, so that the other loadings can adapt.
_NARROWING = 0.5
_STEPS_PER_SUPPORT = 10
_MOST_EXCHANGES = 6
_LARGEST_SEED = 0.5  # of a returning loading, over its component's largest
# On a large table, each component names this many candidates per place, and the other columns
# sit out the choice.
_CANDIDATES = 4


@dataclass(frozen=True)
class Choice:
    parameters: Array
    support: Array
    weights: Array  # at which the penalty leaves just this support


def choose_support(
    job: Job, model: Model, parameters: Array, penalty: Penalty, counts: Array
) -> Choice:
    none = np.zeros(len(counts))
    stepper = OrthantNewton(Penalised(model, none, penalty), parameters)
    places = _ranking(stepper, model)[0]
    table = model.factors.table
    chosen = table.whole_groups((places < _CANDIDATES * counts).any(axis=1))
    if not table.is_large or chosen.mean() > 0.5:
        return _narrow(job, model, stepper, penalty, counts, len(chosen))

    rank, (intercepts, coefficients) = model.factors.rank, job.baseline.parameters
    part = model.on(job.baseline.on_columns(model.factors, chosen))
    rows, columns = model.as_factors(stepper.point.parameters)
    stepper = OrthantNewton(
        Penalised(part, none, penalty), part.from_factors(rows[:, :rank], columns[chosen])
    )
    choice = _narrow(job, part, stepper, penalty, counts, 2 * _CANDIDATES * counts)
    # Most of the refit is done here too, where it is cheap.
    part.fix_support()
    stepper = descend(job, unpenalised(part, choice.support), choice.parameters)[0]
    columns, support = np.pad(coefficients, ((0, 0), (rank, 0))), np.zeros(places.shape, bool)
    (scores, columns[chosen]), support[chosen] = (
        part.as_factors(stepper.point.parameters),
        choice.support,
    )
    return Choice(
        model.from_factors(np.hstack([scores, intercepts]), columns), support, choice.weights
    )


def _narrow(
    job: Job,
    model: Model,
    stepper: OrthantNewton,
    penalty: Penalty,
    counts: Array,
    most: Array | int,
) -> Choice:
    """Each round keeps the best loadings, weights the penalty to just bar the next, and descends.

    Once no loading changes sides, that is a stationary point of the penalised objective.
    """
    limits, exchanges, earlier = job.baseline.limits, 0, None
    brief = Limits(_STEPS_PER_SUPPORT, limits.tol, limits.deadline)
    weights = np.zeros(len(counts))
    sizes = np.minimum(most, (model.loadings(stepper.point.parameters) != 0).sum(axis=0))
    while True:
        late = time.monotonic() >= limits.deadline or exchanges >= _MOST_EXCHANGES
        sizes = counts if late else np.maximum(counts, (_NARROWING * sizes).astype(int))
        places, critical, target = _ranking(stepper, model)
        support = places < sizes
        barring = np.where(support, 0, critical).max(axis=0)
        # Shrinkage feeds back into the barring weight, so a full correction would overshoot.
        weights = (
            np.sqrt(barring * np.where(weights > 0, weights, barring)) if exchanges else barring
        )
        rows, columns = model.as_factors(stepper.point.parameters.copy())
        loadings = columns[:, : len(counts)]
        if math.isinf(penalty.entry_slope):  # the descent could not bring these back
            seed = _LARGEST_SEED * np.abs(loadings).max(axis=0)
            loadings[:] = np.where(loadings == 0, np.clip(target, -seed, seed), loadings)
        loadings *= support
        parameters, arrived = model.from_factors(rows, columns), np.array_equal(sizes, counts)
        if arrived and (late or (earlier is not None and np.array_equal(support, earlier))):
            return Choice(parameters, support, weights)
        exchanges, earlier = exchanges + arrived, support
        stepper = descend(job, Penalised(model, weights, penalty, support), parameters, brief)[0]


def _ranking(stepper: OrthantNewton, model: Model) -> tuple[Array, Array, Array]:
    """Each loading's place in its component, the weight that bars it, and its unpenalised value."""
    target, curvature = stepper.targets()
    size, free = np.abs(target), model.factors.free_columns[:, None]
    critical = free * stepper.critical_weights()
    # Where no zero can return, vacancies go to those that would gain most.
    order = np.lexsort([-np.where(free, curvature * size**2, -1), -critical], axis=0)
    return order.argsort(axis=0), critical, target
