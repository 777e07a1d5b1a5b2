"""Counts whose variance equals their mean."""

from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from anypca._compiled.functions import exp
from anypca._types import Array
from anypca.families._base import Family


def _poisson_cell(x: Any, link: Any, _first: Any, _second: Any) -> tuple[Any, Any, Any]:
    mean = exp(link)
    return mean - x * link, mean - x, mean


def _expected_cell(x: Any, link: Any, half_variance: Any, _first: Any, _second: Any) -> Any:
    mean = exp(link + half_variance)
    return mean - x * link, mean - x, mean


class Poisson(Family):
    """Counts, with a log link. Fractions are fitted as a quasi-likelihood."""

    name = "poisson"
    support = "values of 0 or more"
    _counts = _takes_size_factor = True
    _formula = _poisson_cell
    _expected_formula = _expected_cell

    def mean(self, link: Array) -> Array:
        return np.exp(link)

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def loss(self, x: Array, link: Array) -> Array:
        return np.exp(link) - x * link

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        mean = np.exp(link)
        return mean - x, mean

    def constant(self, x: Array) -> Array:
        return gammaln(x + 1)

    def in_support(self, x: Array) -> Array:
        return x >= 0

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        return random.poisson(np.exp(link))

    def _compress_tail(self, x: Array) -> Array:
        return np.log1p(x)

    def _saturated_loss(self, x: Array) -> Array:
        return x - xlogy(x, x)
