"""Correspondence analysis: the SVD of counts over powers of their margins."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from anypca._saved import Saved
from anypca._types import Array

# Each margin is raised by this share of its mean, or the shortest rows and the rarest columns
# would get axes of their own.
_ROW_SMOOTHING, _COLUMN_SMOOTHING = 0.3, 0.1
_ROW_POWER = 0.7  # between the classical 0.5, where long rows decide, and 1, where all weigh alike


@dataclass(frozen=True)
class Correspondence(Saved):
    mean_row_total: float
    column_weights: Array
    axes: Array  # without the first, trivial one; no more than the table's rank gives

    @classmethod
    def learn(cls, counts: Any, rank: int, random: Any) -> Self:
        if not (columns := counts.sum(axis=0)).any():
            raise ValueError("X holds no information: every count is 0.")
        weights = (columns + _COLUMN_SMOOTHING * columns.mean()) ** -0.5
        self = cls(float(columns.sum() / counts.shape[0]), weights, np.empty(0))
        size = min(rank + 1, *counts.shape)
        _, values, axes = randomized_svd(
            self._scaled(counts), size, n_iter=7, n_oversamples=20, random_state=random
        )
        return replace(self, axes=axes[values > 1e-10 * values[0]][1:] * (columns > 0))

    def scores(self, counts: Any) -> Array:
        return self._scaled(counts) @ self.axes.T

    def _scaled(self, counts: Any) -> Any:
        by_row = (counts.sum(axis=1) + _ROW_SMOOTHING * self.mean_row_total) ** -_ROW_POWER
        return sparse.diags_array(by_row) @ counts @ sparse.diags_array(self.column_weights)
