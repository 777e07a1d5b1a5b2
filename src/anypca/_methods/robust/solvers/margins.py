"""Each column's ranks, and a summary of its distribution that gives a value's normal score."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from anypca._data.centred import ShiftedRows
from anypca._types import Array

# A value other than 0 is saved only if this many rows share it. The rest go in groups of as many.
_LEAST_GROUP = 5
_RESOLUTION = 0.05  # of the normal scores, which bounds the number of knots


@dataclass(frozen=True)
class Margins:
    """Knots x columns. A column with fewer knots repeats its last."""

    values: Array
    scores: Array

    @classmethod
    def learn(cls, rows: Any, weights: Array) -> tuple["Margins", Any, Array]:
        """Return the margins, the mid-ranks over n + 1, and each column's share of tied pairs.

        Sparse rows have sparse ranks, less that of a zero.
        """
        is_sparse, (n_rows, n_columns) = sparse.issparse(rows), rows.shape
        ranks: Any = (
            sparse.csc_array(rows, dtype=float, copy=True) if is_sparse else np.empty(rows.shape)
        )
        total, spare, knots, ties = weights.sum(), min(1.0, weights.mean()), [], np.empty(n_columns)
        row_keys = _row_keys(rows)
        # Columns that store nothing are all alike, so the first stands for the rest.
        empty = np.flatnonzero(np.diff(ranks.indptr) == 0 if is_sparse else [])
        for j in (learnt := np.delete(np.arange(n_columns), empty[1:]).tolist()):
            if is_sparse:
                stored = slice(*ranks.indptr[j : j + 2])
                column, row_weights = ranks.data[stored], weights[ranks.indices[stored]]
                repeats, keys = np.ones(len(column)), row_keys[ranks.indices[stored]]
                if n_zeros := n_rows - len(column):  # one value stands for them all
                    column, repeats = np.append(column, 0), np.append(repeats, n_zeros)
                    of_zeros = max(total - row_weights.sum(), 1e-16 * total)
                    row_weights = np.append(row_weights, of_zeros)
            else:
                column, row_weights, repeats, keys = rows[:, j], weights, None, row_keys
            distinct, places = np.unique(column, return_inverse=True)
            masses, copies = np.bincount(places, row_weights), np.bincount(places, repeats)
            below = (np.append(0, np.cumsum(masses)) + spare / 2) / (total + spare)
            middles = (below[:-1] + below[1:]) / 2
            ties[j] = copies @ (copies - 1.0) / n_rows**2
            if is_sparse:
                of_zero = middles[places[-1]] if n_zeros else middles[0]
                ranks.data[stored] = middles[places[: n_rows - n_zeros]] - of_zero
            else:
                ranks[:, j] = middles[places]
            # A weight counts as rows, but the copies of one row are still one person.
            is_shared = (masses / spare).round(6) >= _LEAST_GROUP
            is_shared &= _in_unlike_rows(places, keys, distinct)
            is_shared |= (distinct == 0) | (len(distinct) == 1)
            knots.append(_summary(distinct.astype(np.float64), is_shared, below))
        both = np.empty((2, max(len(values) for values, _ in knots), n_columns))
        for j, pair in zip(learnt, knots, strict=True):
            both[:, : len(pair[0]), j] = pair
            both[:, len(pair[0]) :, j] = np.array(pair)[:, -1:]
        both[..., empty], ties[empty] = both[..., empty[:1]], ties[empty[:1]]
        return cls(both[0], both[1]), ranks.tocsr() if is_sparse else ranks, ties

    def normal_scores(self, rows: Any) -> ShiftedRows:
        """Return the values' scores: interpolated between the knots, and clipped beyond them."""
        if not sparse.issparse(rows):
            return ShiftedRows(_interpolated(rows, self.values, self.scores), None)
        scores = sparse.csc_array(rows, dtype=float, copy=True)
        (of_zero,) = _interpolated(np.zeros((1, rows.shape[1])), self.values, self.scores)
        for j, (start, stop) in enumerate(pairwise(scores.indptr)):
            stored = np.interp(scores.data[start:stop], self.values[:, j], self.scores[:, j])
            scores.data[start:stop] = stored - of_zero[j]
        return ShiftedRows(scores.tocsr(), -of_zero)

    def original_values(self, scores: Array) -> Array:
        return _interpolated(scores, self.scores, self.values)


def _row_keys(rows: Any) -> Array:
    """Return a number for each row that only its copies share. BLAS could round them apart."""
    mix = np.random.default_rng(0).random(rows.shape[1])
    if sparse.issparse(rows):
        return rows @ mix
    return reduce(np.add, map(np.multiply, rows.T, mix))


def _in_unlike_rows(places: Array, keys: Array, distinct: Array) -> Array:
    """Tell of each distinct value whether two different rows have it."""
    places, some_key = places[: len(keys)], np.empty(len(distinct))
    some_key[places] = keys
    return np.bincount(places, keys != some_key[places], len(distinct)) > 0


def _summary(distinct: Array, is_shared: Array, below: Array) -> tuple[Array, Array]:
    """Return a column's knots and their normal scores: a histogram, with its shared values.

    ``below`` is the share of the rows below each distinct value, and then that of all.
    A knot's score comes from counts alone, since an interpolated one would betray its neighbours.
    """
    bands = ndtri((below[:-1] + below[1:]) / 2) // _RESOLUTION
    opens_band = np.append(True, bands[1:] > bands[:-1])
    kept = is_shared & (opens_band | np.append(opens_band[1:], True))
    knots = distinct[kept]
    if not is_shared.all():
        edges = _bin_edges(distinct, np.flatnonzero(opens_band))
        is_needed = (edges > distinct[0]) | ~is_shared[0]
        is_needed &= (edges < distinct[-1]) | ~is_shared[-1]
        # The ranks jump at a shared value, and its rare neighbours lie beyond the jump.
        nudge, is_rare = 1e-6 * np.diff(edges).min(), ~is_shared
        before = distinct[1:][kept[1:] & is_rare[:-1]] - nudge
        after = distinct[:-1][kept[:-1] & is_rare[1:]] + nudge
        knots = np.unique(np.concatenate([knots, edges[is_needed], before, after]))
    less, at_most = (below[np.searchsorted(distinct, knots, side)] for side in ("left", "right"))
    return knots, ndtri((less + at_most) / 2)


def _bin_edges(distinct: Array, starts: Array) -> Array:
    """Return a point near the median of each group of values, and one beyond each end.

    The groups begin near ``starts``. Each point is rounded about as coarsely as the values around
    it are spread, so that it cannot be solved for any of them.
    """
    last_start = max(len(distinct) // _LEAST_GROUP - 1, 0)
    firsts = _LEAST_GROUP * np.unique(np.minimum(starts // _LEAST_GROUP, last_start))
    lasts = np.append(firsts[1:], len(distinct)) - 1
    quarters = (lasts - firsts) // 4
    middles = distinct[(firsts + lasts) // 2]
    widths = distinct[lasts - quarters] - distinct[firsts + quarters]
    # A group that spans orders of magnitude, as p-values do, would otherwise be rounded to 0.
    has_one_sign = np.sign(distinct[firsts]) == np.sign(distinct[lasts])
    steps = _grid_step(np.where(has_one_sign, np.minimum(widths, np.abs(middles)), widths))
    medians = np.round(middles / steps) * steps
    low_step, high_step = _grid_step(distinct[lasts] - distinct[firsts])[[0, -1]]
    lowest, highest = distinct[0] // low_step, distinct[-1] // high_step + 1
    return np.unique(np.append(medians, [lowest * low_step, highest * high_step]))


def _grid_step(width: Array) -> Array:
    """Return an odd power of the root of 2 just below it. No one writes down their multiples."""
    return 2 ** (np.floor(np.log2(width) - 0.5) + 0.5)


def _interpolated(rows: Array, knots: Array, images: Array) -> Array:
    return np.column_stack(list(map(np.interp, rows.T, knots.T, images.T)))
