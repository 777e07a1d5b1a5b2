"""The link models whose rows are not scored under a prior, or that take yes/no answers alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from anypca._base.link_model import LinkModel
from anypca._data.design import Rows
from anypca._factors.null_model import FitProblem
from anypca._factors.penalised.fits import SATURATIONS, best_saturation
from anypca._factors.penalised.projection import projected_rows
from anypca._factors.plan.settings import Settings
from anypca._sweep.sweep import Sweep
from anypca._types import Array


class YesNo(LinkModel):
    _accepts = "yes/no answers, or which words a text has; sparse input, gaps"
    _meant_for = "presence"
    _other_data = " (ExponentialPCA and SparseExponentialPCA take other data)"


class CertainScores(LinkModel):
    """For a method that has `_row_parameters` of its own, and takes them to be exact."""

    def _fitted_means(self, sweep: Sweep, rows: Rows) -> Array:
        left, right = self._link_factors(rows.link, self._row_parameters(sweep, rows))
        return self._checked_means(self._design.columns.means(rows.links(left, right)), rows)

    def _row_losses(self, sweep: Sweep, rows: Rows) -> Array:
        factors = self._link_factors(rows.link, self._row_parameters(sweep, rows))
        return sweep(rows.table, *factors).row_loss


class ProjectedScores(CertainScores):
    """A row's scores are a projection of its saturated links.

    Parameters
    ----------
    saturation : float, "auto" or a sequence of floats
        The link that stands for infinity, as at a count of 0. Larger gives more confident means.
        "auto" or a sequence chooses it by five-fold cross-validation of the dense fit.
    size_factor : "auto", "fit", "total" or None
        As in `ExponentialPCA`, but "auto" is None, as in the paper. Under the others, log(total) is
        taken from the saturated links before they are projected.
    """

    _saved = ("saturation_",)

    saturation: Any
    saturation_: float

    def _settings(self) -> Settings:
        # Zeros' links do not grow with the total, so an offset would put it into the scores.
        size_factor = None if self.size_factor == "auto" else self.size_factor
        return replace(super()._settings(), size_factor=size_factor)

    def _choose_saturation(self, problem: FitProblem) -> float:
        given: Any = SATURATIONS if isinstance(self.saturation, str) else self.saturation
        self.saturation_ = best_saturation(problem, list(given)) if np.ndim(given) else float(given)
        return self.saturation_

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        return projected_rows(sweep, rows, self._fitted.fitted_columns, self.saturation_)
