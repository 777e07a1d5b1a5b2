"""Penalties that make loadings sparse. Any sparse method takes any of them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from anypca._types import Array

_REACH = 3.7  # SCAD is flat from this many times the knot
_DELTA = 1e-8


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


class L1(Penalty):
    def value(self, size: Array) -> Array:
        return size

    def slope(self, size: Array) -> Array:
        return np.ones(size.shape)

    def critical_weight(self, target: Array, curvature: Array) -> Array:
        return curvature * target


@dataclass(frozen=True)
class Scad(Penalty):
    """The smoothly clipped absolute deviation of Fan and Li (2001), alone or blended with L1.

    It is divided by its knot, so that it starts with L1's slope and a weight means the same.
    """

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


class AdaptiveL0(Penalty):
    """``log(1 + size^2 / delta)``, which Frommlet and Nuel's (2016) reweighted ridge descends.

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


def as_penalty(name: str, scad_knot: float, l1_ratio: float) -> Penalty:
    return {
        "l1": L1(),
        "scad": Scad(scad_knot),
        "l1+scad": Scad(scad_knot, l1_ratio),
        "l0": AdaptiveL0(),
    }[name]
