"""The one iteration loop: it counts steps, keeps the history and says why it stopped."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, Protocol, TypeVar

from anypca._saved import Saved

StopReason = Literal["converged", "max_iter", "max_time"]
# Told each iteration's number and objective.
Report = Callable[[int, float], None] | None

# Single steps vary a lot in what they gain, so the stopping test averages this many.
_WINDOW = 10
_TRIAL_ITERATIONS = 60
_TRIAL_TOL = 1e-6
_ONE_MINIMUM = 1e-7  # of the gain scale: runs that end closer than this have found the same


class Stepper(Protocol):
    @property
    def value(self) -> float:
        """The objective now."""

    def step(self) -> float:
        """Take a step, and return how far the objective fell: 0 if it can fall no further."""


AnyStepper = TypeVar("AnyStepper", bound=Stepper)


@dataclass(frozen=True)
class Limits:
    max_iter: int
    tol: float
    deadline: float = math.inf  # on the clock of time.monotonic

    def brief(self, n_iterations: int = _TRIAL_ITERATIONS) -> "Limits":
        """For a run that only has to get near the minimum."""
        return Limits(min(self.max_iter, n_iterations), max(self.tol, _TRIAL_TOL), self.deadline)


@dataclass(frozen=True)
class Trace(Saved):
    gains: list[float]
    value: float
    reason: StopReason

    @property
    def history(self) -> list[float]:
        """Built back from the last value, so that a change of precision leaves no jump in it."""
        return list(accumulate(self.gains[:0:-1], initial=self.value))[::-1]


def iterate(
    stepper: AnyStepper,
    limits: Limits,
    gain_scale: Callable[[float], float],
    report: Report = None,
    earlier: Trace | None = None,
    after_step: Callable[[AnyStepper, list[float]], None] | None = None,
) -> Trace:
    """Step until an iteration gains less than ``tol`` times ``gain_scale(objective)``.

    The objective's own size would be no scale, since most of it is constant. ``earlier`` is
    the same stepper's run so far. ``after_step`` is given the stepper and the gains.
    """
    if not math.isfinite(stepper.value):
        raise FloatingPointError(
            "The objective is not finite at the start. The data or the offsets are too large for "
            "this family: rescale them. An offset is on the link scale, so log(depth), not depth."
        )
    gains = list(earlier.gains) if earlier else []
    while True:
        if gains and (reason := _reason_to_stop(gains, limits, gain_scale(stepper.value))):
            return Trace(gains, stepper.value, reason)
        gains.append(stepper.step())
        if report is not None:
            report(len(gains), stepper.value)
        if after_step is not None:
            after_step(stepper, gains)


def best_of(
    steppers: Iterable[AnyStepper],
    limits: Limits,
    gain_scale: Callable[[float], float],
    report: Report = None,
    earlier: Trace | None = None,
    after_step: Callable[[AnyStepper, list[float]], None] | None = None,
    *,
    finishes_all: bool = False,
) -> tuple[AnyStepper, Trace]:
    """Take each start most of the way down, or else all the way, and the best one to the end."""
    trial, margin = (limits, _ONE_MINIMUM) if finishes_all else (limits.brief(), 10 * _TRIAL_TOL)
    best: tuple[AnyStepper, Trace] | None = None
    for stepper in steppers:
        trace = iterate(stepper, trial, gain_scale, report, earlier, after_step)
        # The margin leaves the first start the winner among those that share its minimum.
        if best is None or trace.value < best[1].value - margin * gain_scale(trace.value):
            best = stepper, trace
        if time.monotonic() >= limits.deadline:
            break
    assert best is not None
    return best[0], iterate(best[0], limits, gain_scale, report, best[1], after_step)


def _reason_to_stop(gains: list[float], limits: Limits, gain_scale: float) -> StopReason | None:
    slowed = len(gains) >= _WINDOW and sum(gains[-_WINDOW:]) <= _WINDOW * limits.tol * gain_scale
    if limits.tol > 0 and (slowed or gains[-1] == 0):
        return "converged"
    if len(gains) >= limits.max_iter:
        return "max_iter"
    return "max_time" if time.monotonic() >= limits.deadline else None
