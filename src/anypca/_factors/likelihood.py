"""The objective of free scores and loadings under a ridge, as one vector problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.link import Link
from anypca._data.table import Table
from anypca._factors.balance import Balance
from anypca._numerics.block_curvature import Blocks, ExactBlocks, MomentBlocks, Solver
from anypca._numerics.quasi_newton import Point, Preconditioner
from anypca._sweep.request import NO_PRODUCTS, Products, Swept
from anypca._sweep.sweep import Sweep
from anypca._types import Array

# Exact Hessians cost cells x parameters squared. Up to this, they are cheap enough to always pay.
_MOST_EXACT_WORK = 5e8
# How far one step may move a row or a column, since an exponential soon leaves its parabola.
_STEP_RADIUS = 0.5
_RELATIVE_NOISE = {np.dtype(np.float32): 1e-8, np.dtype(np.float64): 1e-15}


@dataclass
class RidgeFactors:
    """Weighted negative log-likelihood + alpha / 2 (weighted |scores|^2 + |loadings|^2)."""

    sweep: Sweep
    table: Table
    link: Link
    weights: Array  # all positive
    free_columns: Array  # the others keep their parameters
    rank: int
    alpha: float
    constant: float
    dtype: DTypeLike
    highest_dtype: DTypeLike = np.float64

    def with_rows_moved(self, move: Callable[[Array], Array]) -> "RidgeFactors":
        """With every array that has a value per row on the GPU, or back on the host."""
        link = self.link
        link = replace(link, covariates=move(link.covariates), offset_rows=move(link.offset_rows))
        return replace(self, link=link, weights=move(self.weights))

    def split(self, vector: Array) -> tuple[Array, Array]:
        """Views of the rows' and the columns' parameters."""
        n_rows, n_columns = self.table.shape
        per_row = self.rank + self.link.row_intercept.shape[1]
        rows, columns = vector[: n_rows * per_row], vector[n_rows * per_row :]
        return rows.reshape(n_rows, per_row), columns.reshape(n_columns, -1)

    @staticmethod
    def join(rows: Array, columns: Array) -> Array:
        return np.concatenate([rows.ravel(), columns.ravel()], dtype=np.float64)

    def ridge_gradient(self, parameters: Array) -> Array:
        gradient = self.alpha * parameters
        rows, columns = self.split(gradient)
        rows *= self.weights[:, None]
        rows[:, self.rank :] = columns[:, self.rank :] = 0
        return gradient

    def designs(self, parameters: Array) -> tuple[Array, Array]:
        """What the rows' parameters are multiplied by, and what the columns' are."""
        rows, columns = self.split(parameters)
        return (
            self.link.right(columns)[:, : rows.shape[1]],
            np.hstack([rows[:, : self.rank], self.link.covariates]),
        )

    def evaluate(self, parameters: Array, *, curvature: bool) -> Point:
        if not curvature:
            return self.measure(parameters)[0]
        for_rows, for_columns = map(self.blocks, self.designs(parameters))
        point, sums = self.measure(parameters, Products(for_rows.thin, for_columns.thin))
        del for_rows.thin, for_columns.thin  # the largest arrays of a long table's fit
        return replace(point, preconditioner=self._inverse(for_rows, for_columns, sums))

    def measure(self, parameters: Array, thin: Products = NO_PRODUCTS) -> tuple[Point, Products]:
        """Also returns the curvature's products. The columns' are weighted, and in their units."""
        swept = self._swept(parameters, Products(*self.designs(parameters)), thin)
        with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
            gradient = self.ridge_gradient(parameters)
            ridge = parameters @ gradient / 2
            by_row, by_column = self.split(gradient)
            by_row += self.weights[:, None] * swept.gradient.for_rows
            by_column += (self.link.units * self.free_columns)[:, None] * swept.gradient.for_columns
            value = float(self.weights @ swept.row_loss + ridge + self.constant)
            size = float(self.weights @ np.abs(swept.row_loss) + ridge)
        return Point(parameters, value, gradient, self.rounding(size)), swept.curvature

    def rounding(self, size: float) -> float:
        """The error in a sum of losses whose absolute values add up to this."""
        return _RELATIVE_NOISE[np.dtype(self.dtype)] * size

    def curvature(self, parameters: Array, thin: Products) -> Products:
        return self._swept(parameters, NO_PRODUCTS, thin).curvature

    def _swept(self, parameters: Array, gradient: Products, curvature: Products) -> Swept:
        rows, columns = self.split(parameters)
        if (self.weights != 1).any():
            gradient, curvature = (
                Products(
                    for_rows, None if for_columns is None else self.weights[:, None] * for_columns
                )
                for for_rows, for_columns in (gradient, curvature)
            )
        left, right = self.link.left(rows), self.link.right(columns)
        swept = self.sweep(
            self.table, left, right, gradient=gradient, curvature=curvature, dtype=self.dtype
        )
        with np.errstate(all="ignore"):
            swept.curvature.for_columns[:] *= (self.link.units**2)[:, None].astype(self.dtype)
        return swept

    def blocks(self, design: Array, most_exact_work: float = _MOST_EXACT_WORK) -> Blocks:
        n_rows, n_columns = self.table.shape
        size = self.rank + self.link.covariates.shape[1]
        # Narrow tables spend more on factorising each row's Hessian than on forming it.
        work = (n_rows * n_columns + 20 * size * (n_rows + n_columns)) * size**2
        if work <= most_exact_work or not self.rank:
            return ExactBlocks(design)
        return MomentBlocks(design.astype(self.dtype), self.rank)

    def row_solver(self, blocks: Blocks, sums: Products, ridge: Array) -> Solver:
        masses = sums.for_columns[:, :1] / self.link.units[:, None] ** 2
        solve = blocks.solver(sums.for_rows, ridge, self.weights, masses)
        return lambda targets: solve(targets / self.weights[:, None])

    def _inverse(self, for_rows: Blocks, for_columns: Blocks, sums: Products) -> Preconditioner:
        """Built on first use, so that a rejected step does not pay for it."""
        solvers: list[Solver] = []

        def precondition(vector: Array) -> Array:
            if not solvers:
                ridge, ones = np.full(self.rank, self.alpha), np.ones(len(sums.for_columns))
                masses = sums.for_rows[:, :1] * self.weights[:, None]
                solvers.append(self.row_solver(for_rows, sums, ridge))
                solvers.append(for_columns.solver(sums.for_columns, ridge, ones, masses))
            rows, columns = self.split(vector)
            return self.join(
                solvers[0](rows),
                solvers[1](columns) * self.free_columns[:, None],
            )

        return precondition

    def limit_step(self, parameters: Array, step: Array) -> Array:
        if self.table.is_quadratic:
            return step
        for now, change in zip(self.split(parameters), self.split(step), strict=True):
            factors = now[:, : self.rank]
            # The radius grows with the factors, so that large ones are reached in few steps.
            radius = _STEP_RADIUS * np.sqrt(1 + np.einsum("ij,ij->i", factors, factors) / 16)
            change /= np.maximum(1, np.sqrt(np.einsum("ij,ij->i", change, change)) / radius)[
                :, None
            ]
        return step

    def best_symmetry(self, parameters: Array) -> Balance:
        return Balance(self, parameters)

    def raise_precision(self) -> bool:
        raised = np.dtype(self.dtype) != np.dtype(self.highest_dtype)
        self.dtype = self.highest_dtype
        return raised
