"""Standard normal scores, and loadings whose prior precision is fitted for each component."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.priors import Prior
from anypca._sweep.request import Products
from anypca._types import Array

# At a stable point, a component's sum of curvature x loading^2 is at least the number of columns.
_PRUNING_SHARE = 0.1


class _Terms(NamedTuple):
    value: float
    ridge: Array  # the gradient over the loading
    stiffness: Array  # the same, but positive, for scaling the steps


class Relevance(Prior):
    """|Z|^2 / 2 + p / 2 sum log |w_k|^2, since the best precision is p / |w_k|^2.

    ``corrected`` adds sum log(1 + sum_j curvature_ij w_jk^2) / 2, the price of each score's
    uncertainty, with the curvature held fixed between updates. Without ``prune``, the
    loadings' prior is |w_k|^2 / 2 - log |w_k|, under which no component can vanish.
    """

    needs_a_loading = True

    def __init__(self, *, corrected: bool, prune: bool) -> None:
        self._corrected, self._prune = corrected, prune
        # Each score's precision from the data, and what each squared loading costs through them.
        self._score_precisions = self._prices = np.zeros(1)

    def rescaled(self, likelihood: Likelihood, factors: Factors) -> Factors:
        """The same link, with about the scale that each component will settle at."""
        factors, weights = factors.copy(), likelihood.weights
        wanted = self._prune * likelihood.free_columns.sum() + self._corrected * weights.sum()
        now = weights @ factors.scores**2
        if not wanted:  # the least cost has |z|^2 = |w|^2 - 1
            wanted = np.sqrt(0.25 + now * (factors.loadings**2).sum(axis=0)) - 0.5
        factors.stretch(np.sqrt(wanted / now))
        return factors

    def begin(self, likelihood: Likelihood, factors: Factors) -> None:
        if self._corrected:
            squares = Products(for_rows=(factors.loadings * likelihood.link.units[:, None]) ** 2)
            self._score_precisions = likelihood.curvature(factors, squares).for_rows
            variances = Products(for_columns=1 / (1 + self._score_precisions))
            self._prices = likelihood.curvature(factors, variances).for_columns

    def _on_loadings(self, likelihood: Likelihood, loadings: Array) -> _Terms:
        lengths = np.where(self.live, (loadings**2).sum(axis=0), 1)
        if self._prune:
            n_columns = likelihood.free_columns.sum()
            value = n_columns / 2 * np.log(lengths).sum()
            ridge = stiffness = n_columns / lengths
        else:
            value = (lengths - np.log(lengths)).sum() / 2
            ridge, stiffness = 1 - 1 / lengths, 1 + 1 / lengths
        if not self._corrected:
            return _Terms(value, ridge, stiffness)
        # Every row's precision is taken to grow by the same factor, which is exact for a change
        # of scale, and has the right gradient where the curvature was measured.
        weights, precisions = likelihood.weights, self._score_precisions
        price = weights @ (precisions / (1 + precisions)) + 1e-300
        growth = (self._prices * loadings**2).sum(axis=0) / price
        value += (weights @ np.log1p(growth * precisions)).sum() / 2
        prices = weights @ (precisions / (1 + growth * precisions)) / price * self._prices
        return _Terms(value, ridge + prices, stiffness + prices)

    def evaluate(self, likelihood: Likelihood, factors: Factors) -> tuple[float, Factors]:
        terms = self._on_loadings(likelihood, factors.loadings)
        gradient = factors.map(np.zeros_like)
        gradient.scores[:] = likelihood.weights[:, None] * factors.scores
        gradient.loadings[:] = terms.ridge * factors.loadings
        return float(terms.value + (gradient.scores * factors.scores).sum() / 2), gradient

    def precisions(self, likelihood: Likelihood, factors: Factors) -> tuple[Array, Array]:
        return np.ones(factors.rank), self._on_loadings(likelihood, factors.loadings).stiffness

    def limit_step(self, factors: Factors, step: Factors) -> Factors:
        """The objective has no floor at zero loadings, so a long step could skip a minimum."""
        now = factors.loadings
        shrinking = -(step.loadings * now).sum(axis=0) / ((now**2).sum(axis=0) + 1e-300)
        step.turn(np.diag(self.live / np.maximum(1, 3 * shrinking)))
        return step

    def update(
        self, likelihood: Likelihood, factors: Factors, curvatures: Callable[[], Array]
    ) -> Factors | None:
        n_columns = likelihood.free_columns.sum()
        # The curvatures hold this prior's too.
        evidence = ((curvatures() - self._prices) * factors.loadings**2).sum(axis=0) - n_columns
        dying = self._prune & self.live & (evidence < _PRUNING_SHARE * n_columns)
        if dying.any():
            self.live, factors = self.live & ~dying, factors.copy()
            factors.turn(np.diag(self.live))
        self.begin(likelihood, factors)
        return factors if self._corrected or dying.any() else None
