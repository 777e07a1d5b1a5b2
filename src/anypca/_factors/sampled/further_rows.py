"""Columns that were fitted on a sample of the rows meet further rows, once.

Each batch is scored, and leaves sums for the columns. Those give a Newton step with the curvature
of all rows so far, as in recursive least squares. No row's state is kept.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.design import Rows
from anypca._data.thinned import Sample
from anypca._factors.factors import Factors
from anypca._factors.sampled.descent import STRIDE, SampledDescent, link_variance
from anypca._factors.sampled.rates import row_rates, thinned
from anypca._factors.sampled.scoring import SampledRows
from anypca._factors.sampled.side import Side
from anypca._numerics.block_curvature import MomentBlocks
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family


@dataclass(frozen=True)
class ColumnSums:
    """What some rows say about the columns. Without any, it is zero."""

    n_rows: int = 0
    gradient: Array | float = 0.0
    curvature: Array | float = 0.0
    gram: Array | float = 0.0

    def __add__(self, other: "ColumnSums") -> "ColumnSums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return ColumnSums(*(mine + theirs for mine, theirs in pairs))


@dataclass(frozen=True)
class FittedColumns:
    """All that a batch needs, and nothing that grows with the rows."""

    parameters: Array
    side: Side
    row_precision: Array
    families: list[Family]
    whitening: Array
    means: Array
    column_rates: Array
    phase: float
    dtype: DTypeLike
    # A ridge is shared out among the rows: how much of it is taken, and how much a row takes.
    ridge: Array
    ridge_share: float
    row_share: float

    @classmethod
    def of(cls, descent: SampledDescent, whitening: Array, stood_for: float) -> Self:
        """Each of the descent's rows stood for so many, and from now on stands for itself."""
        own, side = descent.likelihood, copy(descent.columns)
        side.sums, side.gram = side.sums / stood_for, side.gram / stood_for
        return cls(
            descent.factors.columns,
            side,
            descent.rows.precision,
            own.table.families,
            whitening,
            descent.means,
            descent.column_rates,
            descent.phase,
            own.dtype,
            side.precision,
            1 / stood_for,
            1 / stood_for / len(descent.factors.rows),
        )

    def posteriors(self, sweep: Sweep, rows: Rows) -> tuple[Array, Array]:
        rows = self._as_fitted(rows)
        prior = self.row_precision, self.side.variances
        solver = SampledRows.of(sweep, rows, self.parameters, *prior, self.means)
        return solver.posteriors(rows.start(len(self.row_precision)), rows.informative)

    def _as_fitted(self, rows: Rows) -> Rows:
        table = rows.table.with_families(self.families)
        return replace(rows, table=table).with_terms(self.whitening)

    def sums(self, sweep: Sweep, rows: Rows, weights: Array, number: int) -> ColumnSums:
        """A batch's ``number`` decides which of its zeros are drawn."""
        parameters, variances = self.posteriors(sweep, rows)
        rows, weights = self._as_fitted(rows), weights[:, None]
        factors = Factors(parameters, self.parameters, len(self.row_precision))
        design = np.hstack([factors.scores, rows.link.covariates])
        blocks = MomentBlocks(design.astype(self.dtype), factors.rank)
        rates = 2 * row_rates(rows.table.row_totals(), self.means, factors.scores)
        sample = Sample(rates, self.column_rates, (self.phase + (number + 1) * STRIDE) % 1)
        swept = sweep(
            thinned(rows.table, sample),
            rows.link.left(parameters),
            rows.link.right(self.parameters),
            gradient=Products(for_columns=weights * design),
            curvature=Products(
                np.ones((len(self.parameters), 1)), weights * np.hstack([blocks.thin, variances])
            ),
            dtype=self.dtype,
            variance=link_variance(factors, variances, self.side.variances),
        )
        masses, curvature = swept.curvature
        gram = blocks.gram(weights * masses)
        return ColumnSums(len(weights), swept.gradient.for_columns, curvature, gram)

    def after(self, sums: ColumnSums) -> Self:
        if not sums.n_rows:
            return self
        side, parameters, rank = copy(self.side), self.parameters.copy(), len(self.ridge)
        added = min(sums.n_rows * self.row_share, 1 - self.ridge_share)
        side.precision = self.ridge * (self.ridge_share + added)
        gradient = np.array(sums.gradient)
        gradient[:, :rank] += self.ridge * added * parameters[:, :rank]
        side.absorb(parameters, gradient, np.asarray(sums.curvature), np.asarray(sums.gram))
        return replace(self, parameters=parameters, side=side, ridge_share=self.ridge_share + added)
