"""Successes out of a fixed number of trials, and yes/no answers."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, gammaln, logit, xlogy

from anypca._compiled.functions import logistic_parts
from anypca._types import Array
from anypca.families._base import LOGISTIC_VARIANCE, ColumnSummary, Family, positive_parameter


def _binomial_cell(x: Any, link: Any, n_trials: Any, _second: Any) -> tuple[Any, Any, Any]:
    failure_loss, success_loss, success, failure = logistic_parts(link)
    failures = n_trials - x
    return (
        failures * failure_loss + x * success_loss,
        failures * success - x * failure,
        n_trials * success * failure,
    )


class Binomial(Family):
    """The number of successes, with a logit link.

    Parameters
    ----------
    n_trials : int, array with one per column, or "max"
        The number of trials behind each cell: 2 for genotypes. "max" takes the largest value in
        the training data.
    """

    name = "binomial"
    support = "values from 0 to {n_trials}"
    _counts = True
    _formula = _binomial_cell

    def __init__(self, n_trials: int | Array | str = "max") -> None:
        self.n_trials = positive_parameter("n_trials", n_trials, ["max"])

    def mean(self, link: Array) -> Array:
        return self.n_trials * expit(link)

    def link(self, mean: Array) -> Array:
        return logit(np.clip(mean / self.n_trials, 0, 1))

    def loss(self, x: Array, link: Array) -> Array:
        return (self.n_trials - x) * np.logaddexp(0, link) + x * np.logaddexp(0, -link)

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        mean = self.mean(link)
        return mean - x, mean * expit(-link)

    def constant(self, x: Array) -> Array:
        return gammaln(x + 1) + gammaln(self.n_trials - x + 1) - gammaln(self.n_trials + 1)

    def in_support(self, x: Array) -> Array:
        return (x >= 0) & (x <= self.n_trials)

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        return random.binomial(np.asarray(self.n_trials, dtype=int), expit(link))

    def _settled(self, columns: ColumnSummary) -> Self:
        if not isinstance(self.n_trials, str):
            return self
        return self._with(n_trials=int(np.ceil(np.clip(columns.largest(), 1, 2**53))))

    def _saturated_loss(self, x: Array) -> Array:
        failures = self.n_trials - x
        return -xlogy(x, x / self.n_trials) - xlogy(failures, failures / self.n_trials)

    def _link_noise(self, means: Array) -> Array:
        return LOGISTIC_VARIANCE / self.n_trials + 0 * means

    def _formula_parameters(self) -> tuple[Any, ...]:
        return (self.n_trials,)


class Bernoulli(Binomial):
    """Yes/no answers as 1 and 0, with a logit link."""

    name = "bernoulli"
    support = "values from 0 to 1"
    n_trials = 1

    def __init__(self) -> None:
        pass

    def constant(self, x: Array) -> Array:
        return np.zeros_like(x, float)
