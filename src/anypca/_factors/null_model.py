"""The model without components, from which every fit starts and by which it is judged."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from anypca._data.covariates import whitening
from anypca._data.design import Design, Rows
from anypca._data.table import Table
from anypca._factors.deviance import explained_deviance, row_constants, saturated_loss
from anypca._factors.dispersion import DispersionFit
from anypca._factors.likelihood import RidgeFactors
from anypca._numerics.loop import Limits, Report, Trace, iterate
from anypca._numerics.quasi_newton import Point, QuasiNewton
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family

_NULL_ITERATIONS = 100


@dataclass(frozen=True)
class Solution:
    """Loadings and coefficients are in the link's own units and on the covariates' own scale."""

    row_parameters: Array
    loadings: Array
    coefficients: Array
    families: list[Family]  # with the estimated dispersions
    explained_deviance: Array
    trace: Trace
    order: Array  # each component's place in the solver's parameters


class NullModel:
    """Takes informative rows of positive weight only."""

    def __init__(
        self,
        sweep: Sweep,
        design: Design,
        rows: Rows,
        weights: Array,
        limits: Limits,
        estimated_blocks: list[int],
    ) -> None:
        self.design, self.rows, self.limits = design, rows, limits
        self.estimated_blocks = estimated_blocks
        self.whitening = whitening(rows.link.covariates, weights)
        link = replace(rows.link, covariates=rows.link.covariates @ self.whitening)
        table, dtype = rows.table, starting_dtype(rows.table, design)
        self._dispersions = (
            DispersionFit(table, weights, estimated_blocks) if estimated_blocks else None
        )
        constant = float(weights @ row_constants(table))
        self._null = RidgeFactors(
            sweep, table, link, weights, design.free_columns, 0, 0, constant, dtype, dtype
        )
        self._least_value = (
            -math.inf if estimated_blocks else constant + saturated_loss(table, weights)
        )
        self._null_point = self._fit_null(
            self._null.join(rows.intercepts, self._first_coefficients())
        )

    def of_rows(self, chosen: Array, limits: Limits) -> "NullModel":
        """That of some of the rows, at these dispersions."""
        null = self._null
        rows = replace(self.rows, table=null.table).take(chosen)
        return NullModel(null.sweep, self.design, rows, null.weights[chosen], limits, [])

    @property
    def parameters(self) -> tuple[Array, Array]:
        """The rows' free intercepts and the columns' coefficients."""
        return self._null.split(self._null_point.parameters)

    def _first_coefficients(self) -> Array:
        """The intercepts that match the column means: exact for Poisson counts without gaps."""
        null, design = self._null, self.design
        table, link, shares = null.table, null.link, null.weights / null.weights.sum()
        intercepts = table.per_column(
            lambda b: b.family._finite_link(design.column_means[b.columns])
        )
        logarithmic = table.per_column(lambda block: block.family._has_log_link()) > 0
        by_row = np.hstack([self.rows.intercepts, link.offset_rows])
        by_column = np.hstack([link.row_intercept, link.offset_columns])
        typical = logsumexp(by_row, axis=0, b=shares[:, None]) if by_row.size else np.zeros(0)
        intercepts -= np.where(logarithmic, by_column @ typical, by_column @ (shares @ by_row))
        if table.cell_offset is not None:
            intercepts -= shares.astype(table.cell_offset.dtype) @ table.cell_offset
        return np.outer(intercepts / link.units, np.eye(1, link.covariates.shape[1]))

    def stepper(self, likelihood: RidgeFactors, start: Array, *, refit: bool) -> QuasiNewton:
        if refit and self._dispersions is not None:
            return QuasiNewton(likelihood, start, partial(self._dispersions.improve, likelihood))
        return QuasiNewton(likelihood, start)

    def _fit_null(self, start: Array, *, refit: bool = True) -> Point:
        stepper = self.stepper(self._null, start, refit=refit)
        # Its own progress is the gain scale, as there is no simpler model to compare with.
        limits = Limits(_NULL_ITERATIONS, (self.limits.tol or 1e-6) / 10, self.limits.deadline)
        first = stepper.value
        iterate(stepper, limits, lambda value: first - value)
        return stepper.point

    def likelihood(self, rank: int, alpha: float) -> RidgeFactors:
        return replace(self._null, rank=rank, alpha=alpha, highest_dtype=np.float64)

    def gain_scale(self, value: float) -> float:
        """What has been gained over the intercepts, or what is left to gain if that is less.

        One dominant component would otherwise make the others' gains look negligible.
        """
        return min(abs(self._null_point.value - value), abs(value - self._least_value))

    def column_parameters(self, loadings: Array, coefficients: Array) -> Array:
        """An earlier solution's columns, on this fit's scale."""
        link, free = self._null.link, self.design.free_columns
        columns = np.hstack([0 * loadings, self.parameters[1]])
        terms = np.linalg.lstsq(link.covariates, self.rows.link.covariates, rcond=None)[0]
        columns[free] = (np.hstack([loadings, coefficients @ terms.T]) / link.units[:, None])[free]
        return columns

    def centre_row_intercepts(self, likelihood: RidgeFactors, rows: Array, columns: Array) -> None:
        """Free row intercepts can trade a shift with the columns'. Keep them near log(total)."""
        link, rank = likelihood.link, likelihood.rank
        shares = likelihood.weights / likelihood.weights.sum()
        shift = (link.covariates.T * shares) @ (rows[:, rank:] - self.rows.intercepts)
        rows[:, rank:] -= link.covariates @ shift
        columns[:, rank:] += link.row_intercept @ shift.T

    def solution(
        self, likelihood: RidgeFactors, rows: Array, columns: Array, trace: Trace, sort: bool = True
    ) -> Solution:
        """``sort`` puts the components in the order of the deviance that they explain."""
        if likelihood.table is not self._null.table:
            # Deviances can be compared only at the same dispersion.
            self._null.table, self._null.constant = likelihood.table, likelihood.constant
            self._null_point = self._fit_null(self._null_point.parameters, refit=False)
        rank = likelihood.rank
        explained = explained_deviance(likelihood, rows, columns, self.parameters)
        order = np.arange(rank)
        if sort:
            order = np.lexsort([~columns[:, :rank].any(axis=0), -explained])
        columns = columns * likelihood.link.units[:, None]
        return Solution(
            np.hstack([rows[:, order], rows[:, rank:]]),
            columns[:, order],
            columns[:, rank:] @ self.whitening.T,
            [block.family for block in likelihood.table.blocks],
            explained[order],
            trace,
            order,
        )


def starting_dtype(table: Table, design: Design) -> type:
    """float32, unless the table is small or has values that it would blur."""
    largest = max(block.cells.largest() for block in table.blocks)
    quadratic = table.per_column(lambda block: block.family._quadratic)
    far_from_zero = (quadratic * np.abs(design.column_means) / design.units).max() > 100
    small = not table.is_large  # too little is saved to pay for a second compilation
    odd_units = np.abs(np.log10(design.units)).max() > 5
    return np.float64 if small or far_from_zero or odd_units or largest > 1e5 else np.float32


@dataclass(frozen=True)
class FitProblem:
    null_model: NullModel
    rank: int
    random: np.random.RandomState
    report: Report
    earlier: Array | None  # the columns' parameters to start from, of any rank
    target: Array | None = None  # the rows' labels as numbers, for a supervised method
