"""A whole fit of free factors under a ridge: the starts, the descent and the choice of axes."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import cast

import numpy as np

from anypca._data.partitioned import PartedCells
from anypca._data.table import Table
from anypca._factors.checkpoint import Checkpoint
from anypca._factors.deviance import row_constants
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import Baseline, Solution
from anypca._factors.row_newton import RowPrior, solve_rows
from anypca._factors.starts import spectral_start
from anypca._numerics.loop import Limits, Report, Trace, best_of
from anypca._numerics.principal_axes import principal_axes, varimax
from anypca._numerics.quasi_newton import QuasiNewton
from anypca._types import Array
from anypca.families import Family

Start = tuple[Array, Array]  # the rows' and the columns' parameters


def _where_the_cells_are(table: Table) -> Callable[[Array], Array]:
    if any(block.cells.on_cpu or isinstance(block.cells, PartedCells) for block in table.blocks):
        return np.asarray
    from anypca._device.array import on_device  # PyTorch is optional, and slow to import

    return on_device


@dataclass(frozen=True)
class RidgeFit:
    baseline: Baseline
    alpha: float

    def cold_starts(
        self, rank: int, n_starts: int, random: np.random.RandomState
    ) -> Iterator[Start]:
        """The leading directions first; then other choices from among a few more of them.

        Local minima mostly differ in which of several similar directions got a component.
        """
        width = rank
        while math.comb(width, rank) < n_starts:
            width += 1
        sized = (self.baseline.design.size_factor.shares > 0).astype(np.float64)
        scores, loadings = spectral_start(self.baseline.problem(width, self.alpha), sized, random)
        intercepts, coefficients = self.baseline.parameters
        choices = sorted(combinations(range(width), rank), key=lambda chosen: chosen[::-1])
        starts = [
            (np.hstack([scores[:, own], intercepts]), np.hstack([loadings[:, own], coefficients]))
            for own in choices[:n_starts]
        ]
        del scores  # a paused generator would hold it throughout the fit
        while starts:
            yield starts.pop(0)

    def warm_start(
        self, rank: int, random: np.random.RandomState, earlier: Array, size: float = 0.1
    ) -> Start:
        """Keep an earlier fit's columns and score these rows on them. ``size`` scales new ones."""
        problem = self.baseline.problem(rank, self.alpha)
        loadings, coefficients = np.hsplit(earlier, [-problem.link.covariates.shape[1]])
        loadings = loadings[:, loadings.any(axis=0)][:, :rank]
        kept, columns = loadings.shape[1], np.hstack([loadings, coefficients])
        rows, prior = self.baseline.rows.start(kept), RowPrior(self.alpha * np.eye(kept))
        everyone = np.arange(len(rows))
        rows = solve_rows(
            problem.sweep, problem.table, problem.link, columns, prior, rows, everyone
        )
        if kept == rank:
            return rows, columns
        added = (size * side[:, kept:rank] for side in next(self.cold_starts(rank, 1, random)))
        rows, columns = (
            np.hstack([old[:, :kept], new, old[:, kept:]])
            for old, new in zip((rows, columns), added, strict=True)
        )
        return rows, columns

    def descend(
        self,
        starts: Iterable[Start],
        limits: Limits,
        report: Report,
        checkpoint: Checkpoint | None = None,
    ) -> tuple[RidgeFactors, Array, Trace]:
        """With a ``checkpoint`` that holds a fit, the starts are not used."""
        move = _where_the_cells_are(self.baseline.rows.table)

        def stepper(start: Start, saved: dict[int, Family] | None = None) -> QuasiNewton:
            problem = self.baseline.problem(self.baseline.rows.link.rank(start[0]), self.alpha)
            if saved:  # the dispersions that an earlier run had reached
                families = [saved.get(k, own.family) for k, own in enumerate(problem.table.blocks)]
                problem.table = problem.table.with_families(families)
                problem.constant = float(problem.weights @ row_constants(problem.table))
            # Among other families, a count column can win a component to itself, which drives
            # its dispersion to infinity. There it keeps the null model's, as a variance would.
            refit = all(block.family._takes_size_factor for block in problem.table.blocks)
            parameters = move(problem.join(*start))
            return self.baseline.stepper(problem.with_rows_moved(move), parameters, refit=refit)

        yardstick = self.baseline.yardstick
        if checkpoint is None:
            best, trace = best_of(map(stepper, starts), limits, yardstick, report)
        else:
            best, trace = checkpoint.descend(stepper, starts, limits, yardstick, report)
        problem = cast(RidgeFactors, best.problem).with_rows_moved(np.asarray)
        return problem, np.asarray(best.point.parameters), trace

    def solution(
        self, problem: RidgeFactors, parameters: Array, trace: Trace, rotate: bool
    ) -> Solution:
        rows, columns = problem.split(problem.best_symmetry(parameters).parameters(parameters))
        self.baseline.centre_row_intercepts(problem, rows, columns)
        scores, loadings = rows[:, : problem.rank], columns[:, : problem.rank]
        scores[:], loadings[:] = principal_axes(scores, loadings, problem.weights, self.alpha)
        if rotate:
            rotation = varimax(scores, problem.weights)
            scores[:], loadings[:] = scores @ rotation, loadings @ rotation
        return self.baseline.solution(problem, rows, columns, trace)
