"""The sweep for a link that is itself uncertain: normal, with a variance of low rank."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import DTypeLike

from anypca._data.centred import dense
from anypca._data.table import Table
from anypca._sweep.request import Products, Swept, rounding_error
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family

_NODES, _NODE_WEIGHTS = hermegauss(12)
_LEAST_VARIANCE = 1e-8  # the slope in the variance divides by its root
_TILE_CELLS = 1 << 14

Pair = Sequence[Array]


def expected_means(family: Family, mean: Array, variance: Array) -> Array:
    if family._has_log_link():
        return family.mean(mean + variance / 2)
    spread, shares = np.sqrt(np.abs(variance)), _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
    parts = (w * family.mean(mean + node * spread) for node, w in zip(_NODES, shares, strict=True))
    return sum(parts, 0 * mean)


def expected_sweep(
    sweep: Sweep,
    table: Table,
    mean: Pair,
    variance: Pair,
    gradient: Products,
    curvature: Products,
    dtype: DTypeLike,
) -> Swept:
    """The expected loss and its products. The link's mean and variance are each a pair of factors.

    Every thin matrix must be given. The rows' curvature products start with those of the
    columns' factor of the variance, which are twice the loss's slopes in the rows' factor.
    """
    n_rows, n_columns = table.shape
    wanted = (
        gradient,
        Products(np.hstack([variance[1], curvature.for_rows]), curvature.for_columns),
    )
    sums = [
        Products(np.zeros((n_rows, u.shape[1]), dtype), np.zeros((n_columns, v.shape[1]), dtype))
        for u, v in wanted
    ]
    total = Swept(np.zeros(n_rows), sums[0], sums[1], rounding_error(dtype))
    for block in table.blocks:
        own = slice(None) if len(table.blocks) == 1 else block.columns
        alone = table.alone(block)
        factors = [(left, right[own]) for left, right in (mean, variance)]
        thin = [Products(for_rows[own], for_columns) for for_rows, for_columns in wanted]
        with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
            if block.family._has_closed_form:
                part = _in_closed_form(sweep, alone, factors, thin, dtype)
            else:
                part = _by_quadrature(sweep, alone, factors, thin)
            total.row_loss[:] += part.row_loss
            for own_sums, share in zip(sums, (part.gradient, part.curvature), strict=True):
                own_sums.for_rows[:] += share.for_rows
                own_sums.for_columns[own] += share.for_columns
    return total


def _in_closed_form(
    sweep: Sweep, table: Table, factors: Sequence[Pair], thin: list[Products], dtype: DTypeLike
) -> Swept:
    ((left, right), (by_row, by_column)), (gradient, curvature) = factors, thin
    width, n_slopes = by_row.shape[1], gradient.for_rows.shape[1]
    if not table.is_quadratic:  # E exp(link) = exp(mean + variance / 2)
        left, right = np.hstack([left, by_row / 2]), np.hstack([right, by_column])
        gradient = gradient._replace(for_rows=np.hstack([gradient.for_rows, by_column]))
    swept = sweep(table, left, right, gradient=gradient, curvature=curvature, dtype=dtype)
    slopes, surplus = np.hsplit(swept.gradient.for_rows, [n_slopes])
    # That shift also took x * variance / 2 from the loss, and x is the curvature less the slope.
    owed = swept.curvature.for_rows[:, :width] - (surplus if surplus.size else 0)
    loss = swept.row_loss + np.einsum("ij,ij->i", by_row, owed) / 2
    return Swept(loss, swept.gradient._replace(for_rows=slopes), swept.curvature)


def _by_quadrature(
    sweep: Sweep, table: Table, factors: Sequence[Pair], thin: list[Products]
) -> Swept:
    """Gauss-Hermite. The curvature is twice the rule's own slope in the variance."""
    (block,), (n_rows, n_columns) = table.blocks, table.shape
    loss, height = np.empty(n_rows), max(1, _TILE_CELLS // n_columns)
    row_sums = [np.empty((n_rows, for_rows.shape[1])) for for_rows, _ in thin]

    def walk(part: slice) -> list[Array]:
        column_sums = [np.zeros((n_columns, for_columns.shape[1])) for _, for_columns in thin]
        for start in range(part.start, part.stop, height):
            rows = slice(start, min(start + height, part.stop))
            mean, variance = (left[rows] @ right.T for left, right in factors)
            if table.cell_offset is not None:
                mean += table.cell_offset[rows]
            x = dense(block.cells.matrix[rows]).astype(np.float64)
            losses, *tiles = _expected_tiles(block.family, x, mean, variance)
            loss[rows] = losses.sum(axis=1)
            for order, (tile, (for_rows, for_columns)) in enumerate(zip(tiles, thin, strict=True)):
                row_sums[order][rows] = tile @ for_rows
                column_sums[order] += tile.T @ for_columns[rows]
        return column_sums

    shares = sweep.share_out(walk, n_rows, n_rows * n_columns * len(_NODES))
    gradient, curvature = map(Products, row_sums, map(sum, zip(*shares, strict=True)))
    return Swept(loss, gradient, curvature)


@np.errstate(all="ignore")  # each thread has a setting of its own
def _expected_tiles(family: Family, x: Array, mean: Array, variance: Array) -> Array:
    spread, tiles = np.sqrt(np.abs(variance) + _LEAST_VARIANCE), np.zeros((3, *x.shape))
    for node, weight in zip(_NODES, _NODE_WEIGHTS / _NODE_WEIGHTS.sum(), strict=True):
        loss, slope, _ = family._evaluate(x, mean + node * spread)
        tiles[0] += weight * loss
        tiles[1] += weight * slope
        tiles[2] += weight * node * slope
    tiles[2] = np.maximum(tiles[2] / spread, 0)
    return np.where(np.isnan(x), 0, tiles)
