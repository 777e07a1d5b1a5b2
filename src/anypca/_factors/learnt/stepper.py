"""Steps under the learnt prior, which also revise the families and the rank."""

import numpy as np

from anypca._factors.dispersion import DispersionFit
from anypca._factors.factors import Factors
from anypca._factors.learnt.noise import NoiseFit
from anypca._factors.learnt.rank import PATIENCE, Supported, margins
from anypca._factors.objective import Objective
from anypca._factors.variational.stepper import VariationalStepper
from anypca._factors.variational.turns import newton_turn, principal_turn, unit_scale

_TURNS = principal_turn, newton_turn, unit_scale


class LearntStepper(VariationalStepper):
    def __init__(
        self,
        objective: Objective,
        start: Factors,
        noise: NoiseFit,
        dispersions: DispersionFit | None,
    ) -> None:
        self._noise, self._dispersions = noise, dispersions
        self._supported, self._holds_families = Supported(start.rank), False
        super().__init__(objective, start, objective.first_precisions(start), _TURNS)

    def settle(self, n_steps: int) -> None:
        """Takes some steps with the families held, and then begins anew."""
        self._holds_families = True
        for _ in range(n_steps):
            self.step()
        self._n_steps, self._holds_families, self._stationary = 0, False, False

    def _revise(self, *, has_moved: bool) -> None:
        old, objective = self.point, self._with_better_families()
        by_column = np.asarray(old.columns.variances) * old.prior_precisions
        now = margins(self.objective.likelihood, old.rows.factors, old.rows.variances, by_column)
        if len(kept := self._supported.kept(now, PATIENCE * has_moved)) < old.parameters.rank:
            selection = np.eye(old.parameters.rank)[:, kept]
            precisions = self._transformed(old.precisions, selection, selection)
            self.objective, self._turns = objective, _TURNS
            self._accept(objective.evaluate(old.parameters.take(kept), precisions, curvature=True))
            self._pairs.clear()
        elif self._turn(objective) is not principal_turn:
            can_follow = all(form.follows_turns for form in objective.forms)
            self._turns = _TURNS if can_follow else _TURNS[1:]

    def _with_better_families(self) -> Objective:
        objective, now = self.objective, self.point
        if self._holds_families or (not self._noise.blocks and self._dispersions is None):
            return objective
        variance = objective.likelihood.variance(now.rows, now.columns)
        objective = self._noise.improved(objective, now.parameters, variance)
        if (dispersions := self._dispersions) is not None:
            steps = dispersions.steps(objective.likelihood, now.parameters, variance)
            dispersions.move(objective.likelihood, steps)
        return objective
