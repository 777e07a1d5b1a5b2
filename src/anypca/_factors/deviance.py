"""The likelihood's constants, and the deviance that each component explains."""

import numpy as np

from anypca._data.table import Table
from anypca._factors.likelihood import RidgeFactors
from anypca._sweep.request import Products
from anypca._types import Array
from anypca.families import Multinomial


def row_constants(table: Table) -> Array:
    """What to add to a sweep's row losses to get the negative log-likelihoods."""
    ones = np.ones(table.shape[0])
    constants = table.margins(lambda family, x: family.constant(x), ones)[0]
    for block in table.blocks:
        if isinstance(block.family, Multinomial):
            constants += block.family._row_constant(block.cells.margins(lambda x, _: x, ones)[0])
    return constants


def saturated_loss(table: Table, weights: Array) -> float:
    """The loss of a fit that matches every cell."""
    return float(table.margins(lambda family, x: family._saturated_loss(x), weights)[1].sum())


def row_deviances(table: Table, losses: Array) -> Array:
    """From a sweep's row losses."""
    least = table.margins(lambda family, x: family._saturated_loss(x), np.ones(len(losses)))[0]
    return 2 * (losses - least)


def explained_deviance(
    likelihood: RidgeFactors, rows: Array, columns: Array, null: tuple[Array, Array]
) -> Array:
    """Share out 1 - deviance / null deviance among the components.

    Fits of different rank are not nested, so components cannot be added one at a time. Each gets
    its part of the loss's fall along the straight path from the null link to the fitted one, by
    the trapezoid rule. That is exact for Gaussian data and counts nothing twice where components
    correlate. The intercepts get no part, since both ends are stationary in them.
    """
    link, weights, table = likelihood.link, likelihood.weights, likelihood.table
    scores, loadings = rows[:, : likelihood.rank], link.right(columns)[:, : likelihood.rank]
    losses, parts = [], np.zeros(likelihood.rank)
    for by_row, by_column in (null, (rows, columns)):
        swept = likelihood.sweep(
            table,
            link.left(by_row),
            link.right(by_column),
            gradient=Products(loadings),
            dtype=likelihood.dtype,
        )
        losses.append(weights @ swept.row_loss)
        parts -= weights @ (scores * swept.gradient.for_rows)
    parts, gain = np.maximum(parts, 0), losses[0] - losses[1]
    if gain <= 0 or not parts.any():
        return np.zeros(likelihood.rank)
    return parts / parts.sum() * gain / max(losses[0] - saturated_loss(table, weights), gain)
