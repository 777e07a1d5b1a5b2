"""Which components stand out from the noise.

Let a component's data precision be s times its prior's, in the geometric mean over the two sides.
On a Gaussian table of n rows and p columns, its squared singular value then lies
sqrt(n p) (s + 1 / s - 2) noise variances above the edge of the noise's spectrum, about which noise
varies by the Tracy-Widom law. A component is kept if noise would rarely reach its s.

Below s = 1 it collapses by itself, and from about 2.5 the ELBO is higher with it than without
(Nakajima, Sugiyama, Babacan and Tomioka, 2013). In between the ELBO is too strict, since the
posteriors are too narrow: it drops components that still predict hidden cells. But s is an average,
and misses a component of a few extreme rows or columns. So one is also kept if it gains the ELBO
several times its price.
"""

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._numerics.gaussian.noise import noise_edge
from anypca._numerics.svd import leading_singular
from anypca._sweep.request import Products
from anypca._types import Array

PATIENCE = 4  # see `Supported.kept`
_SAFE_MARGIN = 0.6
_SURE_STRENGTH = 2.5
_CAUTION = 3.0  # the gain is overstated, since the other components could make up for part of it
_TRACY_WIDOM_QUANTILE = 2.0  # noise passes it once in a hundred tables
# Outside Gaussian data, a normal posterior itself leaves residuals up to a tenth too variable.
_LEAST_EDGE = 1.15


class Supported:
    """Follows the components' margins from one revision to the next."""

    def __init__(self, rank: int) -> None:
        self._margins = np.full(rank, -np.inf)
        self.are_falling = False  # whether a few more revisions like the last would drop one

    @property
    def are_safe(self) -> bool:
        """Whether all are far from falling."""
        return bool((self._margins > _SAFE_MARGIN).all())

    def kept(self, now: Array, patience: int) -> Array:
        """Returns those that pass, or would after ``patience`` more revisions like the last."""
        # A turn changes the components' places, so they are matched by their order.
        changes = (np.sort(now) - np.sort(self._margins))[now.argsort().argsort()]
        kept = np.flatnonzero(now + (patience * np.maximum(changes, 0) if patience else 0) > 0)
        self.are_falling = bool((now + PATIENCE * changes < 0)[kept].any())
        self._margins = now[kept]
        return kept


def margins(likelihood: Likelihood, scores: Array, by_row: Array, by_column: Array) -> Array:
    """Log margin of the more lenient of the ELBO and Tracy-Widom tests. Positive keeps a component.

    The scores and both sides' posterior variances are in units of their priors.
    """
    weights, by_column = likelihood.weights, np.asarray(by_column)[likelihood.free_columns]
    # By the rows' quadratic models, twice what the scores gain and what the uncertainty costs.
    gain = np.asarray(weights @ (scores**2 / by_row))
    price = -np.asarray(weights @ np.log(by_row)) - np.log(by_column).sum(axis=0)

    n, of_rows = informed(1 - by_row, weights)
    p, of_columns = informed(1 - by_column, np.ones(len(by_column)))
    strength = np.sqrt(of_rows * of_columns) / least_strength(n, p)
    return np.log(np.maximum(gain / np.maximum(_CAUTION * price, 1e-6), strength))


def least_strength(n: Array | float, p: Array) -> Array:
    spread = (n**0.5 + p**0.5) * (n**-0.5 + p**-0.5) ** (1 / 3)
    half = 1 + _TRACY_WIDOM_QUANTILE * spread / np.sqrt(n * p) / 2
    return np.minimum(half + np.sqrt(half**2 - 1), _SURE_STRENGTH)


def informed(removed: Array, weights: Array) -> tuple[Array, Array]:
    """Returns how many rows, or columns, in effect see each component, and their data precision."""
    removed = np.clip(removed.astype(np.float64), 1e-12, 1 - 1e-12)
    total, squares = np.asarray(weights @ removed), np.asarray(weights @ removed**2)
    return total**2 / squares, squares / (total - squares)


def with_residual_components(
    likelihood: Likelihood, factors: Factors, least: int, most: int, random: np.random.RandomState
) -> Factors:
    """Adds the residuals' directions that stand out from noise, for a rank within these bounds."""
    if factors.rank >= most:
        return factors
    units, root_weights = likelihood.link.units[:, None], np.sqrt(likelihood.weights)[:, None]
    free = likelihood.free_columns[:, None]
    # The curvature is taken to be row mass x column mass.
    by_row, by_column = likelihood.curvature(
        factors, Products(free * units**2, np.ones_like(root_weights))
    )
    row_scale = np.sqrt((free * by_column).sum() / (by_row + 1e-300)) * (by_row > 0)
    column_scale = free / np.sqrt(by_column + 1e-300)

    def times(thin: Array) -> Array:
        swept = likelihood.swept(factors, Products(for_rows=units * column_scale * thin))
        return root_weights * row_scale * swept.gradient.for_rows

    def transposed_times(thin: Array) -> Array:
        swept = likelihood.swept(factors, Products(for_columns=row_scale / root_weights * thin))
        return units * column_scale * swept.gradient.for_columns

    wanted, n_rows = most - factors.rank, likelihood.weights.sum()
    left, singular, right = leading_singular(
        times, transposed_times, likelihood.table.shape, wanted, random
    )
    edge = noise_edge(n_rows, max(free.sum(), 1))
    edge = edge if likelihood.table.is_quadratic else max(edge, _LEAST_EDGE)
    new = slice(max((singular[:wanted] ** 2 > n_rows * edge).sum(), least - factors.rank))
    scores = row_scale / root_weights * left[:, new]
    loadings = -column_scale * right[:, new] * singular[new]
    return factors.with_components(
        np.hstack([factors.scores, scores]), np.hstack([factors.loadings, loadings])
    )
