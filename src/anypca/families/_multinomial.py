"""Counts that share out a given row total."""

import numpy as np
from scipy.special import gammaln, xlogy

from anypca._types import Array
from anypca.families._poisson import Poisson


class Multinomial(Poisson):
    """Each row's counts given their total, with a softmax link.

    The fit is that of `Poisson` with a free row intercept, whose best value turns the exponential
    into the softmax. The likelihood is the multinomial's own.
    """

    name = "multinomial"
    _given_total = True

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        """Draw rows whose totals are those of the means, rounded."""
        mean = np.exp(link)
        totals = mean.sum(axis=-1)
        return random.multinomial(np.rint(totals).astype(int), mean / totals[..., None])

    def _row_constant(self, totals: Array) -> Array:
        # Conditioning divides by the Poisson probability of the total at its own mean.
        return xlogy(totals, totals) - totals - gammaln(totals + 1)
