"""What a penalty must provide."""

from abc import ABC, abstractmethod

import numpy as np

from anypca._types import Array


class Penalty(ABC):
    """A function of each loading's size, with the value 0 at 0, at a weight of 1."""

    #: The pull that a zero loading withstands.
    entry_slope: float = 1.0
    #: Whether a loading can rest away from zero although zero would be better.
    has_plateau: bool = False

    @abstractmethod
    def value(self, size: Array) -> Array: ...

    @abstractmethod
    def slope(self, size: Array) -> Array:
        """The derivative, for sizes above 0."""

    @abstractmethod
    def critical_weight(self, target: Array, curvature: Array) -> Array:
        """The weight above which ``curvature * (size - target)^2 / 2`` plus this settles at 0."""

    def stiffness(self, size: Array) -> Array:
        """What to add to the loss's curvature when scaling a step."""
        return np.zeros(size.shape)
