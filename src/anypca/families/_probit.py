"""Yes/no answers as a normal variable that is cut at zero."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from anypca._compiled.functions import normal_parts
from anypca._types import Array
from anypca.families._base import Family


def _probit_cell(x: Any, link: Any, one: Any, _second: Any) -> tuple[Any, Any, Any]:
    sign = x + x - one
    loss, hazard = normal_parts(sign * link)
    return loss, -sign * hazard, hazard * (hazard + sign * link)


class Probit(Family):
    """Yes/no answers as 1 and 0, with a probit link."""

    name = "probit"
    support = "0 or 1"
    _formula = _probit_cell
    _formula_travels = False

    def mean(self, link: Array) -> Array:
        return ndtr(link)

    def link(self, mean: Array) -> Array:
        return ndtri(np.clip(mean, 0, 1))

    def loss(self, x: Array, link: Array) -> Array:
        return -log_ndtr((2 * x - 1) * link)

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        return self._evaluate(x, link)[1:]

    def _evaluate(self, x: Array, link: Array) -> tuple[Array, Array, Array]:
        return _probit_cell(x, link, 1.0, None)

    def _formula_parameters(self) -> tuple[Any, ...]:
        return (1.0,)

    def _link_noise(self, means: Array) -> Array:
        return np.ones_like(means)

    def in_support(self, x: Array) -> Array:
        return (x == 0) | (x == 1)

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        return random.binomial(1, ndtr(link))
