"""Correlations of the normal responses behind ordered answers, by Olsson's (1979) two steps."""

import numpy as np
from scipy import special

from anypca._types import Array

_MOST_LEVELS = 11  # a finer scale is as good as a measurement, and a table costs levels²
_LARGEST = 0.999  # the quadrature fails nearer to 1
_FAR = 8.0  # stands for an infinite threshold
_NODES, _NODE_WEIGHTS = special.roots_sh_legendre(16)
_MOST_STEPS = 30


def latent_correlations(values: Array, is_ordered: Array, weights: Array) -> Array:
    """Polychoric, polyserial or Pearson's, each from the rows that have both of its columns.

    A pair is NaN unless both vary in those rows. The weights are positive, with a mean of 1.
    """
    values, shares = values.copy(), {}
    for place, column in enumerate(values.T):
        seen = ~np.isnan(column)
        levels, ranks = np.unique(column[seen], return_inverse=True)
        if len(levels) < 2:
            column[:] = np.nan
        elif is_ordered[place] and len(levels) <= _MOST_LEVELS:
            column[seen], shares[place] = ranks, np.bincount(ranks, weights[seen])
    correlations = _pearson(values, weights)
    if not shares:
        return correlations
    items, n_levels = list(shares), max(map(len, shares.values()))
    margins = np.array(
        [np.pad(own / own.sum(), (0, n_levels - len(own))) for own in shares.values()]
    )
    below = np.pad(margins.cumsum(axis=1), ((0, 0), (1, 0))).clip(max=1)
    thresholds = special.ndtri(below).clip(-_FAR, _FAR)

    # Cutting a response into ranks shrinks its correlation with a measurement by a known factor.
    variances = margins @ np.arange(n_levels) ** 2 - (margins @ np.arange(n_levels)) ** 2
    gains = np.ones(len(correlations))
    gains[items] = np.sqrt(2 * np.pi * variances) / np.exp(-(thresholds**2) / 2).sum(axis=1)
    correlations = (correlations * np.outer(gains, gains)).clip(-_LARGEST, _LARGEST)

    among = correlations[np.ix_(items, items)]  # the start for each pair of items
    first, second = np.nonzero(np.triu(~np.isnan(among), 1))
    tables = _tables(values[:, items], weights, n_levels)[first, :, second]
    # One empty cell would send two yes/no items to ±1. It gets half a row, as in psych.
    is_binary = np.array([len(own) == 2 for own in shares.values()])
    corners = tables[:, :2, :2]
    corners[(corners == 0) & (is_binary[first] & is_binary[second])[:, None, None]] = 0.5
    among[first, second] = among[second, first] = _likeliest(
        tables, thresholds[first, :, None], thresholds[second, None, :], among[first, second]
    )
    correlations[np.ix_(items, items)] = among
    np.fill_diagonal(correlations, 1)
    return correlations


def _pearson(values: Array, weights: Array) -> Array:
    seen = ~np.isnan(values)
    # Measured from one of its own values, a column's large mean cannot swamp its variance.
    shifted = np.nan_to_num(values - values[seen.argmax(axis=0), np.arange(values.shape[1])])
    present = seen * weights[:, None]
    sizes, sums, squares = (part.T @ present for part in (seen, shifted, shifted**2))
    means = sums / np.maximum(sizes, 1e-300)
    spreads = squares - sums * means
    spreads[spreads <= 1e-10 * squares] = np.nan
    return (shifted.T @ (shifted * present) - sums * means.T) / np.sqrt(spreads * spreads.T)


def _tables(ranks: Array, weights: Array, n_levels: int) -> Array:
    """All pairs' cross-tables, as item x level x item x level, from products of indicators."""
    width = ranks.shape[1] * n_levels
    tables = np.zeros((width, width))
    for rows in np.array_split(np.arange(len(ranks)), 1 + len(ranks) // 4096):
        chosen = (ranks[rows, :, None] == np.arange(n_levels)).reshape(len(rows), width)
        scaled = chosen * np.sqrt(weights[rows, None], dtype=np.float32)
        tables += scaled.T @ scaled
    return tables.reshape(ranks.shape[1], n_levels, ranks.shape[1], n_levels)


def _likeliest(tables: Array, first: Array, second: Array, start: Array) -> Array:
    """Fisher's scoring for all pairs at once. A step that leaves its bracket is a bisection."""
    angles, active = np.arcsin(0.95 * start), np.arange(len(start))
    low, high = np.outer([-1, 1], np.full(len(start), np.arcsin(_LARGEST)))
    for _ in range(_MOST_STEPS):
        now, counts = angles[active], tables[active]
        chances, slopes = _cell_chances(now, first[active], second[active])
        ratios = slopes / np.maximum(chances, 1e-12)
        gradient = (counts * ratios).sum(axis=(1, 2)) / counts.sum(axis=(1, 2))
        low[active] = np.where(gradient > 0, now, low[active])
        high[active] = np.where(gradient < 0, now, high[active])
        moved = now + gradient / np.maximum((slopes * ratios).sum(axis=(1, 2)), 1e-300)
        is_inside = (low[active] <= moved) & (moved <= high[active])
        angles[active] = np.where(is_inside, moved, (low[active] + high[active]) / 2)
        active = active[np.abs(angles[active] - now) > 1e-5]
    return np.sin(angles)


def _cell_chances(angles: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Each cell's probability at the correlation sin(angle), and its derivative in the angle.

    That derivative is smooth (Drezner and Wesolowsky 1990), so a few nodes integrate it from 0.
    """
    angles, products, squares = angles[:, None, None], first * second, (first**2 + second**2) / 2

    def slope(angle: Array) -> Array:
        return np.exp((products * np.sin(angle) - squares) / np.cos(angle) ** 2) / (2 * np.pi)

    below = special.ndtr(first) * special.ndtr(second)
    for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
        below += weight * angles * slope(node * angles)
    return np.diff(np.diff(below, axis=1)), np.diff(np.diff(slope(angles), axis=1))
