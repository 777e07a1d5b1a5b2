"""Fitting an objective under a penalty: at a given weight, or to a given number of loadings."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from anypca._data.cells import DenseCells
from anypca._data.table import Block, Link, Table
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, NullModel
from anypca._factors.penalised.descent import OrthantNewton, Penalised, descend, unpenalised
from anypca._factors.penalised.objective import SmoothObjective
from anypca._factors.plan.sizes import is_large
from anypca._numerics.loop import Limits, Trace
from anypca._numerics.narrowing import narrow_support
from anypca._penalties import Penalty
from anypca._sweep.request import Products
from anypca._types import Array
from anypca.families import Poisson

_STEPS_PER_SUPPORT = 4
_MOST_EXCHANGES = 6
_LARGEST_SEED = 0.5  # of a returning loading, over its component's largest
# On a large table, each component names this many candidates per place, and the other columns
# sit out the choice.
_CANDIDATES = 4


@dataclass(frozen=True)
class Sparsity:
    """One of ``weights`` and ``counts`` is given, per component, or neither for the default."""

    penalty: Penalty
    weights: Array | None
    counts: Array | None
    nonnegative: bool = False

    @property
    def is_dense(self) -> bool:
        return self.weights is not None and not self.weights.any() and not self.nonnegative

    def objective(
        self, smooth: SmoothObjective, weights: Array | None = None, support: Array | bool = True
    ) -> Penalised:
        """Without ``weights`` nothing is penalised."""
        weights = np.zeros(smooth.rank) if weights is None else weights
        return Penalised(smooth, weights, self.penalty, support, self.nonnegative)


class Candidates:
    """The objective of the few columns that can have loadings, which spares most of each sweep.

    The others stay as in the null model. They then matter only through free row intercepts, so one
    Poisson column stands in for their slope and curvature there. For Poisson counts that is exact.
    """

    def __init__(self, null_model: NullModel, whole: SmoothObjective, support: Array) -> None:
        self._chosen = whole.likelihood.table.whole_groups(support.max(axis=1))
        self._null, part = null_model.factors, self._taken(whole.likelihood)
        if self._null.rows.size:
            part = self._with_stand_in(part, whole.likelihood)
        self._n_columns = part.table.shape[1]
        start = replace(self._null, columns=self._narrowed(self._null.columns))
        # So that its values can be compared with the null model's.
        part.constant += whole.likelihood.value(self._null) - part.value(start)
        self.smooth = whole.on(part)

    def _taken(self, null: Likelihood) -> Likelihood:
        link, chosen = null.link, self._chosen
        link = replace(
            link,
            offset_columns=link.offset_columns[chosen],
            row_intercept=link.row_intercept[chosen],
            units=link.units[chosen],
        )
        table = null.table.take_columns(chosen)
        return replace(null, table=table, link=link, free_columns=null.free_columns[chosen])

    def _with_stand_in(self, part: Likelihood, whole: Likelihood) -> Likelihood:
        link, intercepts = part.link, self._null.rows
        others = whole.designs(self._null).for_rows[:, :1] * ~self._chosen[:, None]
        swept = whole.swept(self._null, gradient=Products(others), curvature=Products(others**2))
        mass = swept.curvature.for_rows.astype(np.float64) + 1e-9
        counts = DenseCells(np.maximum(mass - swept.gradient.for_rows, 0))
        table = part.table.beside(Table([Block(Poisson(), counts, np.arange(1))]))
        link = Link(
            link.covariates,
            np.hstack([link.offset_rows, np.log(mass) - intercepts]),
            block_diag(link.offset_columns, 1),
            np.vstack([link.row_intercept, 1]),
            np.append(link.units, 1),
        )
        free = np.append(part.free_columns, False)
        return replace(part, table=table, link=link, free_columns=free)

    def _narrowed(self, by_column: Array) -> Array:
        taken = by_column[self._chosen]
        return np.pad(taken, ((0, self._n_columns - len(taken)), (0, 0)))

    def narrowed(self, factors: Factors, support: Array) -> tuple[Factors, Array]:
        """These columns' parameters and support, from the whole table's factors and support."""
        narrow = replace(factors, columns=self._narrowed(factors.columns))
        return self.smooth.from_factors(narrow), self._narrowed(support)

    def widened(self, parameters: Factors, support: Array) -> tuple[Factors, Array]:
        """The way back."""
        narrow, n_chosen = self.smooth.as_factors(parameters), self._chosen.sum()
        columns = self._null.padded(narrow.rank).columns
        whole_support = np.zeros((len(columns), narrow.rank), bool)
        columns[self._chosen] = narrow.columns[:n_chosen]
        whole_support[self._chosen] = support[:n_chosen]
        return replace(narrow, columns=columns), whole_support


def fit_counts(
    problem: FitProblem,
    smooth: SmoothObjective,
    parameters: Factors,
    sparsity: Sparsity,
    counts: Array,
) -> tuple[Factors, Trace, Array]:
    """The parameters, the refit's trace, and the weights that left this support."""
    stepper, earlier = OrthantNewton(sparsity.objective(smooth), parameters), None
    support = _ranking(stepper, smooth)[0] < _CANDIDATES * counts
    if not is_large(smooth.likelihood.table.shape) or support.any(axis=1).mean() > 0.5:
        parameters, support, weights = _narrow(
            problem, smooth, stepper, sparsity, counts, len(support)
        )
    else:
        part = Candidates(problem.null_model, smooth, support)
        start = part.narrowed(smooth.as_factors(stepper.point.parameters), support)[0]
        stepper = OrthantNewton(sparsity.objective(part.smooth), start)
        most = 2 * _CANDIDATES * counts
        parameters, support, weights = _narrow(
            problem, part.smooth, stepper, sparsity, counts, most
        )
        factors, support = part.widened(parameters, support)
        # Nearly all of the refit is done on the support's columns too.
        part = Candidates(problem.null_model, smooth, support)
        part.smooth.fix_support()
        parameters, support = part.narrowed(factors, support)
        stepper, earlier = descend(
            problem, sparsity.objective(part.smooth, support=support), parameters
        )
        factors, support = part.widened(stepper.point.parameters, support)
        parameters = smooth.from_factors(factors)
    smooth.fix_support()
    stepper, trace = descend(
        problem, sparsity.objective(smooth, support=support), parameters, earlier=earlier
    )
    return stepper.point.parameters, trace, weights


def _narrow(
    problem: FitProblem,
    smooth: SmoothObjective,
    stepper: OrthantNewton,
    sparsity: Sparsity,
    counts: Array,
    most: Array | int,
) -> tuple[Factors, Array, Array]:
    """Each round keeps the best loadings, weights the penalty to just bar the next, and descends.

    Once no loading changes sides, that is a stationary point of the penalised objective. Returns
    the parameters, the support and the weights.
    """
    limits, parameters = problem.null_model.limits, stepper.point.parameters
    brief, support = Limits(_STEPS_PER_SUPPORT, limits.tol, limits.deadline), np.zeros(0, bool)
    weights = reported = np.zeros(len(counts))

    def choose(sizes: Array, exchanging: bool) -> Array:
        nonlocal parameters, support, weights, reported
        places, critical, target = _ranking(stepper, smooth)
        support = places < sizes
        barring = np.where(support, 0, critical).max(axis=0)
        # Shrinkage feeds back into the barring weight, so a full correction would overshoot.
        weights = np.sqrt(barring * np.where(exchanging & (weights > 0), weights, barring))
        # Where no zero can return, none needs barring, and the weight that removed them stands.
        reported = np.where(weights > 0, weights, reported)
        factors = smooth.as_factors(stepper.point.parameters.copy())
        loadings = factors.loadings
        if math.isinf(sparsity.penalty.entry_slope):  # the descent could not bring these back
            seed = _LARGEST_SEED * np.abs(loadings).max(axis=0)
            loadings[:] = np.where(loadings == 0, np.clip(target, -seed, seed), loadings)
        loadings *= support
        parameters = smooth.from_factors(factors)
        return support

    def refit() -> None:
        nonlocal stepper
        objective = sparsity.objective(smooth, weights, support)
        stepper = descend(problem, objective, parameters, brief)[0]

    narrow_support(
        choose,
        refit,
        sizes=np.minimum(most, np.count_nonzero(parameters.loadings, axis=0)),
        counts=counts,
        deadline=limits.deadline,
        most_exchanges=_MOST_EXCHANGES,
    )
    return parameters, support, reported


def _ranking(stepper: OrthantNewton, smooth: SmoothObjective) -> tuple[Array, Array, Array]:
    """Each loading's place in its component, the weight that bars it, and its unpenalised value."""
    target, curvature = stepper.targets()
    size, free = np.abs(target), smooth.likelihood.free_columns[:, None]
    critical = free * stepper.critical_weights()
    if smooth.needs_a_loading:
        now = np.abs(stepper.point.parameters.loadings)
        critical[now.argmax(axis=0), np.arange(now.shape[1])] = np.inf
    # Where no zero can return, vacancies go to those that would gain most.
    order = np.lexsort([-np.where(free, curvature * size**2, -1), -critical], axis=0)
    return order.argsort(axis=0), critical, target


def fit_sparse(
    problem: FitProblem, smooth: SmoothObjective, parameters: Factors, sparsity: Sparsity
) -> tuple[Factors, Trace, Array]:
    """The parameters, the trace of the last descent, and the penalty's weights."""
    rank, penalty = smooth.rank, sparsity.penalty
    if problem.keeps_support:
        smooth.fix_support()
        objective = sparsity.objective(smooth, support=parameters.loadings != 0)
        stepper, trace = descend(problem, objective, parameters)
        return stepper.point.parameters, trace, np.zeros(rank)
    if sparsity.nonnegative:
        parameters = smooth.from_factors(_heavier_sides(smooth, parameters))
    if sparsity.counts is not None:
        return fit_counts(problem, smooth, parameters, sparsity, sparsity.counts[:rank])
    given = sparsity.weights
    weights = _default_weights(smooth, parameters, penalty) if given is None else given[:rank]
    objective = sparsity.objective(smooth, weights)
    stepper, trace = descend(problem, objective, parameters)
    if (polished := smooth.polished(stepper.point.parameters)) is None:
        return stepper.point.parameters, trace, weights
    if sparsity.nonnegative:  # such components are orthogonal only if they share no feature
        loadings = polished.loadings
        loadings *= np.eye(rank)[loadings.argmax(axis=1)] * (loadings > 0)
    point = objective.evaluate(polished, curvature=False)
    return point.parameters, replace(trace, value=point.value), weights


def _heavier_sides(smooth: SmoothObjective, parameters: Factors) -> Factors:
    """Each component with the side that matters more made positive, and the other side zero."""
    curvature = OrthantNewton(unpenalised(smooth), parameters).targets()[1]
    factors = smooth.as_factors(parameters).copy()
    loadings = factors.loadings
    factors.turn(np.diag(np.where((curvature * loadings**3).sum(axis=0) < 0, -1.0, 1.0)))
    loadings[:] = np.maximum(loadings, 0)
    return factors


def _default_weights(smooth: SmoothObjective, parameters: Factors, penalty: Penalty) -> Array:
    """The weight at which a typical loading stays if it is sqrt(2 log p) standard errors from 0."""
    free = smooth.likelihood.free_columns
    curvature = np.median(OrthantNewton(unpenalised(smooth), parameters).targets()[1][free], axis=0)
    target = np.sqrt(2 * math.log(max(free.sum(), 2)) / curvature)
    return np.full(len(curvature), np.median(penalty.critical_weight(target, curvature)))
