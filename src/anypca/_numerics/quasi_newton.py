"""Preconditioned L-BFGS with a backtracking line search."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, starmap
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from anypca._types import Array

# An array, or a value such as `Factors` that has its @, +, -, +=, product with a number and size.
Vector = TypeVar("Vector", bound=Any)
Preconditioner = Callable[[Vector], Vector]

_SUFFICIENT_DECREASE = 1e-4
_MOST_BACKTRACKS = 25
STEPS_BETWEEN_REFRESHES = 5
_MOST_FOR_LONG_MEMORY = 200_000  # parameters
# Beyond this many parameters, the solver's own vectors are most of a fit's memory.
_HUGE = 5_000_000
_PAIRS_IF_HUGE = 4


@dataclass(frozen=True)
class Point(Generic[Vector]):
    parameters: Vector
    value: float
    gradient: Vector
    noise: float  # differences in value below this are rounding
    preconditioner: Preconditioner[Vector] | None = None


class Symmetry(Protocol[Vector]):
    """A change of parameters that keeps the fit and does not raise the objective."""

    def parameters(self, parameters: Vector, /) -> Vector: ...
    def step(self, step: Vector) -> Vector: ...
    def gradient_change(self, change: Vector) -> Vector: ...
    def gradient(self, point: Point[Vector]) -> Vector: ...


class Minimisable(Protocol[Vector]):
    """A subclass whose steps need no care defines only `evaluate`."""

    def evaluate(self, parameters: Vector, /, *, curvature: bool) -> Point[Vector]: ...

    def limit_step(self, parameters: Vector, step: Vector, /) -> Vector:
        """Shorten the parts of a step that the local model cannot be trusted with."""
        return step

    def best_symmetry(self, parameters: Vector, /) -> Symmetry[Vector] | None:
        return None

    def raise_precision(self) -> bool:
        """Compute more precisely from now on, if that is possible."""
        return False


class Pairs(deque[tuple[Vector, Vector, float]]):
    """The latest steps, each with its change of gradient and the product of the two."""

    def __init__(self, size: int, n_pairs: int) -> None:
        self.are_huge = size > _HUGE
        super().__init__(maxlen=_PAIRS_IF_HUGE if self.are_huge else n_pairs)

    def compact(self, vector: Vector) -> Vector:
        return vector.astype(np.float32) if self.are_huge else vector

    def add(self, step: Vector, change: Vector) -> None:
        if (product := float(step @ change)) > 0:
            self.append((step, change, product))

    def map(self, steps: Callable[[Vector], Vector], changes: Callable[[Vector], Vector]) -> None:
        """Follow a change of parameters that keeps the products."""
        for _ in range(len(self)):
            step, change, product = self.popleft()
            self.append((steps(step), changes(change), product))

    def direction(self, gradient: Vector, precondition: Preconditioner[Vector]) -> Vector:
        """The two-loop recursion."""
        direction: Any = -1.0 * gradient
        shares = []
        for step, change, product in reversed(self):
            shares.append(step @ direction / product)
            direction += -shares[-1] * change
        if self:
            _, change, product = self[-1]
            scale = product / (change @ precondition(change))
        else:
            scale = 0.5  # blocks that each correct the same residual overshoot together
        direction = scale * precondition(direction)
        for (step, change, product), share in zip(self, reversed(shares), strict=True):
            direction += (share - change @ direction / product) * step
        return direction


class QuasiNewton(Generic[Vector]):
    point: Point[Vector]
    # The curvature changes fastest at the start, so there every step measures it.
    _early_steps: float = 5
    _memory = 6

    def __init__(self, objective: Minimisable[Vector], start: Vector | Point[Vector]) -> None:
        """A ``start`` that is evaluated already must have its preconditioner."""
        self.objective, self._n_steps, self._stationary = objective, 0, False
        if not isinstance(start, Point):
            symmetry = objective.best_symmetry(start)
            parameters = start if symmetry is None else symmetry.parameters(start)
            start = objective.evaluate(parameters, curvature=True)
        self._pairs: Pairs[Vector] = Pairs(start.parameters.size, self._memory)
        self._accept(start)

    @property
    def value(self) -> float:
        return self.point.value

    def step(self) -> float:
        if self._stationary:
            return 0.0
        self._n_steps += 1
        refresh = self._n_steps <= self._early_steps or self._n_steps % STEPS_BETWEEN_REFRESHES == 0
        gain = self._descend(refresh)
        if gain == 0 and self._pairs:
            self._restart(self.point.parameters)
            gain = self._descend(refresh)
        if gain == 0 and self.objective.raise_precision():
            self._restart(self.point.parameters)
            gain = self._descend(refresh)
        if refresh or gain == 0:
            before, self.point = self.value, self._refitted(self.point)
            gain += max(before - self.value, 0.0)  # a learnt prior may jump, which is no loss
        self._stationary = gain == 0
        return gain

    def _refitted(self, point: Point[Vector]) -> Point[Vector]:
        """Improves whatever lies outside the parameter vector."""
        return point

    def _restart(self, parameters: Vector) -> None:
        self._pairs.clear()
        self._accept(self._evaluate(parameters, 0, curvature=True))

    def _evaluate(self, parameters: Vector, fraction: float, *, curvature: bool) -> Point[Vector]:
        """``fraction`` is what the line search has left of the step that it first tried."""
        return self.objective.evaluate(parameters, curvature=curvature)

    def _accept(self, point: Point[Vector]) -> None:
        if point.preconditioner is not None:
            self._precondition = point.preconditioner
        self.point = replace(point, preconditioner=None)

    def _direction(self) -> Vector:
        return self._pairs.direction(self.point.gradient, self._precondition)

    def _descend(self, refresh: bool) -> float:
        """Search along the direction. Returns the gain, which is 0 if nothing moved."""
        objective, old = self.objective, self.point
        wanted: Any = self._first_trial()
        fraction = 1.0
        if dropped := refresh and self._pairs.are_huge:
            del self._precondition  # or it would be held beside its successor
        for _ in range(_MOST_BACKTRACKS):
            step = self._clipped(wanted)
            slope = float(old.gradient @ step)
            if not slope < -old.noise:
                if step is wanted:
                    break
                wanted = 0.25 * wanted  # less of a shorter step is clipped
                continue
            parameters = old.parameters + step
            symmetry = objective.best_symmetry(parameters) if refresh else None
            if symmetry is not None:
                parameters = symmetry.parameters(parameters)
            new = self._evaluate(parameters, fraction, curvature=refresh)
            if new.value <= old.value + _SUFFICIENT_DECREASE * slope:
                step = wanted = self._pairs.compact(step)
                self._remember(step, new, symmetry)
                self._accept(new)
                return old.value - new.value
            excess = new.value - old.value - slope
            parabola_minimum = -slope / (2 * excess) if math.isfinite(excess) else 0.0
            shrinking = min(max(parabola_minimum, 0.2), 0.5)
            wanted, fraction = shrinking * wanted, shrinking * fraction
            del new
        if dropped:
            self._accept(self._evaluate(old.parameters, 0, curvature=True))
        return 0.0

    def _first_trial(self) -> Vector:
        return self.objective.limit_step(self.point.parameters, self._direction())

    def _clipped(self, step: Vector) -> Vector:
        """The nearest step that is allowed: the same object if this one is."""
        return step

    def _remember(
        self, step: Vector, new: Point[Vector], symmetry: Symmetry[Vector] | None
    ) -> None:
        old_gradient = self.point.gradient
        if symmetry is not None:
            self._pairs.map(symmetry.step, symmetry.gradient_change)
            old_gradient, step = symmetry.gradient(self.point), symmetry.step(step)
        self._keep_pair(step, self._pairs.compact(new.gradient - old_gradient), new)

    def _keep_pair(self, step: Vector, change: Vector, new: Point[Vector]) -> None:
        self._pairs.add(step, change)


class LongMemory(QuasiNewton[Vector]):
    """For objectives with more couplings than their preconditioner knows of."""

    def __init__(self, objective: Minimisable[Vector], start: Vector) -> None:
        self._memory = long_memory(start.size)
        super().__init__(objective, start)


def long_memory(n_parameters: int) -> int:
    return 15 if n_parameters <= _MOST_FOR_LONG_MEMORY else QuasiNewton._memory


def unpack(vector: Array, *shapes: tuple[int, ...]) -> list[Array]:
    """Views of the parts that `pack` put together."""
    runs = starmap(slice, pairwise([0, *accumulate(map(math.prod, shapes[:-1])), None]))
    return [vector[run].reshape(shape) for run, shape in zip(runs, shapes, strict=True)]


def pack(*parts: Array) -> Array:
    return np.concatenate([part.ravel() for part in parts], dtype=np.float64)
