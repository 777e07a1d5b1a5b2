"""How the methods with a linear link are fitted: all but the solver."""

import math
import time
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from anypca._data.columns import Columns
from anypca._data.design import Design, Rows
from anypca._data.source import check_weights
from anypca._methods.link_model import LinkModel
from anypca._methods.parameters import check_parameters, check_rank, tolerance
from anypca._methods.progress import progress_bar
from anypca._solvers.baseline import Baseline, Solution
from anypca._solvers.job import Job
from anypca._solvers.loop import Limits
from anypca._sweep.cpu import open_sweep
from anypca._types import Array, Data


class LinkFit(LinkModel):
    n_components: Any
    size_factor: str | None
    max_iter: int
    tol: float | str
    max_time: float | None
    warm_start: bool
    random_state: int | np.random.RandomState | None
    verbose: bool

    @abstractmethod
    def _solve(self, job: Job) -> Solution:
        """Run the solver, and keep whatever `_row_parameters` needs besides the components."""

    def fit(
        self,
        X: Data,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit the components. ``y`` is ignored.

        Parameters
        ----------
        sample_weight : array of shape (rows,), optional
            A weight of 2 is the same as having the row twice.
        offset : array of shape (rows,), (1, columns) or (rows, columns), optional
            Added to the link, such as log(sequencing depth).
        covariates : array or DataFrame with one row per row of X, optional
            Numbers or labels, such as a batch. Each column of X gets free coefficients on them.
        """
        with self._unchanged_on_error():
            self._fit(X, sample_weight, offset, covariates)
        return self

    def fit_transform(
        self,
        X: Data,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> Array:
        """`fit`, then `transform`, which is quicker for starting from the fit's own scores."""
        with self._unchanged_on_error():
            rows, start = self._fit(X, sample_weight, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            parameters = self._row_parameters(sweep, rows, start)
        return np.ascontiguousarray(parameters[:, : len(self.components_)])

    def _fit(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> tuple[Rows, Array]:
        check_parameters(self.get_params(deep=False), self._own_rules)
        deadline = time.monotonic() + (math.inf if self.max_time is None else self.max_time)
        random = check_random_state(self.random_state)
        warm = self.warm_start and self.__sklearn_is_fitted__()
        source = self._read_input(X) if warm else self._learn_input(X)
        weights = check_weights(sample_weight, source.cells.shape[0])
        columns, estimated = Columns.learn(
            self._family_choice(), source, weights, self._design.columns if warm else None
        )
        rank = self._rank((len(weights), len(columns.inputs)))
        table = columns.table(source, notice_fractions=True)
        design = Design.learn(
            columns, table, weights, self._size_factor_choice(), offset, covariates
        )
        rows = design.rows(table, offset, covariates)
        used = np.flatnonzero(rows.informative & (weights > 0))
        if not len(used):
            raise ValueError("X holds no information: every cell is missing, or every count is 0.")

        limits = Limits(self.max_iter, tolerance(self.tol, table.shape), deadline)
        with (
            open_sweep(self.n_jobs) as sweep,
            progress_bar("Fitting", bool(self.verbose)) as report,
        ):
            baseline = Baseline(sweep, design, rows.take(used), weights[used], limits, estimated)
            earlier = None
            if warm and design.continues(self._design):
                earlier = baseline.column_parameters(self.components_.T, self._coefficients())
            solution = self._solve(Job(baseline, rank, random, report, earlier))

        self._set_design(
            replace(design, columns=columns.with_families(solution.families, estimated))
        )
        self._one_sided = getattr(self, "rotation", None) == "varimax"
        self.components_ = np.ascontiguousarray(solution.loadings.T)
        self.intercept_ = solution.coefficients[:, 0].copy()
        self.covariate_coefficients_ = np.ascontiguousarray(
            solution.coefficients[:, 1 : design.covariates.n_fitted_terms].T
        )
        self.explained_deviance_ratio_ = solution.explained_deviance
        self._record(solution.trace)
        self._warn_of_shortfalls(solution.trace)
        fitted = rows.start(len(self.components_))
        fitted[used] = solution.row_parameters
        return replace(rows, table=rows.table.with_families(solution.families)), fitted

    def _rank(self, shape: tuple[int, int]) -> int:
        check_rank(self.n_components, shape)
        return int(self.n_components)

    def _size_factor_choice(self) -> str | None:
        return self.size_factor
