"""Lowering the bound: L-BFGS on the means, while the covariances go to their fixed point."""

from dataclasses import replace

import numpy as np

from anypca._factors.dispersion import DispersionFit
from anypca._factors.factors import Factors
from anypca._factors.learnt.axes import Turn, better_axes
from anypca._factors.learnt.bound import LearntBound, Posterior, Side
from anypca._factors.learnt.noise import NoiseFit
from anypca._factors.learnt.rank import PATIENCE, Supported, margins
from anypca._factors.likelihood import Likelihood
from anypca._numerics.quasi_newton import Pairs
from anypca._types import Array

_N_PAIRS = 6
_MOST_BACKTRACKS = 6
_SHARE = 0.8  # of the way to the implied precisions; the whole way can oscillate
# The axes, the rank and the families change fastest at the start, so there every step revises them.
_EARLY_STEPS = 3
_STEPS_BETWEEN_REVISIONS = 5


class LearntStepper:
    point: Posterior

    def __init__(
        self,
        bound: LearntBound,
        start: tuple[Factors, Side, Side],
        noise: NoiseFit,
        dispersions: DispersionFit | None,
    ) -> None:
        self._noise, self._dispersions = noise, dispersions
        self._pairs: Pairs[Factors] = Pairs(start[0].size, _N_PAIRS)
        self._n_steps, self._is_turning, self._is_stationary = 0, True, False
        self._is_revising = False  # at every step, while that gains more than the step does
        self._is_settling = False
        self._supported = Supported(start[0].rank)
        self._accept(bound, bound.evaluate(*start, curvature=True))

    @property
    def value(self) -> float:
        return self.point.value

    @property
    def likelihood(self) -> Likelihood:
        return self.objective.likelihood

    def step(self) -> float:
        """Dropping a component may raise the bound a little, which counts as progress too."""
        if self._is_stationary:
            return 0.0
        self._n_steps += 1
        before, rank = self.value, self.point.parameters.rank
        if not (moved := self._descend()) and self._pairs:
            self._pairs.clear()
            moved = self._descend()
        descended, n_steps = self.value, self._n_steps
        if (
            not moved
            or self._is_revising
            or n_steps <= _EARLY_STEPS
            or n_steps % _STEPS_BETWEEN_REVISIONS == 0
        ):
            self.revise(patience=PATIENCE * moved)
            self._is_revising = descended - self.value > before - descended
        if moved or self.point.parameters.rank < rank or before - self.value > self.point.noise:
            return abs(before - self.value)
        if self.likelihood.raise_precision():
            now = self.point
            sides = now.rows.moved(0), now.columns.moved(0)
            self._accept(
                self.objective, self.objective.evaluate(now.parameters, *sides, curvature=True)
            )
            return self.step()
        self._is_stationary = True
        return 0.0

    def settle(self, n_steps: int) -> None:
        """Take some steps with the families held, and then begin anew."""
        self._is_settling = True
        for _ in range(n_steps):
            self.step()
        self._n_steps, self._is_settling, self._is_stationary = 0, False, False

    def _accept(self, bound: LearntBound, point: Posterior) -> None:
        if point.preconditioner is not None:
            self._precondition = point.preconditioner
        self.objective, self.point = bound, replace(point, preconditioner=None)

    def _descend(self) -> bool:
        old, pairs = self.point, self._pairs
        step = pairs.direction(old.gradient, self._precondition)
        step, share = self.likelihood.limit_step(old.parameters, step), _SHARE
        for _ in range(_MOST_BACKTRACKS):
            sides = old.rows.moved(share), old.columns.moved(share)
            new = self.objective.evaluate(old.parameters + step, *sides)
            if new.value < old.value - old.noise:
                pairs.add(pairs.compact(step), pairs.compact(new.gradient - old.gradient))
                self._accept(self.objective, new)
                return True
            if abs(new.value - old.value) <= old.noise:
                break
            step, share = 0.3 * step, 0.3 * share
        return False

    def revise(self, patience: int) -> None:
        """All that the steps leave alone: the families' own parameters, the rank and the axes."""
        old, bound = self.point, self._with_better_families()
        if len(kept := self._supported.kept(self._margins(), patience)) < old.parameters.rank:
            selection = np.eye(old.parameters.rank)[:, kept]
            sides = [side.moved(0).transformed(selection) for side in (old.rows, old.columns)]
            self._accept(bound, bound.evaluate(old.parameters.take(kept), *sides, curvature=True))
            self._pairs.clear()
            self._is_turning = True
            return
        attempts = [(Turn.PRINCIPAL, _SHARE)] * self._is_turning + [
            (Turn.NEWTON, _SHARE),
            (Turn.NONE, 0),
        ]
        for turn, share in attempts:
            remapping = better_axes(bound.likelihood, old, turn)
            new = bound.evaluate(
                remapping.parameters(old.parameters),
                old.rows.moved(share).transformed(np.linalg.inv(remapping.stretch).T),
                old.columns.moved(share).transformed(remapping.stretch),
                curvature=True,
            )
            if new.value <= old.value + old.noise:
                self._pairs.map(remapping.step, remapping.gradient_change)
                self._accept(bound, new)
                return
            self._is_turning = old.rows.form.follows_turns and old.columns.form.follows_turns

    def _with_better_families(self) -> LearntBound:
        bound, now = self.objective, self.point
        if self._is_settling or (not self._noise.blocks and self._dispersions is None):
            return bound
        variance = bound.variance(now.parameters, now.rows.spread, now.columns.spread)
        bound = self._noise.improved(bound, now.parameters, variance)
        if (own := self._dispersions) is not None:
            own.move(bound.likelihood, own.steps(bound.likelihood, now.parameters, variance))
        return bound

    def _margins(self) -> Array:
        now = self.point
        by_column = np.asarray(now.columns.spread.variances) * now.prior_precisions
        return margins(self.likelihood, now.parameters.scores, now.rows.spread.variances, by_column)
