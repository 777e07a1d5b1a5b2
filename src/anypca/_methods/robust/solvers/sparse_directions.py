"""Directions of most variance with a given number of loadings (Yuan and Zhang, 2013)."""

import numpy as np

from anypca._numerics import fantope
from anypca._numerics.eigen import principal_directions, top_eigen, unit_columns
from anypca._numerics.loop import Limits
from anypca._numerics.svd import Product
from anypca._types import Array

_MOST_STEPS = 100
_STEADY_STEPS = 5  # without a change of any support
_AXIS_STARTS = 20
# Up to this size, the relaxation is cheap enough to serve as one more start.
_MOST_RELAXED_COLUMNS = 200
_ROUGH = Limits(50, 1e-3)


def sparse_directions(times: Product, diagonal: Array, guesses: Array, counts: Array) -> Array:
    """One after another, each in what the earlier scores leave of the semidefinite matrix.

    Projecting them out would leave the variance of their correlated neighbours, to be found again.
    The method is local, so it starts from every guess and from the axes of most variance.
    """
    found = np.zeros((len(diagonal), 0))
    usable = diagonal > 0
    axes = np.argsort(-diagonal.round(12 - int(np.log10(diagonal.max()))), kind="stable")[
        :_AXIS_STARTS
    ]
    starts = np.hstack([guesses, _axes(len(diagonal), axes)])

    explained = np.zeros(found.shape)  # the matrix less explained @ explained.T is what is left

    def deflated(thin: Array) -> Array:
        return times(thin) - explained @ (explained.T @ thin)

    for count in counts:
        product = deflated(starts)
        support, steady = _largest(product, usable, count), 0
        vectors = unit_columns(product * support)
        for _ in range(_MOST_STEPS):
            product, before = deflated(vectors), support
            support = _largest(product, usable, count)
            vectors = unit_columns(product * support)
            if (steady := (steady + 1) * np.array_equal(support, before)) == _STEADY_STEPS:
                break
        variances = (vectors * deflated(vectors)).sum(axis=0)
        held = np.flatnonzero(support[:, (variances >= (1 - 1e-9) * variances.max()).argmax()])
        value, vector = top_eigen(deflated(_axes(len(diagonal), held))[held], 1)
        direction = np.zeros(len(diagonal))
        direction[held] = vector[:, 0] * (value[0] > 1e-13 * diagonal.sum())
        found = np.column_stack([found, direction])
        if direction.any():
            explained = np.hstack([explained, deflated(direction[:, None]) / np.sqrt(value[0])])
    return found


def _axes(size: int, chosen: Array) -> Array:
    return 1.0 * (np.arange(size)[:, None] == chosen)


def _largest(vectors: Array, usable: Array, count: int) -> Array:
    sizes, support = np.where(usable[:, None], np.abs(vectors), -1), np.zeros(vectors.shape, bool)
    np.put_along_axis(support, np.argpartition(-sizes, count - 1, axis=0)[:count], True, axis=0)
    return support


def semidefinite(scatter: Array) -> Array:
    """Shifted by a multiple of the identity, which changes no sparse direction."""
    shortfall = max(float(top_eigen(-scatter, 1)[0][0]), 0)
    return scatter + shortfall * np.diag(np.diag(scatter) > 0)


def of_given_sizes(scatter: Array, counts: Array) -> Array:
    shifted, rank = semidefinite(scatter), len(counts)
    guesses = principal_directions(scatter, min(rank + 2, len(scatter)))
    if len(scatter) <= _MOST_RELAXED_COLUMNS:
        relaxed = fantope.relax(scatter, rank, fantope.default_weight(scatter), _ROUGH)
        guesses = np.hstack([relaxed.directions(scatter, rank), guesses])
    return sparse_directions(shifted.__matmul__, np.diag(shifted), guesses, counts)
