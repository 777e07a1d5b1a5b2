"""Starting factors, from a randomised SVD of the residuals that the intercepts leave."""

from functools import partial, reduce
from operator import iadd

import numpy as np

from anypca._data.cells import Evaluated, SparseCells, gathered
from anypca._data.table import Block, Table
from anypca._factors.likelihood import Likelihood
from anypca._numerics.svd import leading_singular
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family

_MOST_KEPT_CELLS = 2e7


def spectral_start(
    likelihood: Likelihood,
    rank: int,
    sized_columns: Array,
    random: np.random.RandomState,
    *,
    is_thorough: bool = False,
) -> tuple[Array, Array]:
    """Scores and loadings for the quadratic model of the loss around the intercepts.

    ``sized_columns`` marks the columns whose means grow with their row's total.
    """
    table, weights = likelihood.table, likelihood.weights
    residuals = _Residuals(likelihood, sized_columns)
    root_weights = np.sqrt(weights)[:, None]
    row_scale = root_weights / np.sqrt(residuals.row_mass)[:, None]
    column_scale = (likelihood.free_columns / np.sqrt(residuals.column_mass))[:, None]
    covariates = root_weights * likelihood.link.covariates
    fit_covariates = np.linalg.pinv(covariates)

    def without_covariates(thin: Array) -> Array:
        return thin - covariates @ (fit_covariates @ thin)

    scores, singular, loadings = leading_singular(
        lambda thin: without_covariates(row_scale * residuals.times(column_scale * thin)),
        lambda thin: (
            column_scale * residuals.transposed_times(row_scale * without_covariates(thin))
        ),
        table.shape,
        rank,
        random,
        is_thorough=is_thorough,
    )
    root = np.sqrt(singular)
    factors = [row_scale / weights[:, None] * scores * root, column_scale * loadings * root]
    factors = [np.pad(part[:, :rank], ((0, 0), (0, max(0, rank - len(root))))) for part in factors]
    if not table.is_quadratic:
        # The quadratic model holds only for small links.
        of_scores = weights @ (factors[0] ** 2).mean(axis=1) / weights.sum()
        balance = ((np.mean(factors[1] ** 2) + 1e-300) / (of_scores + 1e-300)) ** 0.25
        factors = [factors[0] * balance, factors[1] / balance]
        factors = [part / np.sqrt(1 + (part**2).sum(axis=1, keepdims=True) / 2) for part in factors]
    return factors[0], factors[1]


class _Residuals:
    """Minus the loss's gradient at the intercepts, in the columns' units, for thin products.

    The curvature there is taken to be row mass x column mass.
    """

    def __init__(self, likelihood: Likelihood, sized_columns: Array) -> None:
        table, weights, units = likelihood.table, likelihood.weights, likelihood.link.units
        self._sweep: Sweep = likelihood.sweep
        self._table: Table = table
        self._kept: dict[tuple[int, int, int], Evaluated] = {}
        totals, sums = table.margins(
            lambda family, x: family._compress_tail(x), weights, sized_columns
        )
        observed = table.observed(weights)
        self._means = means = sums / np.maximum(observed, 1e-300)

        slopes, curvatures = np.empty((2, len(means)))
        for block in table.blocks:
            places = block.columns
            slopes[places], curvatures[places] = block.family._linearised(means[places])
        self._slopes, mass = slopes * units, np.maximum(curvatures * units**2, 1e-12)
        sizes = (
            totals * weights.sum() / (weights @ totals) if totals.any() else np.ones(len(totals))
        )
        self._extra_size = sizes - 1
        self._sized_slope = sized_columns * means * self._slopes
        # Without the damping, rare columns and short rows would take the first components.
        damped = table.per_column(lambda block: not block.family._quadratic)
        self.row_mass = (sizes + 1) / 2
        self.column_mass = mass + damped * mass.mean() / 2

    def times(self, thin: Array) -> Array:
        product = np.outer(-self._extra_size, self._sized_slope @ thin)
        for block in self._table.blocks:
            scaled = (self._slopes[:, None] * thin)[block.columns]
            product += np.vstack(self._share_out(block, None, scaled))
        return product

    def transposed_times(self, thin: Array) -> Array:
        product = np.empty((self._table.shape[1], thin.shape[1]))
        for block in self._table.blocks:
            product[block.columns] = reduce(iadd, self._share_out(block, thin, None))
        product *= self._slopes[:, None]
        product -= np.outer(self._sized_slope, self._extra_size @ thin)
        return product

    def _share_out(
        self, block: Block, for_columns: Array | None, for_rows: Array | None
    ) -> list[Array]:
        def multiply(rows: slice) -> Array:
            centred = self._centred(block, rows)
            if for_columns is not None:
                return centred.transposed_times(for_columns)
            assert for_rows is not None
            return centred.times(for_rows)

        return self._sweep.share_rows(multiply, block.cells)

    def _centred(self, block: Block, rows: slice) -> Evaluated:
        """Evaluating them takes longer than a product, so they are kept where they are few."""
        cells, key = block.cells, (block.columns[0], rows.start, rows.stop)
        if key in self._kept:
            return self._kept[key]
        centred = cells.evaluated(partial(_centred, block.family, self._means[block.columns]), rows)
        if isinstance(cells, SparseCells) and cells.matrix.nnz <= _MOST_KEPT_CELLS:
            centred = self._kept[key] = centred.kept()
        return centred


def _centred(family: Family, means: Array, values: Array, columns: Array) -> Array:
    return family._compress_tail(values) - gathered(means, columns)
