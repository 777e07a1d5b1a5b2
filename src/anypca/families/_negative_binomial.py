"""Counts that vary more than Poisson counts do."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import digamma, expit, gammaln, polygamma, xlog1py, xlogy

from anypca._compiled.functions import logistic_parts
from anypca._types import Array
from anypca.families._base import ColumnSummary, Family, Tally, positive_parameter

# Data that are no more variable than Poisson counts would send the estimate to infinity.
_LOG_BOUNDS = np.log(1e-3), np.log(1e4)


def _negative_binomial_cell(
    x: Any, link: Any, dispersion: Any, log_dispersion: Any
) -> tuple[Any, Any, Any]:
    above, below, share, rest = logistic_parts(link - log_dispersion)
    return (
        dispersion * above + x * below,
        dispersion * share - x * rest,
        (dispersion + x) * share * rest,
    )


class NegativeBinomial(Family):
    """Counts with variance ``mean + mean**2 / dispersion``, with a log link.

    Parameters
    ----------
    dispersion : float, array with one per column, "shared" or "per_column"
        Larger is closer to Poisson. The two words ask for a maximum-likelihood estimate, which
        the fitted model holds in ``family_.dispersion``. In a table that also has columns other
        than counts, it is estimated without the components. "per_column" needs many columns
        per component: with few, some get a component to themselves and look like Poisson counts.
    """

    name = "negative_binomial"
    support = "values of 0 or more"
    _counts = _takes_size_factor = True
    _formula = _negative_binomial_cell

    def __init__(self, dispersion: float | Array | str = "shared") -> None:
        self.dispersion = positive_parameter("dispersion", dispersion, ["shared", "per_column"])

    def mean(self, link: Array) -> Array:
        return np.exp(link)

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def loss(self, x: Array, link: Array) -> Array:
        odds = link - np.log(self.dispersion)
        return self.dispersion * np.logaddexp(0, odds) + x * np.logaddexp(0, -odds)

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        odds = link - np.log(self.dispersion)
        share, rest = expit(odds), expit(-odds)
        return self.dispersion * share - x * rest, (self.dispersion + x) * share * rest

    def constant(self, x: Array) -> Array:
        return gammaln(x + 1) + gammaln(self.dispersion) - gammaln(x + self.dispersion)

    def in_support(self, x: Array) -> Array:
        return x >= 0

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        return random.negative_binomial(self.dispersion, expit(np.log(self.dispersion) - link))

    @property
    def _is_estimated(self) -> bool:
        return isinstance(self.dispersion, str)

    def _settled(self, columns: ColumnSummary) -> Self:
        if not self._is_estimated:
            return self
        shared = self.dispersion == "shared"
        return self._with(dispersion=1.0 if shared else np.ones(columns.n_columns))

    def _newton_step(
        self, tally: Tally, column_sums: Callable[[Family], tuple[Array, Array]], free: Array
    ) -> Array:
        """In log(dispersion). The sweep gives the loss's derivatives, the tally the constant's."""
        own = self._take(tally.columns).dispersion
        totals = own + tally.values
        first = own * (digamma(own) - digamma(totals))
        second = first + own**2 * (polygamma(1, own) - polygamma(1, totals))
        swept = column_sums(DispersionDerivatives(self.dispersion))
        slope, curvature = (
            free * (sums + np.bincount(tally.columns, tally.weights * rest, len(free)))
            for sums, rest in zip(swept, (first, second), strict=True)
        )
        if not np.ndim(logs := np.log(self.dispersion)):
            slope, curvature = slope.sum(), curvature.sum()
        # Dividing by at least |slope| limits the step to 1, and copes with negative curvature.
        step = -slope / np.maximum(np.maximum(curvature, np.abs(slope)), 1e-12)
        return np.clip(logs + step, *_LOG_BOUNDS) - logs

    def _moved(self, step: Array) -> Self:
        return self._with(dispersion=self.dispersion * np.exp(step))

    def _compress_tail(self, x: Array) -> Array:
        return np.log1p(x)

    def _saturated_loss(self, x: Array) -> Array:
        return xlog1py(self.dispersion, x / self.dispersion) - xlogy(x, x / (x + self.dispersion))

    def _formula_parameters(self) -> tuple[Any, ...]:
        return self.dispersion, np.log(self.dispersion)


def _dispersion_cell(
    x: Any, link: Any, dispersion: Any, log_dispersion: Any
) -> tuple[Any, Any, Any]:
    above, below, share, rest = logistic_parts(link - log_dispersion)
    slope = dispersion * (above - share) + x * rest
    return (
        dispersion * above + x * below,
        slope,
        dispersion * (above - share - share * share) + x * share * rest,
    )


class DispersionDerivatives(NegativeBinomial):
    """Makes a sweep return the loss's derivatives in log(dispersion), and not in the link."""

    _formula = _dispersion_cell

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        odds = link - np.log(self.dispersion)
        above, share, rest = np.logaddexp(0, odds), expit(odds), expit(-odds)
        slope = self.dispersion * (above - share) + x * rest
        return slope, self.dispersion * (above - share - share**2) + x * share * rest
