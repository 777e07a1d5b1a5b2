"""The methods whose scores are a projection of the saturated links."""

from typing import Any

import numpy as np

from anypca._data.design import Rows
from anypca._data.table import Table
from anypca._methods.link_fit import LinkFit
from anypca._solvers.job import Job
from anypca._solvers.penalised.projection import projected_rows
from anypca._solvers.penalised.saturation import CANDIDATES, cross_validated
from anypca._sweep.sweep import Sweep
from anypca._types import Array


class ProjectedScores(LinkFit):
    saturation: Any
    saturation_: float

    def _size_factor_choice(self, table: Table) -> str | None:
        # Zeros' links do not grow with the total, so an offset would put it into the scores.
        return None if self.size_factor == "auto" else self.size_factor

    def _choose_saturation(self, job: Job) -> float:
        given: Any = CANDIDATES if isinstance(self.saturation, str) else self.saturation
        self.saturation_ = cross_validated(job, list(given)) if np.ndim(given) else float(given)
        return self.saturation_

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        return projected_rows(sweep, rows, self._column_parameters(), self.saturation_)

    def _fitted_state(self) -> dict[str, Any]:
        return {**super()._fitted_state(), "saturation": self.saturation_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.saturation_ = float(state["saturation"])
