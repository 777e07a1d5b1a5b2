"""The adaptive L0 penalty of Frommlet and Nuel (2016)."""

import math

import numpy as np

from anypca._penalties.base import Penalty
from anypca._types import Array

_DELTA = 1e-8


class AdaptiveL0(Penalty):
    """``log(1 + size^2 / delta)``, the function that its reweighted ridge descends.

    The ridge ``size^2 / (earlier size^2 + delta)`` has this function's slope wherever the two
    sizes agree, so their fixed points are the same. Neither lets a zero loading return.
    """

    entry_slope = math.inf

    def value(self, size: Array) -> Array:
        return np.log1p(size**2 / _DELTA)

    def slope(self, size: Array) -> Array:
        return size * self.stiffness(size)

    def stiffness(self, size: Array) -> Array:
        return 2 / (size**2 + _DELTA)

    def critical_weight(self, target: Array, curvature: Array) -> Array:
        # Beyond it, curvature * (size - target) + 2 * weight / size has no root.
        return curvature * target**2 / 8
