"""The objective of free scores and loadings under a ridge, as one vector problem."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.link import Link
from anypca._data.table import Table
from anypca._solvers.balance import Balance
from anypca._solvers.block_curvature import ExactBlocks, MomentBlocks
from anypca._solvers.quasi_newton import Point, Preconditioner
from anypca._sweep.cpu import Sweep
from anypca._sweep.request import NO_PRODUCTS, Products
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

    def evaluate(self, parameters: Array, *, curvature: bool) -> Point:
        rows, columns = self.split(parameters)
        left, right = self.link.left(rows), self.link.right(columns)
        # What each side's parameters are multiplied by.
        row_design = right[:, : rows.shape[1]]
        column_design = np.hstack([rows[:, : self.rank], self.link.covariates])
        blocks = self._blocks(row_design, column_design) if curvature else None
        weights = self.weights[:, None]
        swept = self.sweep(
            self.table,
            left,
            right,
            gradient=Products(row_design, weights * column_design),
            curvature=Products(blocks[0].thin, weights * blocks[1].thin) if blocks else NO_PRODUCTS,
            dtype=self.dtype,
        )
        with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
            gradient = self.ridge_gradient(parameters)
            ridge = parameters @ gradient / 2
            by_row, by_column = self.split(gradient)
            by_row += weights * swept.gradient.for_rows
            by_column += (self.link.units * self.free_columns)[:, None] * swept.gradient.for_columns
            value = float(self.weights @ swept.row_loss + ridge + self.constant)
            size = float(self.weights @ np.abs(swept.row_loss) + ridge)
        noise = _RELATIVE_NOISE[np.dtype(self.dtype)] * size
        if blocks is None:
            return Point(parameters, value, gradient, noise)
        return Point(parameters, value, gradient, noise, self._inverse(blocks, swept.curvature))

    def _blocks(
        self, row_design: Array, column_design: Array
    ) -> list[ExactBlocks] | list[MomentBlocks]:
        n_rows, n_columns = self.table.shape
        designs = row_design, column_design
        size = column_design.shape[1]
        # Narrow tables spend more on factorising each row's Hessian than on forming it.
        if (
            n_rows * n_columns + 20 * size * (n_rows + n_columns)
        ) * size**2 <= _MOST_EXACT_WORK or not self.rank:
            return [ExactBlocks(design, self.rank, self.alpha) for design in designs]
        return [
            MomentBlocks(design.astype(self.dtype), self.rank, self.alpha) for design in designs
        ]

    def _inverse(
        self, blocks: list[ExactBlocks] | list[MomentBlocks], sums: Products
    ) -> Preconditioner:
        """Built on first use, so that a rejected step does not pay for it."""
        solvers: list[Preconditioner] = []

        def precondition(vector: Array) -> Array:
            if not solvers:
                column_sums = sums.for_columns * (self.link.units**2)[:, None].astype(self.dtype)
                solvers.append(blocks[0].solver(sums.for_rows, self.weights, sums.for_columns))
                solvers.append(
                    blocks[1].solver(
                        column_sums,
                        np.ones(len(column_sums)),
                        sums.for_rows * self.weights[:, None],
                    )
                )
            rows, columns = self.split(vector)
            return self.join(
                solvers[0](rows / self.weights[:, None]),
                solvers[1](columns) * self.free_columns[:, None],
            )

        return precondition

    def limit_step(self, parameters: Array, step: Array) -> Array:
        if all(block.family._quadratic for block in self.table.blocks):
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
