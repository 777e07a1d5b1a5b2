"""The smoothly clipped absolute deviation of Fan and Li (2001), alone or blended with L1."""

from dataclasses import dataclass

import numpy as np

from anypca._penalties.base import Penalty
from anypca._types import Array

_REACH = 3.7  # it is flat from this many times the knot


@dataclass(frozen=True)
class Scad(Penalty):
    """Divided by its knot, so that it starts with L1's slope and a weight means the same."""

    has_plateau = True

    knot: float
    l1_ratio: float = 0.0

    def value(self, size: Array) -> Array:
        clipped = np.minimum(size, _REACH * self.knot)
        scad = clipped - np.maximum(clipped - self.knot, 0) ** 2 / (2 * (_REACH - 1) * self.knot)
        return self.l1_ratio * size + (1 - self.l1_ratio) * scad

    def slope(self, size: Array) -> Array:
        scad = np.clip((_REACH - size / self.knot) / (_REACH - 1), 0, 1)
        return self.l1_ratio + (1 - self.l1_ratio) * scad

    def critical_weight(self, target: Array, curvature: Array) -> Array:
        # A loading can pay for itself near 0, or out on the flat part.
        far = target**2 / (2 * np.maximum(self.value(target), 1e-300))
        return curvature * np.maximum(target, far)
