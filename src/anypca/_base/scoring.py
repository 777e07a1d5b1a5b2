"""The two ways to score rows that several groups share: by their mode, and by a projection."""

from typing import Any

import numpy as np

from anypca._base.link_fit import LinkFit, Prepared
from anypca._data.design import Rows
from anypca._data.table import Table
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import SATURATIONS, best_saturation
from anypca._factors.penalised.projection import projected_rows
from anypca._factors.row_newton import RowPrior, solve_rows
from anypca._sweep.sweep import Sweep
from anypca._types import Array


class FreeScores(LinkFit):
    """A row's scores are its posterior mode, under the normal prior that the solver gives."""

    _prior: RowPrior

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        super()._keep(prepared, solution)
        assert solution.row_prior is not None
        self._prior = solution.row_prior

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        start = rows.start(len(self.components_)) if start is None else start
        columns, chosen = self._column_parameters(), rows.informative
        return solve_rows(sweep, rows.table, rows.link, columns, self._prior, start, chosen)

    def _fitted_state(self) -> dict[str, Any]:
        return {**super()._fitted_state(), "prior": self._prior.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        rank = len(self.components_)
        self._prior = RowPrior(**state["prior"])
        if self._prior.precision.shape != (rank, rank):
            raise ValueError("The prior does not match the components.")


class YesNo(FreeScores):
    _accepts = "yes/no answers, or which words a text has; sparse input, gaps"
    _meant_for = "presence"
    _other_data = " (ExponentialPCA and SparseExponentialPCA take other data)"


class ProjectedScores(LinkFit):
    """A row's scores are a projection of its saturated links."""

    _saved = ("saturation_",)

    saturation: Any
    saturation_: float

    def _size_factor_choice(self, table: Table) -> str | None:
        # Zeros' links do not grow with the total, so an offset would put it into the scores.
        return None if self.size_factor == "auto" else self.size_factor

    def _choose_saturation(self, problem: FitProblem) -> float:
        given: Any = SATURATIONS if isinstance(self.saturation, str) else self.saturation
        self.saturation_ = best_saturation(problem, list(given)) if np.ndim(given) else float(given)
        return self.saturation_

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        return projected_rows(sweep, rows, self._column_parameters(), self.saturation_)
