"""The lasso."""

import numpy as np

from anypca._penalties.base import Penalty
from anypca._types import Array


class L1(Penalty):
    def value(self, size: Array) -> Array:
        return size

    def slope(self, size: Array) -> Array:
        return np.ones(size.shape)

    def critical_weight(self, target: Array, curvature: Array) -> Array:
        return curvature * target
