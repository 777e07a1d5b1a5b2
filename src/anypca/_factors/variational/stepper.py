"""Lowering the objective of uncertain factors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.objective import Objective, Posterior, Precisions
from anypca._factors.variational.turns import Turn, centred_and_turned, unit_scale
from anypca._numerics.quasi_newton import STEPS_BETWEEN_REFRESHES, QuasiNewton, long_memory
from anypca._types import Array

_SHARE = 0.8  # of the way to the implied precisions; the whole way can oscillate


class VariationalStepper(QuasiNewton[Factors]):
    """L-BFGS on the means, while the covariances go to their fixed point.

    Every few steps it revises the axes, by the first of ``turns`` that does no harm.
    """

    objective: Objective
    point: Posterior
    _early_steps = 3  # all changes fastest at the start, so there every step revises

    def __init__(
        self, objective: Objective, start: Factors, precisions: Precisions, turns: Sequence[Turn]
    ) -> None:
        super().__init__(objective, objective.evaluate(start, precisions, curvature=True))
        self._turns = turns
        self._is_revising = False  # at every step, while that gains more than the step does

    def _evaluate(self, parameters: Factors, fraction: float, *, curvature: bool) -> Posterior:
        precisions = self.point.towards_implied(_SHARE * fraction)
        return self.objective.evaluate(parameters, precisions, curvature=curvature)

    def step(self) -> float:
        """Dropping a component may raise the objective a little, which counts as progress too."""
        if self._stationary:
            return 0.0
        self._n_steps += 1
        before, rank = self.value, self.point.parameters.rank
        if not (moved := self._descend(refresh=False) > 0) and self._pairs:
            self._pairs.clear()
            moved = self._descend(refresh=False) > 0
        descended = self.value
        is_due = self._n_steps <= self._early_steps or self._n_steps % STEPS_BETWEEN_REFRESHES == 0
        if is_due or self._is_revising or not moved:
            self._revise(has_moved=moved)
            self._is_revising = descended - self.value > before - descended
        if moved or self.point.parameters.rank < rank or before - self.value > self.point.noise:
            return abs(before - self.value)
        if self.objective.raise_precision():
            self._restart(self.point.parameters)
            return self.step()
        self._stationary = True
        return 0.0

    def _revise(self, *, has_moved: bool) -> None:
        self._turn(self.objective)

    def _turn(self, objective: Objective) -> Turn | None:
        """Returns the turn that it took. The last resort, `unit_scale`, holds the covariances."""
        old = self.point
        for turn in self._turns:
            share = 0 if turn is unit_scale else _SHARE
            remapping = centred_and_turned(objective, old, turn)
            precisions = self._transformed(
                old.towards_implied(share), np.linalg.inv(remapping.stretch).T, remapping.stretch
            )
            factors = remapping.parameters(old.parameters)
            new = objective.evaluate(factors, precisions, curvature=True)
            if new.value <= old.value + old.noise:
                self._pairs.map(remapping.step, remapping.gradient_change)
                self.objective = objective
                self._accept(new)
                return turn
        return None

    def _transformed(
        self, precisions: Precisions, for_rows: Array, for_columns: Array
    ) -> Precisions:
        return (
            self.point.rows.form.transformed(precisions[0], for_rows),
            self.point.columns.form.transformed(precisions[1], for_columns),
        )


class FixedPriorStepper(VariationalStepper):
    """For certain loadings, under a prior on the scores whose precision may depend on them."""

    def __init__(self, objective: Objective, start: Factors, turns: Sequence[Turn]) -> None:
        self._memory = long_memory(start.size)
        super().__init__(objective, start, objective.first_precisions(start), turns)

    def _evaluate(self, parameters: Factors, fraction: float, *, curvature: bool) -> Posterior:
        """The prior's part of the precisions follows the means at once, since it takes no sweep.

        A step behind them, it would hide from L-BFGS how flat the objective is.
        """
        old, objective = self.point, self.objective
        before, after = (
            objective.prior.terms(objective.likelihood, rows, old.columns).on_scores
            for rows in (old.rows, replace(old.rows, means=parameters.rows))
        )
        of_rows, of_columns = old.towards_implied(_SHARE * fraction)
        of_rows += _SHARE * fraction * old.rows.form.entries(after - before)
        return objective.evaluate(parameters, (of_rows, of_columns), curvature=curvature)
