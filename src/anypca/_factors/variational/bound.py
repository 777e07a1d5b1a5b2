"""Minus the ELBO, in every row's posterior and every column's parameters at once."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from anypca._data.table import Link
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.variational.covariance import CovarianceForm, Full
from anypca._factors.variational.priors import ScorePrior
from anypca._factors.variational.rows import RowBounds, Terms
from anypca._numerics.block_curvature import (
    Blocks,
    ExactBlocks,
    Solver,
    hessians_from_pairs,
    inverse_of,
)
from anypca._numerics.quasi_newton import Point, Preconditioner, Unconstrained, pack, unpack
from anypca._sweep.request import Products, rounding_error
from anypca._types import Array

_STRETCH_RADIUS = 0.3
_HELD = 1e12  # a precision that keeps a loading where it is


@dataclass(frozen=True)
class Reparametrisation:
    """Surplus parameters for the changes of coordinates that leave the link as it is.

    Only the prior and the posteriors' spreads resist these, so they are curved, and far flatter
    than any row's or column's Hessian suggests. With parameters of their own they take few steps.
    """

    link: Link
    stretch: Array  # multiplies the scores
    shift: Array  # of the scores, per covariate
    common: Array  # a shift of all loadings, per free row intercept

    @cached_property
    def maps(self) -> tuple[Array, Array]:
        """The linear parts, for the rows' parameters and for the columns'."""
        rank = len(self.stretch)
        for_rows, for_columns = np.eye(rank + self.common.shape[1]), np.eye(rank + len(self.shift))
        for_rows[:rank] = np.hstack([self.stretch, -self.stretch @ self.common])
        for_columns[:rank] = np.hstack([np.linalg.inv(self.stretch).T, -self.shift.T])
        return for_rows, for_columns

    def _shifted(self, rows: Array) -> Array:
        shifted = rows.copy()
        shifted[:, : len(self.stretch)] += self.link.covariates @ self.shift
        return shifted

    def apply(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        columns = columns @ self.maps[1]
        columns[:, : len(self.stretch)] += self.link.row_intercept @ self.common.T
        return self._shifted(rows) @ self.maps[0], columns

    def pull_back(
        self, rows: Array, columns: Array, by_row: Array, by_column: Array
    ) -> list[Array]:
        """From the gradient after `apply`, those of the rows, the columns and the three parts."""
        rank, (for_rows, for_columns) = len(self.stretch), self.maps
        of_row_map = self._shifted(rows)[:, :rank].T @ by_row
        of_column_map, inverse = columns[:, :rank].T @ by_column, for_columns[:rank, :rank]
        by_row = by_row @ for_rows.T
        return [
            by_row,
            by_column @ for_columns.T,
            of_row_map[:, :rank]
            - of_row_map[:, rank:] @ self.common.T
            - inverse @ of_column_map[:, :rank].T @ inverse,
            self.link.covariates.T @ by_row[:, :rank] - of_column_map[:, rank:].T,
            by_column[:, :rank].T @ self.link.row_intercept - self.stretch.T @ of_row_map[:, rank:],
        ]


class Parts(NamedTuple):
    """Views of the optimiser's vector. `Reparametrisation` explains the three in the middle."""

    rows: Array
    columns: Array
    stretch: Array
    shift: Array
    common: Array
    roots: Array  # of the rows' covariances


@dataclass
class Bound(Unconstrained[Array]):
    likelihood: Likelihood
    form: CovarianceForm
    prior: ScorePrior
    support: Array  # columns x rank: the loadings that are free

    def __post_init__(self) -> None:
        link, rank = self.likelihood.link, self.form.rank
        n_rows, n_columns = self.likelihood.table.shape
        n_terms, n_intercepts = link.covariates.shape[1], link.row_intercept.shape[1]
        self._shapes = [
            (n_rows, rank + n_intercepts),
            (n_columns, rank + n_terms),
            (rank, rank),
            (n_terms, rank),
            (rank, n_intercepts),
            (n_rows, len(self.form.first)),
        ]
        # A change of coordinates must keep the support.
        self._mixable = self.support.T @ self.support | np.eye(rank, dtype=bool)
        self._shiftable = self.support.T @ (link.row_intercept != 0)
        self._free = np.hstack(
            [self.support, np.outer(self.likelihood.free_columns, [1] * n_terms)]
        )

    def _parts(self, vector: Array) -> Parts:
        return Parts(*unpack(vector, *self._shapes))

    def _change(self, parts: Parts) -> Reparametrisation:
        return Reparametrisation(self.likelihood.link, parts.stretch, parts.shift, parts.common)

    def start(self, factors: Factors) -> Array:
        unchanged = [np.eye(self.form.rank), *map(np.zeros, self._shapes[3:5])]
        roots = self.form.best_roots(
            self.row_bounds(factors.columns).first_precisions(factors.rows)
        )
        return pack(factors.rows, factors.columns, *unchanged, roots)

    def fitted(self, parameters: Array) -> tuple[Factors, Array]:
        """The posterior means with the columns' parameters, and the covariances' roots."""
        raw = self._parts(parameters)
        rows, columns = self._change(raw).apply(raw.rows, raw.columns)
        return Factors(rows, columns, self.form.rank), self.form.stretched(raw.roots, raw.stretch)

    def row_bounds(self, columns: Array) -> RowBounds:
        likelihood, right = self.likelihood, self.likelihood.link.right(columns)
        return RowBounds(
            likelihood.sweep, likelihood.table, likelihood.link, right, self.form, self.prior
        )

    @np.errstate(all="ignore")  # a line search rejects the steps that overflow
    def evaluate(self, parameters: Array, *, curvature: bool) -> Point[Array]:
        likelihood, form, weights = self.likelihood, self.form, self.likelihood.weights[:, None]
        raw, (factors, roots) = self._parts(parameters), self.fitted(parameters)
        rows, columns, change = factors.rows, factors.columns, self._change(raw)
        designs, thin = likelihood.designs(factors), [columns[:, :0], rows[:, :0]]
        if curvature:
            exact = isinstance(form, Full)  # which costs no more than its gradient
            blocks = [ExactBlocks(x) if exact else likelihood.blocks(x, form.rank) for x in designs]
            thin = [np.hstack([likelihood.link.row_intercept**2, blocks[0].thin]), blocks[1].thin]
        covariances = form.covariances(roots)
        for_columns = weights * designs.for_columns, weights * np.hstack([covariances, thin[1]])
        terms = self.row_bounds(columns).terms(
            rows, covariances, for_rows=thin[0], for_columns=for_columns, dtype=likelihood.dtype
        )
        values = terms.values - np.log(form.diagonal(roots)).sum(axis=1)

        units, by_column = likelihood.link.units[:, None], terms.column_slopes.astype(np.float64)
        variances, column_sums = np.hsplit(terms.column_sums * units**2, [roots.shape[1]])
        by_column *= units
        by_column[:, : form.rank] += form.times(variances, columns[:, : form.rank])
        gradients = change.pull_back(
            raw.rows, raw.columns, weights * terms.gradients, by_column * self._free
        )
        precisions, slope = form.pull_back(
            terms.precisions, raw.roots, change.stretch, likelihood.weights
        )
        gradients[2] += slope
        gradient = pack(*gradients, weights * form.root_gradients(precisions, raw.roots))
        value = float(likelihood.weights @ values + likelihood.constant)
        noise = rounding_error(likelihood.dtype) * float(likelihood.weights @ np.abs(values))
        if not curvature:
            return Point(parameters, value, gradient, noise)

        @cache  # built on first use, so that a rejected step does not pay for it
        def inverse() -> Preconditioner[Array]:
            ridges = variances[:, form.on_diagonal] + _HELD * ~self.support
            sums = column_sums.astype(likelihood.dtype)
            solvers = [
                *self._sides(blocks, terms, sums, ridges),
                form.solver(precisions, raw.roots),
            ]
            return self._inverse(change, rows, roots, terms, solvers)

        return Point(parameters, value, gradient, noise, lambda vector: inverse()(vector))

    def _sides(
        self, blocks: list[Blocks], terms: Terms, column_sums: Array, ridges: Array
    ) -> list[Solver]:
        likelihood, form = self.likelihood, self.form
        row_sums = terms.row_sums[:, likelihood.link.row_intercept.shape[1] :]
        masses, ones = row_sums[:, :1] * likelihood.weights[:, None], np.ones(len(ridges))
        for_columns = blocks[1].solver(column_sums, ridges, ones, masses)
        if not isinstance(form, Full):
            sums = Products(row_sums, column_sums)
            return [likelihood.row_solver(blocks[0], sums, terms.priors), for_columns]
        hessians = hessians_from_pairs(row_sums, self._shapes[0][1], form.symmetric(terms.priors))
        return [inverse_of(hessians * likelihood.weights[:, None, None]), for_columns]

    def _inverse(
        self,
        change: Reparametrisation,
        rows: Array,
        roots: Array,
        terms: Terms,
        sides: list[Solver],
    ) -> Preconditioner[Array]:
        form, weights = self.form, self.likelihood.weights[:, None]
        for_roots, stretch = sides[2], change.stretch.copy()
        inverses = [np.linalg.inv(matrix) for matrix in change.maps]
        priors, precisions, variances = (
            form.diagonal(np.broadcast_to(entries, roots.shape))
            for entries in (terms.priors, terms.precisions, form.covariances(roots))
        )
        # Moving score k into score l costs l's prior. A diagonal covariance cannot follow, and
        # there k's variance meets all of l's precision.
        mixing = (weights * rows[:, : form.rank] ** 2).T @ priors
        mixing += (weights * variances).T @ (priors if isinstance(form, Full) else precisions)
        shifting = np.linalg.inv(stretch).T / np.sqrt((weights * priors).sum(axis=0))
        masses = terms.row_sums[:, : change.common.shape[1]]
        common = (weights * variances).T @ masses + 1e-9

        def precondition(vector: Array) -> Array:
            parts = self._parts(vector)
            by_row, by_column = (
                solve(part @ inverse.T)
                for solve, part, inverse in zip(sides, parts, inverses, strict=False)
            )
            return pack(
                by_row @ inverses[0],
                by_column * self._free @ inverses[1],
                stretch @ (stretch.T @ parts.stretch * self._mixable / mixing),
                parts.shift @ shifting @ shifting.T,
                parts.common * self._shiftable / common,
                for_roots(parts.roots / weights),
            )

        return precondition

    def limit_step(self, parameters: Array, step: Array) -> Array:
        now, change, diagonal = self._parts(parameters), self._parts(step), self.form.on_diagonal
        self.likelihood.limit_step(
            *(Factors(own.rows, own.columns, self.form.rank) for own in (now, change))
        )
        relative = np.linalg.norm(np.linalg.solve(now.stretch, change.stretch), 2)
        change.stretch[:] /= max(1, relative / _STRETCH_RADIUS)
        # A standard deviation may at most double or halve.
        growth = change.roots[:, diagonal] / now.roots[:, diagonal]
        change.roots[:] /= np.maximum(growth, -2 * growth).max(axis=1, initial=1)[:, None]
        return step

    def raise_precision(self) -> bool:
        return self.likelihood.raise_precision()
