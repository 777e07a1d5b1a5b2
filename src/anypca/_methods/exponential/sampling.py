"""When the main fit samples its cells, and how it then sets up, solves and scores."""

import os
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from anypca._base.link_fit import Prepared
from anypca._base.posterior import turned
from anypca._data.design import Rows
from anypca._factors.null_model import NullModel, Solution
from anypca._factors.sampled.batches import Batches
from anypca._factors.sampled.problem import (
    long_rows,
    obstacle,
    pays,
    rows_needed,
    sampled_null_model,
    uneven_rows,
)
from anypca._factors.sampled.scoring import SampledRows
from anypca._factors.sampled.tall import TallFit
from anypca._methods.exponential.factor_analysis import FactorAnalysis
from anypca._notice import notify
from anypca._numerics.loop import Report
from anypca._sweep.sweep import Sweep
from anypca._types import Array, Data


class ExactOrSampled(FactorAnalysis):
    _saved = ("solver_",)

    solver: str
    solver_: str
    checkpoint: str | os.PathLike[str] | None

    @property
    @abstractmethod
    def _has_own_prior(self) -> bool:
        """Whether a subclass has replaced the ridge."""

    def _prepare(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> Prepared:
        prepared = super()._prepare(X, sample_weight, offset, covariates)
        table, means = prepared.table, prepared.design.column_means
        hindrance = obstacle(table, learns_prior=self._learns_prior)
        if self._has_own_prior:
            if self._learns_prior:
                raise ValueError(f"{type(self).__name__} has its own prior: give a numeric alpha.")
            hindrance = "a prior of its own"
        if self._ends_exactly and table.blocks[0].cells.location == "parts":
            hindrance = hindrance or "data on disk or on Dask with a checkpoint or a numeric tol"
        # Without a ridge there may be no minimum, and nothing would hold the noise back.
        is_wanted = self.solver == "sampled" or (
            self.solver == "auto"
            and self.alpha != 0
            and pays(table, means, prepared.rank, learns_prior=self._learns_prior)
        )
        if is_wanted and not hindrance:
            needed = rows_needed(means, prepared.rank)
            hindrance = uneven_rows(prepared.link, prepared.weights, needed)
            hindrance = hindrance or long_rows(table, means, needed)
        if self.solver == "sampled" and hindrance:
            notify(f"The sampled solver does not take {hindrance}, so the fit is exact.")
        self.solver_ = "sampled" if is_wanted and not hindrance else "exact"
        return prepared

    @property
    def _ends_exactly(self) -> bool:
        return not isinstance(self.tol, str) or self.checkpoint is not None

    @property
    def _sampled_settings(self) -> tuple[float | None, bool]:
        return None if self._learns_prior else float(self.alpha), self.rotation == "varimax"

    def _solution(
        self, prepared: Prepared, target: Array | None, sweep: Sweep, report: Report, started: float
    ) -> tuple[Solution, Array]:
        if self.solver_ == "exact" or self._ends_exactly:
            return super()._solution(prepared, target, sweep, report, started)
        batches = Batches(prepared.design, prepared.table, prepared.link, prepared.weights)
        fit = TallFit(self._outline(prepared, started), *self._sampled_settings)
        return fit.solve(batches, sweep, report)

    def _null_model(self) -> Callable[..., NullModel]:
        return sampled_null_model if self.solver_ == "sampled" else NullModel

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        """Sampled scores ignore ``start``, so that `fit_transform` gives just `transform`'s."""
        axes, kept, columns = self._axes(), self._loadings, self._fitted_columns()
        is_sampled = self.solver_ == "sampled" and self.solver != "exact" and len(axes)
        is_oblique = kept is None and np.ptp(np.linalg.eigvalsh(self._prior.precision)) > 1e-9
        if not is_sampled or is_oblique or obstacle(rows.table, learns_prior=False):
            return super()._row_parameters(sweep, rows, start)
        precision = self._prior.precision[0, 0] if kept is None else 1.0
        means = self._design.column_means
        variances = kept.spread.variances if kept else columns[:, :0]
        solver = SampledRows.of(sweep, rows, columns, precision, variances, means)
        return turned(solver.solve(rows.start(len(axes)), rows.informative), axes)
