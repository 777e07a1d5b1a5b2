"""A whole fit of free factors under a ridge: the starts, the descent and the choice of axes."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import cast

import numpy as np

from anypca._data.partitioned import PartitionedCells
from anypca._data.table import Table
from anypca._factors.checkpoint import Checkpoint
from anypca._factors.deviance import row_constants
from anypca._factors.likelihood import RidgeFactors
from anypca._factors.null_model import NullModel, Solution
from anypca._factors.row_newton import RowPrior, solve_rows
from anypca._factors.starts import spectral_start
from anypca._numerics.loop import Limits, Report, Trace, best_of
from anypca._numerics.principal_axes import principal_axes, varimax
from anypca._numerics.quasi_newton import QuasiNewton
from anypca._types import Array
from anypca.families import Family

Start = tuple[Array, Array]  # the rows' and the columns' parameters


def _where_the_cells_are(table: Table) -> Callable[[Array], Array]:
    if any(
        block.cells.on_cpu or isinstance(block.cells, PartitionedCells) for block in table.blocks
    ):
        return np.asarray
    from anypca._device.array import on_device  # PyTorch is optional, and slow to import

    return on_device


@dataclass(frozen=True)
class RidgeFit:
    null_model: NullModel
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
        sized = (self.null_model.design.size_factor.shares > 0).astype(np.float64)
        scores, loadings = spectral_start(
            self.null_model.likelihood(width, self.alpha), sized, random
        )
        intercepts, coefficients = self.null_model.parameters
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
        likelihood = self.null_model.likelihood(rank, self.alpha)
        loadings, coefficients = np.hsplit(earlier, [-likelihood.link.covariates.shape[1]])
        loadings = loadings[:, loadings.any(axis=0)][:, :rank]
        kept, columns = loadings.shape[1], np.hstack([loadings, coefficients])
        rows, prior = self.null_model.rows.start(kept), RowPrior(self.alpha * np.eye(kept))
        everyone = np.arange(len(rows))
        rows = solve_rows(
            likelihood.sweep, likelihood.table, likelihood.link, columns, prior, rows, everyone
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
        move = _where_the_cells_are(self.null_model.rows.table)

        def stepper(start: Start, saved: dict[int, Family] | None = None) -> QuasiNewton:
            likelihood = self.null_model.likelihood(
                self.null_model.rows.link.rank(start[0]), self.alpha
            )
            if saved:  # the dispersions that an earlier run had reached
                families = [
                    saved.get(k, own.family) for k, own in enumerate(likelihood.table.blocks)
                ]
                likelihood.table = likelihood.table.with_families(families)
                likelihood.constant = float(likelihood.weights @ row_constants(likelihood.table))
            # Among other families, a count column can win a component to itself, which drives
            # its dispersion to infinity. There it keeps the null model's, as a variance would.
            refit = all(block.family._takes_size_factor for block in likelihood.table.blocks)
            parameters = move(likelihood.join(*start))
            return self.null_model.stepper(
                likelihood.with_rows_moved(move), parameters, refit=refit
            )

        gain_scale = self.null_model.gain_scale
        if checkpoint is None:
            best, trace = best_of(map(stepper, starts), limits, gain_scale, report)
        else:
            best, trace = checkpoint.descend(stepper, starts, limits, gain_scale, report)
        likelihood = cast(RidgeFactors, best.objective).with_rows_moved(np.asarray)
        return likelihood, np.asarray(best.point.parameters), trace

    def solution(
        self, likelihood: RidgeFactors, parameters: Array, trace: Trace, rotate: bool
    ) -> Solution:
        rows, columns = likelihood.split(
            likelihood.best_symmetry(parameters).parameters(parameters)
        )
        self.null_model.centre_row_intercepts(likelihood, rows, columns)
        scores, loadings = rows[:, : likelihood.rank], columns[:, : likelihood.rank]
        scores[:], loadings[:] = principal_axes(scores, loadings, likelihood.weights, self.alpha)
        if rotate:
            rotation = varimax(scores, likelihood.weights)
            scores[:], loadings[:] = scores @ rotation, loadings @ rotation
        return self.null_model.solution(likelihood, rows, columns, trace)
