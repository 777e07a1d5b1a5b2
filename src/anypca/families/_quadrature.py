"""Expectations over a normal link, by Gauss-Hermite rules."""

from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import DTypeLike


@cache
def normal_rule(n_nodes: int) -> tuple[list[float], list[float]]:
    """The nodes, and weights that add up to 1, for a standard normal variable."""
    nodes, weights = hermegauss(n_nodes)
    return nodes.tolist(), (weights / weights.sum()).tolist()


def least_variance(dtype: DTypeLike) -> float:
    """Added to every variance, since the rule's slope in the variance divides by its root."""
    return 1e-6 if np.dtype(dtype) == np.float32 else 1e-8
