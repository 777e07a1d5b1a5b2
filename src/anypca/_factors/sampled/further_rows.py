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
from anypca._factors.sampled.descent import STRIDE, SampledDescent
from anypca._factors.sampled.momentum import Momentum
from anypca._factors.sampled.rates import row_rates, thinned
from anypca._factors.sampled.scoring import SampledRows
from anypca._factors.side import Side, link_variance
from anypca._numerics.block_curvature import MomentBlocks
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family

_ROUGH_GAIN = 20  # in nats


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
    momentum: Momentum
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
    def of(cls, descent: SampledDescent, whitening: Array, row_weight: float) -> Self:
        """Each of the descent's rows stood for so many, and from now on stands for itself."""
        likelihood, momentum = descent.likelihood, copy(descent.columns)
        momentum.sums, momentum.gram = momentum.sums / row_weight, momentum.gram / row_weight
        return cls(
            descent.factors.columns,
            momentum,
            descent.rows.precision,
            likelihood.table.families,
            whitening,
            descent.means,
            descent.column_rates,
            descent.phase,
            likelihood.dtype,
            momentum.precision,
            1 / row_weight,
            1 / row_weight / len(descent.factors.rows),
        )

    def posteriors(self, sweep: Sweep, rows: Rows, *, roughly: bool = False) -> Side:
        rows = self.as_fitted(rows)
        columns = self.momentum.posteriors(rows.link.right(self.parameters))
        problems = SampledRows.of(sweep, rows, columns, self.row_precision, self.means)
        if roughly:
            problems = replace(
                problems, stages=(problems.stages[0]._replace(last_gain=_ROUGH_GAIN),)
            )
        return problems.posteriors(rows.start(columns.form.rank), rows.informative)

    def as_fitted(self, rows: Rows) -> Rows:
        table = rows.table.with_families(self.families)
        return replace(rows, table=table).with_terms(self.whitening)

    def sums(self, sweep: Sweep, rows: Rows, weights: Array, number: int) -> ColumnSums:
        """A batch's ``number`` decides which of its zeros are drawn."""
        posteriors = self.posteriors(sweep, rows)
        rows = self.as_fitted(rows)
        weights = weights[:, None]
        columns = self.momentum.posteriors(rows.link.right(self.parameters))
        design = np.hstack([posteriors.factors, rows.link.covariates])
        blocks = MomentBlocks(design.astype(self.dtype), columns.form.rank)
        rates = 2 * row_rates(rows.table.row_totals(), self.means, posteriors.factors)
        thin = weights * np.hstack([blocks.thin, posteriors.covariances])
        sample = Sample(rates, self.column_rates, (self.phase + (number + 1) * STRIDE) % 1)
        swept = sweep(
            thinned(rows.table, sample),
            rows.link.left(posteriors.means),
            columns.means,
            gradient=Products(for_columns=weights * design),
            curvature=Products(np.ones((len(self.parameters), 1)), thin),
            dtype=self.dtype,
            variance=link_variance(posteriors, columns),
        )
        masses, curvature = swept.curvature
        gram, units = blocks.gram(weights * masses), rows.link.units[:, None].astype(self.dtype)
        gradient = units * swept.gradient.for_columns
        return ColumnSums(len(weights), gradient, units**2 * curvature, gram)

    def after(self, sums: ColumnSums) -> Self:
        if not sums.n_rows:
            return self
        momentum, parameters, rank = copy(self.momentum), self.parameters.copy(), len(self.ridge)
        added = min(sums.n_rows * self.row_share, 1 - self.ridge_share)
        momentum.precision = self.ridge * (self.ridge_share + added)
        gradient = np.array(sums.gradient)
        gradient[:, :rank] += self.ridge * added * parameters[:, :rank]
        momentum.absorb(parameters, gradient, np.asarray(sums.curvature), np.asarray(sums.gram))
        return replace(
            self, parameters=parameters, momentum=momentum, ridge_share=self.ridge_share + added
        )
