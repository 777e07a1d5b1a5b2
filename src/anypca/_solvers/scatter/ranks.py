"""Each column's distribution, as a monotone map to standard normal scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from anypca._types import Array

_MOST_KNOTS = 10_000


@dataclass(frozen=True)
class Margins:
    """Knots x columns. A column with fewer knots repeats its last."""

    values: Array
    scores: Array

    @classmethod
    def learn(cls, rows: Array, weights: Array) -> tuple["Margins", Array, Array]:
        """Also returns the rows' mid-ranks over n + 1, and each column's share of tied pairs."""
        total, ranks = weights.sum(), np.empty(rows.shape)
        shape = min(len(rows), _MOST_KNOTS), rows.shape[1]
        values, scores, ties = np.empty(shape), np.empty(shape), np.empty(rows.shape[1])
        spare = min(1.0, weights.mean())
        for j, column in enumerate(rows.T):
            distinct, places, copies = np.unique(column, return_inverse=True, return_counts=True)
            masses = np.bincount(places, weights)
            middles = (np.cumsum(masses) - masses / 2 + spare / 2) / (total + spare)
            ranks[:, j], ties[j] = middles[places], copies @ (copies - 1.0) / len(rows) ** 2
            spread = np.linspace(0, max(len(distinct), shape[0]) - 1, shape[0]).round().astype(int)
            knots = np.minimum(spread, len(distinct) - 1)
            values[:, j], scores[:, j] = distinct[knots], ndtri(middles[knots])
        used = 1 + int((np.diff(values, axis=0) > 0).sum(axis=0).max())
        return cls(values[:used], scores[:used]), ranks, ties

    def normal_scores(self, rows: Array) -> Array:
        """Interpolated between the training values, and clipped beyond them."""
        return _interpolated(rows, self.values, self.scores)

    def original_values(self, scores: Array) -> Array:
        return _interpolated(scores, self.scores, self.values)


def _interpolated(rows: Array, knots: Array, images: Array) -> Array:
    return np.column_stack(list(map(np.interp, rows.T, knots.T, images.T)))
