"""Yes/no answers as a normal variable that is cut at zero."""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from anypca._types import Array
from anypca.families._base import Family


class Probit(Family):
    """Yes/no answers as 1 and 0, with a probit link. It is not compiled, so it is slower."""

    name = "probit"
    support = "0 or 1"

    def mean(self, link: Array) -> Array:
        return ndtr(link)

    def link(self, mean: Array) -> Array:
        return ndtri(np.clip(mean, 0, 1))

    def loss(self, x: Array, link: Array) -> Array:
        return -log_ndtr((2 * x - 1) * link)

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        return self._evaluate(x, link)[1:]

    def _evaluate(self, x: Array, link: Array) -> tuple[Array, Array, Array]:
        """All from one special function, in a form that lasts far into both tails."""
        sign = 2 * x - 1
        shortfall = np.maximum(-sign * link / np.sqrt(2), -26)  # erfcx overflows beyond
        scaled = erfcx(shortfall)
        hazard = np.sqrt(2 / np.pi) / scaled
        return shortfall**2 - np.log(scaled / 2), -sign * hazard, hazard * (hazard + sign * link)

    def in_support(self, x: Array) -> Array:
        return (x == 0) | (x == 1)

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        return random.binomial(1, ndtr(link))
