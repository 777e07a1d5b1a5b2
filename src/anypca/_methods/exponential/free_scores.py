"""The methods whose scores are fitted row by row, under a normal prior."""

from typing import Any

import numpy as np

from anypca._data.design import Rows
from anypca._methods.link_fit import LinkFit
from anypca._solvers.row_newton import RowPrior, solve_rows
from anypca._sweep.sweep import Sweep
from anypca._types import Array


class FreeScores(LinkFit):
    _prior: RowPrior

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        start = rows.start(len(self.components_)) if start is None else start
        columns, chosen = self._column_parameters(), np.flatnonzero(rows.informative)
        return solve_rows(sweep, rows.table, rows.link, columns, self._prior, start, chosen)

    def _fitted_state(self) -> dict[str, Any]:
        return {**super()._fitted_state(), "prior": self._prior.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        rank = len(self.components_)
        self._prior = RowPrior(**state["prior"])
        if self._prior.precision.shape != (rank, rank):
            raise ValueError("The prior does not match the components.")
