"""Positive amounts whose spread grows with their size."""

from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from anypca._compiled.functions import exp
from anypca._types import Array
from anypca.families._base import Family, positive_parameter


def _gamma_cell(x: Any, link: Any, shape: Any, _second: Any) -> tuple[Any, Any, Any]:
    ratio = shape * x * exp(-link)
    return ratio + shape * link, shape - ratio, ratio


def _expected_cell(x: Any, link: Any, half_variance: Any, shape: Any, _second: Any) -> Any:
    ratio = shape * x * exp(half_variance - link)
    return ratio + shape * link, shape - ratio, ratio


class Gamma(Family):
    """Positive amounts with variance ``mean**2 / shape``, with a log link.

    The canonical link, -1 / mean, must stay negative, which the scores of a new row cannot
    promise. The log link has no such constraint and keeps the loss convex.

    Parameters
    ----------
    shape : float or array with one per column
    """

    name = "gamma"
    support = "values above 0"
    _formula = _gamma_cell
    _expected_formula = _expected_cell

    def __init__(self, shape: float | Array = 1.0) -> None:
        self.shape = positive_parameter("shape", shape)

    def mean(self, link: Array) -> Array:
        return np.exp(link)

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def loss(self, x: Array, link: Array) -> Array:
        return self.shape * (x * np.exp(-link) + link)

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        ratio = self.shape * x * np.exp(-link)
        return self.shape - ratio, ratio

    def constant(self, x: Array) -> Array:
        return gammaln(self.shape) - xlogy(self.shape, self.shape) - xlogy(self.shape - 1, x)

    def in_support(self, x: Array) -> Array:
        return x > 0

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        return random.gamma(self.shape, np.exp(link) / self.shape)

    def _formula_parameters(self) -> tuple[Any, ...]:
        return (self.shape,)
