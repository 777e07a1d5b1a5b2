"""Orthant-wise L-BFGS: a smooth objective plus a penalty on its loadings, with exact zeros."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from anypca._factors.factors import Factors
from anypca._factors.null_model import FitProblem
from anypca._factors.penalised.objective import Curvature, SmoothObjective
from anypca._numerics.loop import Limits, Trace, iterate
from anypca._numerics.quasi_newton import (
    STEPS_BETWEEN_REFRESHES,
    Minimisable,
    Point,
    QuasiNewton,
    pack,
)
from anypca._penalties import L1, Penalty
from anypca._types import Array

_SMALL_TABLE = 5000
_FIRST_TURN = 50  # most descents end sooner, and never pay for one


@dataclass(frozen=True, kw_only=True)
class PenalisedPoint(Point[Factors]):
    """Its gradient is the subgradient of least length."""

    loss: float
    smooth_gradient: Array  # in the loadings, without the penalty
    held: Array  # the zero loadings that stay zero for now
    curvature: Curvature | None


@dataclass(frozen=True)
class Penalised(Minimisable[Factors]):
    smooth: SmoothObjective
    weights: Array  # one per component
    penalty: Penalty = field(default_factory=L1)
    support: Array | bool = True  # where loadings may be other than zero
    nonnegative: bool = False

    def evaluate(self, parameters: Factors, *, curvature: bool) -> PenalisedPoint:
        smooth, weights, penalty = self.smooth, self.weights, self.penalty
        with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
            measured = smooth.measure(parameters, curvature)
            point, cost, push = measured.point, 0.0, 0.0
            loadings, gradient = point.parameters.loadings, point.gradient.loadings
            zero = loadings == 0
            if weights.any():
                size = np.abs(loadings)
                cost = float(weights @ penalty.value(size).sum(axis=0))
                push = weights * penalty.slope(size) * np.sign(loadings)
            whole = smooth.along_constraints(point.parameters, gradient + push)
            unpenalised = whole - push
            if weights.any():
                threshold = np.where(weights > 0, weights * penalty.entry_slope, 0)
                whole -= zero * np.clip(whole, -threshold, threshold)
            if self.nonnegative:
                whole *= ~zero | (whole < 0)
            whole *= self.support & smooth.live & smooth.likelihood.free_columns[:, None]
            gradient[:] = whole
        return PenalisedPoint(
            point.parameters,
            point.value + cost,
            point.gradient,
            point.noise + 1e-15 * (cost + abs(point.value - measured.loss)),
            loss=measured.loss,
            smooth_gradient=unpenalised,
            held=zero & (whole == 0),
            curvature=measured.curvature,
        )

    def limit_step(self, parameters: Factors, step: Factors) -> Factors:
        return self.smooth.limit_step(parameters, step)

    def raise_precision(self) -> bool:
        return self.smooth.likelihood.raise_precision()


class OrthantNewton(QuasiNewton[Factors]):
    """A penalised loading that would change sign stops at zero instead (Andrew and Gao, 2007).

    Nonnegative loadings are the case of one orthant.
    """

    point: PenalisedPoint
    curvature: Curvature
    _early_steps: float = 2  # its starts are fits already

    def __init__(self, objective: Penalised, start: Factors) -> None:
        self._penalised, self._smooth = objective, objective.smooth
        if math.prod(objective.smooth.likelihood.table.shape) <= _SMALL_TABLE:
            # Both cost little here, and a few huge counts need them.
            self._early_steps, self._memory = math.inf, 30
        super().__init__(objective, start)

    def step(self) -> float:
        """The jump in value that an adjustment of the objective makes is no gain or loss."""
        gain = super().step()
        if self._n_steps >= _FIRST_TURN and self._n_steps % STEPS_BETWEEN_REFRESHES == 0:
            gain += self._turn()
        if gain == 0 or self._n_steps % STEPS_BETWEEN_REFRESHES == 0:
            if self._penalised.penalty.has_plateau and self._penalised.support is True:
                gain += self._leave_plateau()
            live = self._smooth.live
            if (
                parameters := self._smooth.adjust(self.point.parameters, self.curvature)
            ) is not None:
                if self._smooth.live is not live:
                    self._pairs.clear()
                self._accept(self.objective.evaluate(parameters, curvature=not self._pairs))
                self._stationary = False
                return gain or super().step()
        return gain

    def _turn(self) -> float:
        """Beside large counts a prior is so weak that steps crawl along the changes of axes."""
        objective, old = self._penalised, self.point
        if objective.weights.any() or objective.nonnegative or objective.support is not True:
            return 0.0
        if (remapping := self._smooth.better_axes(old.parameters)) is None:
            return 0.0
        new = objective.evaluate(remapping.parameters(old.parameters), curvature=True)
        if not new.value < old.value - old.noise:
            return 0.0
        self._pairs.map(remapping.step, remapping.gradient_change)
        self._accept(new)
        return old.value - new.value

    def _leave_plateau(self) -> float:
        """Try zero for the loadings that do not pay for themselves, since no slope leads there."""
        objective, parameters = self._penalised, self.point.parameters.copy()
        loadings, penalty = parameters.loadings, objective.penalty
        size = np.abs(loadings)
        unpaid = self.targets()[1] * size**2 / 2 < objective.weights * penalty.value(size)
        unpaid &= penalty.slope(size) < penalty.entry_slope
        if self._smooth.needs_a_loading:
            unpaid[linear_sum_assignment(size, maximize=True)] = False
        if not unpaid.any():
            return 0.0
        loadings[unpaid] = 0
        if not (gain := self.value - objective.evaluate(parameters, curvature=False).value) > 0:
            return 0.0
        self._restart(parameters)
        self._stationary = False
        return gain

    def expected_gain(self) -> float:
        """Of a Newton step, as far as the preconditioner can tell."""
        return float(self.point.gradient @ self._precondition(self.point.gradient)) / 2

    def targets(self) -> tuple[Array, Array]:
        """Where each loading alone would go without the penalty, and its curvature."""
        rank, point, local = len(self._smooth.live), self.point, self.curvature
        intercept_gradient = point.gradient.coefficients[:, :1]
        slope = point.smooth_gradient - local.mean[:, :rank] * intercept_gradient
        curvature = local.spread[:, :rank]
        target = point.parameters.loadings - slope / curvature
        return np.maximum(target, 0) if self._penalised.nonnegative else target, curvature

    def critical_weights(self) -> Array:
        """For each loading, the weight of the penalty above which it would be zero."""
        objective, (target, curvature) = self._penalised, self.targets()
        size = np.abs(self.point.parameters.loadings)
        # At a stationary point this equals the target. Elsewhere it is the steadier of the two.
        unshrunk = size + objective.weights * objective.penalty.slope(size) / curvature
        return np.where(
            size == 0,
            curvature * np.abs(target) / objective.penalty.entry_slope,
            objective.penalty.critical_weight(np.minimum(np.abs(target), unshrunk), curvature),
        )

    def _accept(self, point: Point[Factors]) -> None:
        assert isinstance(point, PenalisedPoint)
        objective, smooth = self._penalised, self._smooth
        self.point, self.curvature = point, point.curvature or self.curvature
        if not math.isfinite(point.value):
            return
        stiffness = self.curvature.spread[:, : len(smooth.live)]
        if objective.weights.any():
            size = np.abs(point.parameters.loadings)
            stiffness = stiffness + objective.weights * objective.penalty.stiffness(size)
        compliance = ~point.held / stiffness
        self._precondition = smooth.preconditioner(point.parameters, self.curvature, compliance)

    def _first_trial(self) -> Factors:
        objective, smooth, point = self._penalised, self._smooth, self.point
        direction = self._direction()
        direction.loadings[point.held] = 0
        step = smooth.limit_step(point.parameters, direction.copy())
        if point.gradient @ step >= 0:  # limiting its parts has turned it, so limit it as a whole
            limited, whole = (pack(part.rows, part.columns) for part in (step, direction))
            if (moving := limited != 0).any():
                step = np.min(limited[moving] / whole[moving]) * direction
        if math.isinf(objective.penalty.entry_slope) and objective.weights.any():
            # No zero ever returns, so only loadings with no minimum of their own go there.
            now, change = point.parameters.loadings, step.loadings
            target, curvature = self.targets()
            critical = objective.penalty.critical_weight(
                np.maximum(np.abs(target), np.abs(now)), curvature
            )
            change[:] = np.where(critical < objective.weights, -now, _at_most_halving(now, change))
        return step

    def _clipped(self, step: Factors) -> Factors:
        objective, smooth, point = self._penalised, self._smooth, self.point
        if not (objective.weights.any() or objective.nonnegative):
            return step
        step = step.copy()
        now, change = point.parameters.loadings, step.loadings
        if smooth.needs_a_loading:
            kept = linear_sum_assignment(np.abs(now), maximize=True)
            change[kept] = _at_most_halving(now[kept], change[kept])
        orthant = np.where(now == 0, -point.gradient.loadings, now)
        crossing = (now + change) * orthant <= 0
        crossing &= (objective.weights > 0) | objective.nonnegative
        change[crossing] = -now[crossing]
        return step

    def _keep_pair(self, step: Factors, change: Factors, new: Point[Factors]) -> None:
        assert isinstance(new, PenalisedPoint)
        step = new.parameters - self.point.parameters  # the constraints may have moved it
        # The gradient jumps at zero, which says nothing of the curvature.
        stopped = new.parameters.loadings == 0
        step.loadings[stopped] = change.loadings[stopped] = 0
        super()._keep_pair(step, change, new)


def unpenalised(smooth: SmoothObjective) -> Penalised:
    return Penalised(smooth, np.zeros(smooth.rank))


def descend(
    problem: FitProblem,
    objective: Penalised,
    start: Factors,
    limits: Limits | None = None,
    earlier: Trace | None = None,
) -> tuple[OrthantNewton, Trace]:
    """``earlier`` is the run on a stand-in for this problem. It goes on if more can be gained."""
    stepper, limits = OrthantNewton(objective, start), limits or problem.null_model.limits

    def gain_scale(_: float) -> float:
        return problem.null_model.gain_scale(stepper.point.loss)

    unfinished = earlier is not None and len(earlier.gains) < limits.max_iter
    if earlier and unfinished and stepper.expected_gain() >= 10 * limits.tol * gain_scale(0):
        earlier = replace(earlier, gains=[*earlier.gains, stepper.step()])
    return stepper, iterate(stepper, limits, gain_scale, problem.report, earlier)


def _at_most_halving(now: Array, change: Array) -> Array:
    return np.where(change * now < -(now**2) / 2, -now / 2, change)
