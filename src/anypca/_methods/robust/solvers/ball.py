"""Unit vectors within an l_q ball: those whose sum of |entry|^q is at most a radius."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anypca._types import Array

_HALVINGS = 45
_NEGLIGIBLE = 1e-10  # what the allowance for rounding in `holds` can let in


class Ball(NamedTuple):
    exponent: float  # above 0, and at most 1
    radius: float  # at least 1, which only the axes meet

    def holds(self, sizes: Array) -> bool:
        """Whether these positive entries are within it, at unit length."""
        unit = sizes / np.linalg.norm(sizes)
        return bool((unit**self.exponent).sum() <= self.radius * (1 + 1e-12))

    def nearest(self, vector: Array) -> Array:
        """The nearer of two unit vectors: with the least entries cut, or with all of them shrunk.

        The first is Han and Liu's step. At the exponent 1, the second is the nearest of all.
        """
        order = np.argsort(-np.abs(vector), kind="stable")[: np.count_nonzero(vector)]
        sizes, result = np.abs(vector[order]), np.zeros(len(vector))
        if not len(order):
            return result

        def cut(count: float) -> Array:
            whole = int(np.ceil(count))
            return sizes[:whole] * np.minimum(count - np.arange(whole), 1)

        def shrunk(kept: float) -> Array:
            level = (1 - kept) * sizes[0]
            return sizes[: np.searchsorted(-sizes, -level)] - level

        found = (self._widest(cut, 1, len(sizes)), self._widest(shrunk, 1e-9, 1))
        units = [own / np.linalg.norm(own) for own in found if self.holds(own)]
        best = max(units, key=lambda own: float(own @ sizes[: len(own)]))
        result[order[: len(best)]] = best * (best > _NEGLIGIBLE)
        return result * np.sign(vector)

    def _widest(self, entries: Callable[[float], Array], inside: float, most: float) -> Array:
        """By halving, which unlike a root finder's result stays on the inner side."""
        if self.holds(entries(most)):
            return entries(most)
        for _ in range(_HALVINGS):
            middle = (inside + most) / 2
            inside, most = (middle, most) if self.holds(entries(middle)) else (inside, middle)
        return entries(inside)
