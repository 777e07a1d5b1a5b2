"""A whole fit of free factors under a ridge: the null model, the start and the descent."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import logsumexp

from anypca._data.covariates import whitening
from anypca._data.design import Design, Rows
from anypca._data.table import Table
from anypca._solvers.deviance import explained_deviance, row_constants, saturated_loss
from anypca._solvers.dispersion import DispersionFit
from anypca._solvers.loop import Limits, Trace, iterate
from anypca._solvers.principal_axes import principal_axes, varimax
from anypca._solvers.quasi_newton import Point, QuasiNewton
from anypca._solvers.ridge_factors import RidgeFactors
from anypca._solvers.row_newton import solve_rows
from anypca._solvers.spectral_start import spectral_start
from anypca._sweep.cpu import Sweep
from anypca._types import Array
from anypca.families import Family

# Below this many cells, float32 would save too little to pay for a second compilation.
_FLOAT32_CELLS = 1e6
_NULL_ITERATIONS = 100
_TRIAL_ITERATIONS = 60
_TRIAL_TOL = 1e-6

Start = tuple[Array, Array]  # the rows' and the columns' parameters
Report = Callable[[int, float], None] | None


@dataclass(frozen=True)
class RidgeSolution:
    """Loadings and coefficients are in the link's own units and on the covariates' own scale."""

    row_parameters: Array
    loadings: Array
    coefficients: Array
    families: list[Family]  # with the estimated dispersions
    explained_deviance: Array
    trace: Trace


class RidgeFit:
    """Takes informative rows of positive weight only."""

    def __init__(
        self,
        sweep: Sweep,
        design: Design,
        rows: Rows,
        weights: Array,
        alpha: float,
        limits: Limits,
        estimated_blocks: list[int],
    ) -> None:
        self._design, self._rows, self._alpha, self._limits = design, rows, alpha, limits
        self._whitening = whitening(rows.link.covariates, weights)
        link = replace(rows.link, covariates=rows.link.covariates @ self._whitening)
        table, dtype = rows.table, _starting_dtype(rows.table, design)
        self._dispersions = (
            DispersionFit(table, weights, estimated_blocks) if estimated_blocks else None
        )
        constant = float(weights @ row_constants(table))
        self._null = RidgeFactors(
            sweep, table, link, weights, design.free_columns, 0, alpha, constant, dtype, dtype
        )
        self._least_value = (
            -math.inf if estimated_blocks else constant + saturated_loss(table, weights)
        )
        self._null_point = self._fit_null(
            self._null.join(rows.intercepts, self._first_coefficients())
        )

    def _first_coefficients(self) -> Array:
        """The intercepts that match the column means: exact for Poisson counts without gaps."""
        null, design = self._null, self._design
        table, link, shares = null.table, null.link, null.weights / null.weights.sum()
        intercepts = table.per_column(
            lambda b: b.family._finite_link(design.column_means[b.columns])
        )
        logarithmic = table.per_column(lambda block: block.family._has_log_link()) > 0
        by_row = np.hstack([self._rows.intercepts, link.offset_rows])
        by_column = np.hstack([link.row_intercept, link.offset_columns])
        typical = logsumexp(by_row, axis=0, b=shares[:, None]) if by_row.size else np.zeros(0)
        intercepts -= np.where(logarithmic, by_column @ typical, by_column @ (shares @ by_row))
        if table.cell_offset is not None:
            intercepts -= shares.astype(table.cell_offset.dtype) @ table.cell_offset
        return np.outer(intercepts / link.units, np.eye(1, link.covariates.shape[1]))

    def _stepper(self, problem: RidgeFactors, start: Array, *, refit: bool) -> QuasiNewton:
        if refit and self._dispersions is not None:
            return QuasiNewton(problem, start, partial(self._dispersions.improve, problem))
        return QuasiNewton(problem, start)

    def _fit_null(self, start: Array, *, refit: bool = True) -> Point:
        stepper = self._stepper(self._null, start, refit=refit)
        # Its own progress is the yardstick, as there is no simpler model to compare with.
        limits = Limits(_NULL_ITERATIONS, (self._limits.tol or 1e-6) / 10, self._limits.deadline)
        first = stepper.value
        iterate(stepper, limits, lambda value: first - value)
        return stepper.point

    def _problem(self, rank: int) -> RidgeFactors:
        return replace(self._null, rank=rank, highest_dtype=np.float64)

    def cold_starts(
        self, rank: int, n_starts: int, random: np.random.RandomState
    ) -> Iterator[Start]:
        """The leading directions first; then other choices from among a few more of them.

        Local minima mostly differ in which of several similar directions got a component.
        """
        width = rank
        while math.comb(width, rank) < n_starts:
            width += 1
        sized = (self._design.size_factor.shares > 0).astype(np.float64)
        scores, loadings = spectral_start(self._problem(width), sized, random)
        intercepts, coefficients = self._null.split(self._null_point.parameters)
        choices = sorted(combinations(range(width), rank), key=lambda chosen: chosen[::-1])
        for chosen in choices[:n_starts]:
            yield (
                np.hstack([scores[:, chosen], intercepts]),
                np.hstack([loadings[:, chosen], coefficients]),
            )

    def warm_start(
        self, rank: int, random: np.random.RandomState, loadings: Array, coefficients: Array
    ) -> Start:
        """Keep an earlier fit's columns and score these rows on them. New ones start small."""
        null, free = self._null, self._design.free_columns
        loadings = loadings[:, loadings.any(axis=0)][:, :rank]
        kept = loadings.shape[1]
        columns = np.hstack([0 * loadings, null.split(self._null_point.parameters)[1]])
        terms = np.linalg.lstsq(null.link.covariates, self._rows.link.covariates, rcond=None)[0]
        columns[free] = (np.hstack([loadings, coefficients @ terms.T]) / null.link.units[:, None])[
            free
        ]
        rows = self._rows.start(kept)
        everyone = np.arange(len(rows))
        rows = solve_rows(null.sweep, null.table, null.link, columns, self._alpha, rows, everyone)
        if kept == rank:
            return rows, columns
        added = (0.1 * side[:, kept:rank] for side in next(self.cold_starts(rank, 1, random)))
        rows, columns = (
            np.hstack([old[:, :kept], new, old[:, kept:]])
            for old, new in zip((rows, columns), added, strict=True)
        )
        return rows, columns

    def _yardstick(self, value: float) -> float:
        """What has been gained over the intercepts, or what is left to gain if that is less.

        One dominant component would otherwise make the others' gains look negligible.
        """
        return min(abs(self._null_point.value - value), abs(value - self._least_value))

    def _descend(
        self, starts: Iterable[Start], report: Report
    ) -> tuple[RidgeFactors, Array, Trace]:
        """Take each start most of the way down, and the best one to the end."""
        limits, yardstick = self._limits, self._yardstick
        trial = Limits(
            min(limits.max_iter, _TRIAL_ITERATIONS), max(limits.tol, _TRIAL_TOL), limits.deadline
        )
        best: tuple[RidgeFactors, QuasiNewton, Trace] | None = None
        for start in starts:
            problem = self._problem(self._null.link.rank(start[0]))
            # Among other families, a count column can win a component to itself, which drives
            # its dispersion to infinity. There it keeps the null model's, as a variance would.
            refit = all(block.family._takes_size_factor for block in problem.table.blocks)
            stepper = self._stepper(problem, problem.join(*start), refit=refit)
            trace = iterate(stepper, trial, yardstick, report)
            # The margin leaves the first start the winner among those that share its minimum.
            if best is None or trace.value < best[2].value - 10 * _TRIAL_TOL * yardstick(
                trace.value
            ):
                best = problem, stepper, trace
            if time.monotonic() >= limits.deadline:
                break
        assert best is not None
        problem, stepper, trace = best
        trace = iterate(stepper, limits, yardstick, report, trace)
        return problem, stepper.point.parameters, trace

    def run(self, starts: Iterable[Start], rotate: bool, report: Report) -> RidgeSolution:
        problem, parameters, trace = self._descend(starts, report)
        if problem.table is not self._null.table:
            # Deviances can be compared only at the same dispersion.
            self._null.table, self._null.constant = problem.table, problem.constant
            self._null_point = self._fit_null(self._null_point.parameters, refit=False)

        rows, columns = problem.split(problem.best_symmetry(parameters).parameters(parameters))
        self._centre_row_intercepts(problem, rows, columns)
        scores, loadings = rows[:, : problem.rank], columns[:, : problem.rank]
        scores[:], loadings[:] = principal_axes(scores, loadings, problem.weights, self._alpha)
        if rotate:
            rotation = varimax(scores, problem.weights)
            scores[:], loadings[:] = scores @ rotation, loadings @ rotation
        explained = explained_deviance(
            problem, rows, columns, self._null.split(self._null_point.parameters)
        )
        order = np.argsort(-explained, kind="stable")
        scores[:], loadings[:] = scores[:, order], loadings[:, order]
        columns = columns * problem.link.units[:, None]
        coefficients = columns[:, problem.rank :] @ self._whitening.T
        loadings = columns[:, : problem.rank]
        return RidgeSolution(
            rows,
            loadings,
            coefficients,
            [block.family for block in problem.table.blocks],
            explained[order],
            trace,
        )

    def _centre_row_intercepts(self, problem: RidgeFactors, rows: Array, columns: Array) -> None:
        """Free row intercepts can trade a shift with the columns'. Keep them near log(total)."""
        link, rank = problem.link, problem.rank
        shares = problem.weights / problem.weights.sum()
        shift = (link.covariates.T * shares) @ (rows[:, rank:] - self._rows.intercepts)
        rows[:, rank:] -= link.covariates @ shift
        columns[:, rank:] += link.row_intercept @ shift.T


def _starting_dtype(table: Table, design: Design) -> type:
    """float32, unless the table is small or has values that it would blur."""
    largest = max(block.cells.largest() for block in table.blocks)
    quadratic = table.per_column(lambda block: block.family._quadratic)
    far_from_zero = (quadratic * np.abs(design.column_means) / design.units).max() > 100
    small = table.shape[0] * table.shape[1] < _FLOAT32_CELLS
    odd_units = np.abs(np.log10(design.units)).max() > 5
    return np.float64 if small or far_from_zero or odd_units or largest > 1e5 else np.float32
