"""A weighted sample that stands in for all the rows of a tall, narrow table.

A fit depends on its rows mostly through the columns' covariance and the shares of their levels. So
the sample's weights are calibrated (Deville and Särndal, 1992) until it has the whole table's, and
chance is left only in what those do not tell. Rows that are far out, heavy or of a rare level are
the likeliest to be drawn.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from anypca._data.draw import Draw
from anypca._data.sample import copied_rows
from anypca._factors.prepared import Prepared
from anypca._numerics.quasi_newton import pack, unpack
from anypca._types import Array
from anypca.families import Family, Ordinal
from anypca.families._ordinal import MOST_LEVELS

_GAP = MOST_LEVELS  # its place among a column's levels
_LEAST_VARIANCE = 1e-9  # of a direction among the standardised columns that is not redundant
_MOST_CALIBRATING_STEPS = 100


class _Features(NamedTuple):
    """What the calibration sees of some rows."""

    numbers: Array  # 1, the cells, and the covariates and offsets
    levels: Array  # each cell's place among all columns' levels

    def totals(self, weights: Array) -> Array:
        """Returns the numbers' sums of products, and then each level's weight."""
        width = self.levels.shape[1]
        by_level = np.bincount(self.levels.ravel(), weights.repeat(width), width * (_GAP + 1))
        return pack((self.numbers.T * weights) @ self.numbers, by_level)

    def combined(self, coefficients: Array) -> Array:
        """Returns each row's own totals, multiplied by these."""
        of_products, of_levels = self.split(coefficients)
        quadratic = np.einsum("ij,ij->i", self.numbers @ of_products, self.numbers)
        return quadratic + of_levels[self.levels].sum(axis=1)

    def split(self, totals: Array) -> list[Array]:
        return unpack(totals, (self.numbers.shape[1],) * 2, (-1,))


@dataclass(frozen=True)
class _Reader:
    """It holds no rows, so it can be sent to where they are."""

    placed: list[tuple[Family, Array]]
    column_means: Array
    term_means: Array

    @classmethod
    def of(cls, prepared: Prepared) -> Self:
        link, design = prepared.link, prepared.design
        means = np.r_[link.covariates[:, 1:].mean(axis=0), link.offset_rows.mean(axis=0)]
        return cls(list(design.columns.placed()), design.column_means, means)

    def features(self, values: Array, covariates: Array, offsets: Array) -> _Features:
        centred, levels, is_gap = (
            np.empty_like(values),
            np.zeros(values.shape, int),
            np.isnan(values),
        )
        for family, columns in self.placed:
            own, means = values[:, columns], self.column_means[columns]
            centred[:, columns] = family._compress_tail(own) - family._compress_tail(means)
            if isinstance(family, Ordinal):
                levels[:, columns] = family._ranks(own).clip(max=MOST_LEVELS - 1)
        centred[is_gap], levels[is_gap] = 0, _GAP
        terms = np.hstack([covariates[:, 1:], offsets]) - self.term_means
        levels += np.arange(values.shape[1]) * (_GAP + 1)
        return _Features(np.hstack([covariates[:, :1], centred, terms]), levels)

    def totals(self, values: Array, weights: Array, *terms: Array) -> Array:
        return self.features(values, *terms).totals(weights)

    def drawn(
        self, rates: Array, seed: int, values: Array, places: range, weights: Array, *terms: Array
    ) -> Array:
        """Returns the places of the rows that are drawn, beside the chances that they had."""
        chances = np.minimum(weights * self.features(values, *terms).combined(rates), 1)
        rows = np.flatnonzero(Draw(places.start, places.stop, seed).lots() < chances)
        return np.column_stack([places.start + rows, chances[rows]])


def stand_in(prepared: Prepared, size: int, random: np.random.RandomState) -> Prepared:
    """Returns up to about ``size`` rows, in memory, whose weights add up to the whole table's."""
    table, link, reader = prepared.table, prepared.link, _Reader.of(prepared)
    by_row = prepared.weights, link.covariates, link.offset_rows
    totals = table.sum_dense(reader.totals, *by_row)
    products, by_level = unpack(totals, (1 + table.shape[1] + len(reader.term_means),) * 2, (-1,))
    whitening = _whitening(products)
    rarities = np.divide(1, by_level, out=np.zeros_like(by_level), where=by_level > 0)

    # Half of the sample goes by the rows' leverages, and half by the rarity of their levels.
    rates = pack(whitening @ whitening.T / whitening.shape[1], rarities / (by_level > 0).sum())
    draw = partial(reader.drawn, size / 2 * rates, int(random.randint(2**31)))
    found, chances = table.map_dense(draw, range(table.shape[0]), *by_row).T
    places = found.astype(int)
    table, link = copied_rows(table, places), link.take_rows(places)

    features = reader.features(table.dense(), link.covariates, link.offset_rows)
    total, n_axes = products[0, 0], whitening.shape[1]
    weights = _calibrated(
        features._replace(numbers=features.numbers @ whitening * np.sqrt(total)),
        prepared.weights[places] / total,
        chances,
        pack(np.eye(n_axes), by_level / total),
        pack(np.full(n_axes**2, 0.5), np.sqrt(rarities * total / 2)),
    )
    return replace(prepared, table=table, link=link, weights=total * weights)


def _whitening(products: Array) -> Array:
    scales = np.where(products.diagonal() > 0, products.diagonal(), np.inf) ** -0.5
    variances, axes = np.linalg.eigh(products * np.outer(scales, scales))
    is_real = variances > _LEAST_VARIANCE
    return scales[:, None] * axes[:, is_real] / np.sqrt(variances[is_real])


def _calibrated(
    features: _Features, shares: Array, chances: Array, totals: Array, scales: Array
) -> Array:
    """Returns the weights nearest to ``shares / chances`` that give these totals, by raking.

    A row keeps its own share, and only the part that stands for other rows is tilted. A slight
    ridge gives up the totals that no weights could reach. ``scales`` standardise the totals.
    """
    for_others, n_rows = shares * (1 / chances - 1), len(shares)
    wanted = totals - features.totals(shares)

    def tilts(multipliers: Array) -> Array:
        return np.exp(n_rows * for_others * features.combined(scales * multipliers))

    def dual(multipliers: Array) -> tuple[float, Array]:
        own, ridge = tilts(multipliers), multipliers / n_rows
        value = own.mean() - wanted @ (scales * multipliers) + ridge @ multipliers / 2
        return value, scales * (features.totals(for_others * own) - wanted) + ridge

    options = {"maxiter": _MOST_CALIBRATING_STEPS}
    with np.errstate(all="ignore"):  # the line search rejects the steps that overflow
        best = minimize(dual, 0 * totals, jac=True, method="L-BFGS-B", options=options)
    return shares + for_others * tilts(best.x)
