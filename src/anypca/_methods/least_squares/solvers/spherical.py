"""Block descent for spherical PCA: unit scores, and orthonormal components."""

from typing import Any

import numpy as np

from anypca._numerics.eigen import polar, top_eigen, unit_columns
from anypca._numerics.loop import Limits, Trace, best_of
from anypca._types import Array


class _Descent:
    """Minimises |X - VU'|^2 = 2 sum (1 - |U'x|), for rows of unit length."""

    def __init__(self, rows: Any, weights: Array, basis: Array) -> None:
        self._rows, self._weights = rows, weights
        self.basis = self._before = basis
        self.value, self.scores = self._measure(basis)
        self._run = 0

    def _measure(self, basis: Array) -> tuple[float, Array]:
        inside = self._rows @ basis
        value = 2 * float(self._weights @ (1 - np.linalg.norm(inside, axis=1)))
        return value, unit_columns(inside.T).T

    def step(self) -> float:
        """The exact step of each block, carried further by momentum while that gains."""
        plain = polar(self._rows.T @ (self._weights[:, None] * self.scores))
        ahead = polar(plain + self._run / (self._run + 3) * (plain - self._before))
        for basis in (ahead, plain):
            value, scores = self._measure(basis)
            if (gain := self.value - value) > 1e-15 * self._weights.sum():
                self._run = self._run + 1 if basis is ahead else 0
                self.basis, self.value, self.scores, self._before = basis, value, scores, plain
                return gain
        return 0.0


def spherical_axes(
    rows: Any,
    weights: Array,
    start: Array,
    n_starts: int,
    limits: Limits,
    random: np.random.RandomState,
) -> tuple[Array, Trace]:
    """The best basis from ``start`` and from random ones, turned to the scores' principal axes."""
    descents = (
        _Descent(rows, weights, polar(random.standard_normal(start.shape)) if number else start)
        for number in range(n_starts)
    )
    best, trace = best_of(
        descents, limits, lambda left: 2 * weights.sum() - left, finishes_all=True
    )
    scores = best.scores
    return best.basis @ top_eigen(scores.T * weights @ scores, scores.shape[1])[1], trace
