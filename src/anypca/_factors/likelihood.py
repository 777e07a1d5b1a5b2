"""How well factors fit the data: the loss, its gradient and its curvature. It knows no prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.table import Block, Link, Table
from anypca._factors.factors import Factors
from anypca._factors.plan.sizes import MAX_EXACT_WORK
from anypca._factors.side import Side, SideTerms, link_variance
from anypca._numerics.block_curvature import Blocks, ExactBlocks, MomentBlocks, Solver
from anypca._numerics.quasi_newton import Point
from anypca._sweep.request import NO_PRODUCTS, LinkVariance, Products, Swept
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family

# How far one step may move a row or a column, since an exponential soon leaves its parabola.
_STEP_RADIUS = 0.5


@dataclass(kw_only=True)
class Likelihood:
    """The weighted negative log-likelihood of factors of any rank.

    A fit raises its precision and refits its families in place, so each fit takes its own copy.
    """

    sweep: Sweep
    table: Table
    link: Link
    weights: Array  # of the rows, all positive
    free_columns: Array  # the others keep their parameters
    constant: float = 0.0  # the terms that do not depend on the link
    dtype: DTypeLike = np.float64  # of the sweeps
    highest_dtype: DTypeLike = np.float64

    def with_families(self, families: list[Family]) -> Self:
        table = self.table.with_families(families)
        return replace(self, table=table, constant=float(self.weights @ table.row_constants()))

    def with_rows_moved(self, move: Callable[[Array], Array]) -> Self:
        """With every array that has a value per row on the GPU, or back on the host."""
        link = self.link
        link = replace(link, covariates=move(link.covariates), offset_rows=move(link.offset_rows))
        return replace(self, link=link, weights=move(self.weights))

    def designs(self, factors: Factors) -> Products:
        """What the rows' parameters are multiplied by, and what the columns' are."""
        return Products(
            for_rows=self.link.right(factors.columns)[:, : factors.rows.shape[1]],
            for_columns=np.hstack([factors.scores, self.link.covariates]),
        )

    def value(self, factors: Factors) -> float:
        return float(self.weights @ self.swept(factors).row_loss + self.constant)

    def measure(
        self, factors: Factors, thin: Products = NO_PRODUCTS
    ) -> tuple[Point[Factors], Products]:
        """Returns the value and the gradient, and the curvature's thin products."""
        point, by_row, by_column = self.expected(*factors.point_masses(), thin)
        return point, Products(by_row.extra_sums, by_column.extra_sums)

    @np.errstate(all="ignore")  # a line search rejects the steps that overflow
    def expected(
        self, rows: Side, columns: Side, extra: Products = NO_PRODUCTS
    ) -> tuple[Point[Factors], SideTerms, SideTerms]:
        """Returns the loss's mean over both sides' posteriors, and its slopes in each side's.

        The same sweep multiplies the curvature with the ``extra`` thin matrices.
        """
        factors = Factors(rows.means, columns.means, rows.form.rank)
        right = columns.in_link(self.link)
        thin = right.thin(rows.form, extra.for_rows), rows.thin(columns.form, extra.for_columns)
        swept = self.swept(
            factors, self.designs(factors), Products(*thin), link_variance(rows, right)
        )
        by_row = SideTerms.of(rows, columns.form, swept.gradient.for_rows, swept.curvature.for_rows)
        slopes = self.link.units[:, None] * swept.gradient.for_columns
        by_column = SideTerms.of(columns, rows.form, slopes, swept.curvature.for_columns)
        gradient = Factors(by_row.gradients, by_column.gradients, factors.rank)
        gradient.rows *= self.weights[:, None]
        gradient.columns *= self.free_columns[:, None]
        value = float(self.weights @ swept.row_loss + self.constant)
        return Point(factors, value, gradient, swept.error(self.weights)), by_row, by_column

    def variance(self, rows: Side, columns: Side) -> LinkVariance | None:
        return link_variance(rows, columns.in_link(self.link))

    def curvature(self, factors: Factors, thin: Products) -> Products:
        return self.swept(factors, curvature=thin).curvature

    def swept(
        self,
        factors: Factors,
        gradient: Products = NO_PRODUCTS,
        curvature: Products = NO_PRODUCTS,
        variance: LinkVariance | None = None,
    ) -> Swept:
        """The columns' sums are weighted, and their curvatures are in the columns' own units."""
        if (self.weights != 1).any():
            gradient, curvature = (
                Products(for_rows, None if thin is None else self.weights[:, None] * thin)
                for for_rows, thin in (gradient, curvature)
            )
        left, right = self.link.left(factors.rows), self.link.right(factors.columns)
        swept = self.sweep(
            self.table,
            left,
            right,
            gradient=gradient,
            curvature=curvature,
            dtype=self.dtype,
            variance=variance,
        )
        with np.errstate(all="ignore"):
            swept.curvature.for_columns[:] *= (self.link.units**2)[:, None].astype(self.dtype)
        return swept

    def column_sums(
        self, factors: Factors, block: Block, variance: LinkVariance | None = None
    ) -> tuple[Array, Array]:
        """The weighted sums of a block's two derivatives. Its family may be any stand-in."""
        weights = Products(for_columns=self.weights[:, None])
        swept = self.sweep(
            self.table.alone(block),
            self.link.left(factors.rows),
            self.link.right(factors.columns)[block.columns],
            gradient=weights,
            curvature=weights,
            dtype=self.dtype,
            variance=variance and variance._replace(right=variance.right[block.columns]),
        )
        first, second = swept.gradient.for_columns, swept.curvature.for_columns
        return np.asarray(first[:, 0]), np.asarray(second[:, 0])

    def blocks(self, design: Array, rank: int, most_exact_work: float = MAX_EXACT_WORK) -> Blocks:
        """The form in which one side's Hessians are worth measuring."""
        n_rows, n_columns = self.table.shape
        size = rank + self.link.covariates.shape[1]
        # Narrow tables spend more on factorising each row's Hessian than on forming it.
        work = (n_rows * n_columns + 20 * size * (n_rows + n_columns)) * size**2
        if work <= most_exact_work or not rank:
            return ExactBlocks(design)
        return MomentBlocks(design.astype(self.dtype), rank)

    def row_solver(self, blocks: Blocks, sums: Products, precisions: Array) -> Solver:
        """Inverts the rows' Hessians, with a prior's ``precisions`` added to the scores'."""
        masses = sums.for_columns[:, :1] / self.link.units[:, None] ** 2
        solve = blocks.solver(sums.for_rows, precisions, self.weights, masses)
        return lambda targets: solve(targets / self.weights[:, None])

    def column_solver(self, blocks: Blocks, sums: Products, precisions: Array) -> Solver:
        """The same for the columns. Those that are not free get no step."""
        masses, ones = sums.for_rows[:, :1] * self.weights[:, None], np.ones(len(sums.for_columns))
        solve = blocks.solver(sums.for_columns, precisions, ones, masses)
        return lambda targets: solve(targets) * self.free_columns[:, None]

    def limit_step(self, factors: Factors, step: Factors) -> Factors:
        """Shorten each row's and each column's part on its own, in place."""
        if self.table.is_quadratic:
            return step
        for now, change in ((factors.scores, step.rows), (factors.loadings, step.columns)):
            # The radius grows with the factors, so that large ones are reached in few steps.
            radii = _STEP_RADIUS * np.sqrt(1 + np.einsum("ij,ij->i", now, now) / 16)
            lengths = np.sqrt(np.einsum("ij,ij->i", change, change))
            change /= np.maximum(1, lengths / radii)[:, None]
        return step

    def raise_precision(self) -> bool:
        raised = np.dtype(self.dtype) != np.dtype(self.highest_dtype)
        self.dtype = self.highest_dtype
        return raised
