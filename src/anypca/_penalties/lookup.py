"""Penalties by name."""

from anypca._penalties.adaptive_l0 import AdaptiveL0
from anypca._penalties.base import Penalty
from anypca._penalties.l1 import L1
from anypca._penalties.scad import Scad


def as_penalty(name: str, scad_knot: float, l1_ratio: float) -> Penalty:
    return {
        "l1": L1(),
        "scad": Scad(scad_knot),
        "l1+scad": Scad(scad_knot, l1_ratio),
        "l0": AdaptiveL0(),
    }[name]
