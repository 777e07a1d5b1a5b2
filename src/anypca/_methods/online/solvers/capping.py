"""Maps from a matrix's eigenvalues to weights in [0, 1] that add up to the rank.

Each takes the eigenvalues, how often each occurs, and a rank below their number. It returns the
capped eigenvalues, which a mirror-descent learner keeps, and the weights.
"""

from collections.abc import Callable

import numpy as np

from anypca._numerics.fantope import capped_weights
from anypca._types import Array

Capping = Callable[[Array, Array, int], tuple[Array, Array]]


def loss_threshold(values: Array, counts: Array, rank: int) -> float:
    order = np.argsort(-values)
    surplus = np.cumsum(counts[order]) - rank
    log_sums = np.logaddexp.accumulate(np.log(counts[order]) - values[order])
    return float((np.log(surplus[surplus > 0]) - log_sums[surplus > 0]).max())


def cap_loss(values: Array, counts: Array, rank: int) -> tuple[Array, Array]:
    """The entropic projection of I - P, whose logarithm the values are minus."""
    capped = np.maximum(values - loss_threshold(values, counts, rank), 0)
    return capped, -np.expm1(-capped)


def cap_gain(values: Array, counts: Array, rank: int) -> tuple[Array, Array]:
    """The entropic projection of P, whose logarithm the values are."""
    order = np.argsort(-values)
    room = rank - (np.cumsum(counts[order]) - counts[order])
    log_tails = np.logaddexp.accumulate((np.log(counts[order]) + values[order])[::-1])[::-1]
    capped = np.minimum(values - (log_tails[room > 0] - np.log(room[room > 0])).min(), 0)
    return capped, np.exp(capped)


def cap_euclidean(values: Array, counts: Array, rank: int) -> tuple[Array, Array]:
    """The Euclidean projection of P."""
    weights = capped_weights(values, rank, counts)
    return weights, weights


def cap_leader(values: Array, counts: Array, rank: int) -> tuple[Array, Array]:
    """All weight on the largest values. Those that tie for the last places share them."""
    order = np.argsort(-values)
    last = values[order[np.searchsorted(np.cumsum(counts[order]), rank)]]
    tied = np.abs(values - last) <= 8 * np.finfo(float).eps * np.abs(values).max()
    ahead = (values > last) & ~tied
    return values, ahead + tied * (rank - counts[ahead].sum()) / counts[tied].sum()
