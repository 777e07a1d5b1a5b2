"""Each column's ranks, and the normal scores of its values."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from anypca._data.centred import ShiftedRows
from anypca._types import Array

_MOST_KNOTS = 10_000


@dataclass(frozen=True)
class Margins:
    """Knots x columns. A column with fewer knots repeats its last."""

    values: Array
    scores: Array

    @classmethod
    def learn(cls, rows: Any, weights: Array) -> tuple["Margins", Any, Array]:
        """Also returns the rows' mid-ranks over n + 1, and each column's share of tied pairs.

        Sparse rows have sparse ranks, less that of a zero.
        """
        is_sparse, (n_rows, n_columns) = sparse.issparse(rows), rows.shape
        ranks: Any = (
            sparse.csc_array(rows, dtype=float, copy=True) if is_sparse else np.empty(rows.shape)
        )
        total, spare, knots, ties = weights.sum(), min(1.0, weights.mean()), [], np.empty(n_columns)
        for j in range(n_columns):
            if is_sparse:
                stored = slice(*ranks.indptr[j : j + 2])
                column, own = ranks.data[stored], weights[ranks.indices[stored]]
                repeats = np.ones(len(column))
                if n_zeros := n_rows - len(column):  # one value stands for them all
                    column, repeats = np.r_[column, 0], np.r_[repeats, n_zeros]
                    own = np.r_[own, max(total - own.sum(), 1e-16 * total)]
            else:
                column, own, repeats = rows[:, j], weights, None
            distinct, places = np.unique(column, return_inverse=True)
            masses, copies = np.bincount(places, own), np.bincount(places, repeats)
            middles = (np.cumsum(masses) - masses / 2 + spare / 2) / (total + spare)
            ties[j] = copies @ (copies - 1.0) / n_rows**2
            if is_sparse:
                of_zero = middles[places[-1]] if n_zeros else middles[0]
                ranks.data[stored] = middles[places[: n_rows - n_zeros]] - of_zero
            else:
                ranks[:, j] = middles[places]
            kept = np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_KNOTS)).round()
            knots.append((distinct[kept.astype(int)], ndtri(middles[kept.astype(int)])))
        both = np.empty((2, max(len(own) for own, _ in knots), n_columns))
        for j, pair in enumerate(knots):
            both[:, : len(pair[0]), j] = pair
            both[:, len(pair[0]) :, j] = np.array(pair)[:, -1:]
        return cls(both[0], both[1]), ranks.tocsr() if is_sparse else ranks, ties

    def normal_scores(self, rows: Any) -> ShiftedRows:
        """Interpolated between the training values, and clipped beyond them."""
        if not sparse.issparse(rows):
            return ShiftedRows(_interpolated(rows, self.values, self.scores), None)
        scores = sparse.csc_array(rows, dtype=float, copy=True)
        (of_zero,) = _interpolated(np.zeros((1, rows.shape[1])), self.values, self.scores)
        for j, (start, stop) in enumerate(pairwise(scores.indptr)):
            own = np.interp(scores.data[start:stop], self.values[:, j], self.scores[:, j])
            scores.data[start:stop] = own - of_zero[j]
        return ShiftedRows(scores.tocsr(), -of_zero)

    def original_values(self, scores: Array) -> Array:
        return _interpolated(scores, self.scores, self.values)


def _interpolated(rows: Array, knots: Array, images: Array) -> Array:
    return np.column_stack(list(map(np.interp, rows.T, knots.T, images.T)))
