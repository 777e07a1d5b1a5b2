"""Orthant-wise L-BFGS: a model plus a penalty on its loadings, with exact zeros."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from anypca._factors.null_model import Job
from anypca._factors.penalised.objective import Curvature, Model
from anypca._numerics.loop import Limits, Trace, iterate
from anypca._numerics.quasi_newton import STEPS_BETWEEN_REFRESHES, Point, QuasiNewton
from anypca._penalties import L1, Penalty
from anypca._types import Array

_SMALL_TABLE = 5000


@dataclass(frozen=True, kw_only=True)
class PenalisedPoint(Point):
    """Its gradient is the subgradient of least length."""

    loss: float
    smooth_gradient: Array  # in the loadings, without the penalty
    held: Array  # the zero loadings that stay zero for now
    curvature: Curvature | None


@dataclass(frozen=True)
class Penalised:
    model: Model
    weights: Array  # one per component
    penalty: Penalty = field(default_factory=L1)
    support: Array | bool = True  # where loadings may be other than zero

    def evaluate(self, parameters: Array, *, curvature: bool) -> PenalisedPoint:
        model, weights, penalty = self.model, self.weights, self.penalty
        with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
            measured = model.measure(parameters, curvature)
            point, cost, push = measured.point, 0.0, 0.0
            loadings, gradient = model.loadings(point.parameters), model.loadings(point.gradient)
            zero = loadings == 0
            if weights.any():
                size = np.abs(loadings)
                cost = float(weights @ penalty.value(size).sum(axis=0))
                push = weights * penalty.slope(size) * np.sign(loadings)
            whole = model.along_constraints(point.parameters, gradient + push)
            smooth = whole - push
            if weights.any():
                threshold = np.where(weights > 0, weights * penalty.entry_slope, 0)
                whole -= zero * np.clip(whole, -threshold, threshold)
            whole *= self.support & model.live & model.factors.free_columns[:, None]
            gradient[:] = whole
        return PenalisedPoint(
            point.parameters,
            point.value + cost,
            point.gradient,
            point.noise + 1e-15 * (cost + abs(point.value - measured.loss)),
            loss=measured.loss,
            smooth_gradient=smooth,
            held=zero & (whole == 0),
            curvature=measured.curvature,
        )

    def limit_step(self, parameters: Array, step: Array) -> Array:
        return self.model.limit_step(parameters, step)

    def best_symmetry(self, parameters: Array) -> None:
        return None

    def raise_precision(self) -> bool:
        return self.model.factors.raise_precision()


class OrthantNewton(QuasiNewton):
    """A penalised loading that would change sign stops at zero instead (Andrew and Gao, 2007)."""

    point: PenalisedPoint
    curvature: Curvature
    _early_steps: float = 2  # its starts are fits already

    def __init__(self, problem: Penalised, start: Array) -> None:
        self._penalised, self._model = problem, problem.model
        if math.prod(problem.model.factors.table.shape) <= _SMALL_TABLE:
            # Both cost little here, and a few huge counts need them.
            self._early_steps, self._memory = math.inf, 30
        super().__init__(problem, start)

    def step(self) -> float:
        """The jump in value that an adjustment of the model makes is no gain or loss."""
        gain = super().step()
        if gain == 0 or self._n_steps % STEPS_BETWEEN_REFRESHES == 0:
            if self._penalised.penalty.has_plateau and self._penalised.support is True:
                gain += self._leave_plateau()
            live = self._model.live
            if (
                parameters := self._model.adjust(self.point.parameters, self.curvature)
            ) is not None:
                if self._model.live is not live:
                    self._pairs.clear()
                self._accept(self.problem.evaluate(parameters, curvature=not self._pairs))
                self._stationary = False
                return gain or super().step()
        return gain

    def _leave_plateau(self) -> float:
        """Try zero for the loadings that do not pay for themselves, since no slope leads there."""
        problem, parameters = self._penalised, self.point.parameters.copy()
        loadings, penalty = self._model.loadings(parameters), problem.penalty
        size = np.abs(loadings)
        unpaid = self.targets()[1] * size**2 / 2 < problem.weights * penalty.value(size)
        unpaid &= penalty.slope(size) < penalty.entry_slope
        if self._model.needs_a_loading:
            unpaid[linear_sum_assignment(size, maximize=True)] = False
        if not unpaid.any():
            return 0.0
        loadings[unpaid] = 0
        if not (gain := self.value - problem.evaluate(parameters, curvature=False).value) > 0:
            return 0.0
        self._restart(parameters)
        self._stationary = False
        return gain

    def expected_gain(self) -> float:
        """Of a Newton step, as far as the preconditioner can tell."""
        return float(self.point.gradient @ self._precondition(self.point.gradient)) / 2

    def targets(self) -> tuple[Array, Array]:
        """Where each loading alone would go without the penalty, and its curvature."""
        rank, point, local = len(self._model.live), self.point, self.curvature
        intercept_gradient = self._model.split(point.gradient)[1][:, [rank]]
        slope = point.smooth_gradient - local.mean[:, :rank] * intercept_gradient
        curvature = local.spread[:, :rank]
        return self._model.loadings(point.parameters) - slope / curvature, curvature

    def critical_weights(self) -> Array:
        """For each loading, the weight of the penalty above which it would be zero."""
        problem, (target, curvature) = self._penalised, self.targets()
        size = np.abs(self._model.loadings(self.point.parameters))
        # At a stationary point this equals the target. Elsewhere it is the steadier of the two.
        unshrunk = size + problem.weights * problem.penalty.slope(size) / curvature
        return np.where(
            size == 0,
            curvature * np.abs(target) / problem.penalty.entry_slope,
            problem.penalty.critical_weight(np.minimum(np.abs(target), unshrunk), curvature),
        )

    def _accept(self, point: Point) -> None:
        assert isinstance(point, PenalisedPoint)
        problem, model = self._penalised, self._model
        self.point, self.curvature = point, point.curvature or self.curvature
        if not math.isfinite(point.value):
            return
        stiffness = self.curvature.spread[:, : len(model.live)]
        if problem.weights.any():
            size = np.abs(model.loadings(point.parameters))
            stiffness = stiffness + problem.weights * problem.penalty.stiffness(size)
        compliance = ~point.held / stiffness
        self._precondition = model.preconditioner(point.parameters, self.curvature, compliance)

    def _first_trial(self) -> Array:
        problem, model, point = self._penalised, self._model, self.point
        direction = self._direction()
        model.loadings(direction)[point.held] = 0
        step = model.limit_step(point.parameters, direction.copy())
        if point.gradient @ step >= 0 and (moving := step != 0).any():
            step = direction * np.min(step[moving] / direction[moving])  # limited as a whole
        if math.isinf(problem.penalty.entry_slope) and problem.weights.any():
            # No zero ever returns, so only loadings with no minimum of their own go there.
            now, change = model.loadings(point.parameters), model.loadings(step)
            target, curvature = self.targets()
            critical = problem.penalty.critical_weight(
                np.maximum(np.abs(target), np.abs(now)), curvature
            )
            change[:] = np.where(critical < problem.weights, -now, _at_most_halving(now, change))
        return step

    def _clipped(self, step: Array) -> Array:
        problem, model, point = self._penalised, self._model, self.point
        if not problem.weights.any():
            return step
        step = step.copy()
        now, change = model.loadings(point.parameters), model.loadings(step)
        if model.needs_a_loading:
            kept = linear_sum_assignment(np.abs(now), maximize=True)
            change[kept] = _at_most_halving(now[kept], change[kept])
        orthant = np.where(now == 0, -model.loadings(point.gradient), now)
        crossing = ((now + change) * orthant <= 0) & (problem.weights > 0)
        change[crossing] = -now[crossing]
        return step

    def _keep_pair(self, step: Array, change: Array, new: Point) -> None:
        assert isinstance(new, PenalisedPoint)
        step = new.parameters - self.point.parameters  # the constraints may have moved it
        # The gradient jumps at zero, which says nothing of the curvature.
        stopped = self._model.loadings(new.parameters) == 0
        self._model.loadings(step)[stopped] = self._model.loadings(change)[stopped] = 0
        super()._keep_pair(step, change, new)


def unpenalised(model: Model, support: Array | bool = True) -> Penalised:
    return Penalised(model, np.zeros(model.factors.rank), support=support)


def descend(
    job: Job,
    problem: Penalised,
    start: Array,
    limits: Limits | None = None,
    earlier: Trace | None = None,
) -> tuple[OrthantNewton, Trace]:
    """``earlier`` is the run on a stand-in for this problem. It goes on if more can be gained."""
    stepper, limits = OrthantNewton(problem, start), limits or job.baseline.limits

    def yardstick(_: float) -> float:
        return job.baseline.yardstick(stepper.point.loss)

    unfinished = earlier is not None and len(earlier.gains) < limits.max_iter
    if earlier and unfinished and stepper.expected_gain() >= 10 * limits.tol * yardstick(0):
        earlier = replace(earlier, gains=[*earlier.gains, stepper.step()])
    return stepper, iterate(stepper, limits, yardstick, job.report, earlier)


def _at_most_halving(now: Array, change: Array) -> Array:
    return np.where(change * now < -(now**2) / 2, -now / 2, change)
