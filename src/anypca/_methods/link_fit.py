"""How the methods with a linear link and one table are fitted: all but the solver."""

import time
from abc import abstractmethod
from dataclasses import replace
from typing import Any

from anypca._data.design import Rows
from anypca._methods.link_steps import LinkSteps
from anypca._methods.progress import progress_bar
from anypca._solvers.baseline import Solution
from anypca._solvers.job import Job
from anypca._sweep.sweep import open_sweep
from anypca._types import Array, Data


class LinkFit(LinkSteps):
    @abstractmethod
    def _solve(self, job: Job) -> Solution:
        """Run the solver, and keep whatever `_row_parameters` needs besides the components."""

    def _fit(
        self, X: Data, y: Any, sample_weight: Any, offset: Any, covariates: Any
    ) -> tuple[Rows, Array | None]:
        started = time.monotonic()
        prepared = self._prepare(X, sample_weight, offset, covariates)
        target = self._target(y, len(prepared.weights))
        used = prepared.used
        with (
            open_sweep(self.n_jobs) as sweep,
            progress_bar("Fitting", bool(self.verbose)) as report,
        ):
            job = self._job(prepared, used, sweep, report, started)
            solution = self._solve(job if target is None else replace(job, target=target[used]))
        self._keep(prepared, solution)
        self._warn_of_shortfalls(solution.trace)
        rows, fitted = prepared.rows, prepared.rows.start(len(self.components_))
        fitted[used] = solution.row_parameters
        return replace(rows, table=rows.table.with_families(solution.families)), fitted
