"""Directions of most variance with few loadings, by the truncated power method.

Yuan and Zhang (2013) keep a given number, and Han and Liu (2014) as many as an l_q ball holds.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from anypca._methods.robust.solvers.ball import Ball
from anypca._numerics import fantope
from anypca._numerics.eigen import top_eigen, unit_columns
from anypca._numerics.loop import Limits
from anypca._numerics.scatter import Scatter, WholeScatter, unit_vectors
from anypca._numerics.svd import Product
from anypca._types import Array

_MOST_STEPS = 100
_STEADY_STEPS = 5  # without a change of any support
_AXIS_STARTS = 20
_TRIAL_STEPS, _MOST_STEPS_IN_A_BALL = 5, 1000
# Up to this size, the relaxation is cheap enough to serve as one more start.
_MOST_RELAXED_COLUMNS = 200
_ROUGH = Limits(50, 1e-3)

# From a semidefinite matrix's product and some starts, to a unit vector.
Search = Callable[[Product, Array], Array]


def sparse_directions(times: Product, diagonal: Array, guesses: Array, counts: Array) -> Array:
    searches = [partial(_of_size, count, diagonal > 0) for count in counts]
    return _one_by_one(times, diagonal, guesses, searches)


def _one_by_one(
    times: Product, diagonal: Array, guesses: Array, searches: Iterable[Search]
) -> Array:
    """Each in what the earlier scores leave of the semidefinite matrix.

    Projecting them out would leave the variance of their correlated neighbours, to be found again.
    The method is local, so it starts from every guess and from the axes of most variance.
    """
    axes = np.argsort(-diagonal.round(12 - int(np.log10(diagonal.max()))), kind="stable")
    starts, found = np.hstack([guesses, unit_vectors(len(diagonal), axes[:_AXIS_STARTS])]), []
    explained = np.zeros((len(diagonal), 0))  # the matrix less explained @ explained.T is left

    def deflated(thin: Array) -> Array:
        return times(thin) - explained @ (explained.T @ thin)

    for search in searches:
        direction = search(deflated, starts)
        product = deflated(direction[:, None])
        is_real = (variance := float(direction @ product[:, 0])) > 1e-13 * diagonal.sum()
        found.append(direction * is_real)
        if is_real:
            explained = np.hstack([explained, product / np.sqrt(variance)])
    return np.column_stack(found)


def _of_size(count: int, usable: Array, times: Product, starts: Array) -> Array:
    product = times(starts)
    support, steady = _largest(product, usable, count), 0
    vectors = unit_columns(product * support)
    for _ in range(_MOST_STEPS):
        product, before = times(vectors), support
        support = _largest(product, usable, count)
        vectors = unit_columns(product * support)
        if (steady := (steady + 1) * np.array_equal(support, before)) == _STEADY_STEPS:
            break
    held, direction = np.flatnonzero(support[:, _best(times, vectors)]), np.zeros(len(usable))
    direction[held] = top_eigen(times(unit_vectors(len(usable), held))[held], 1)[1][:, 0]
    return direction


def _within(ball: Ball, times: Product, starts: Array) -> Array:
    """All starts take a few steps, and the best goes on. No step loses variance."""
    vectors = np.column_stack([ball.nearest(own) for own in times(starts).T])
    for step in range(_MOST_STEPS_IN_A_BALL):
        if step == _TRIAL_STEPS:
            vectors = vectors[:, [_best(times, vectors)]]
        products = times(vectors)
        new = np.column_stack([ball.nearest(own) for own in products.T])
        gains = ((new - vectors) * products).sum(axis=0)
        vectors = np.where(gains > 0, new, vectors)
        if step >= _TRIAL_STEPS and gains[0] <= 1e-12 * np.abs(products).max():
            break
    return vectors[:, 0]


def _best(times: Product, vectors: Array) -> int:
    variances = (vectors * times(vectors)).sum(axis=0)
    return int((variances >= (1 - 1e-9) * variances.max()).argmax())


def _largest(vectors: Array, usable: Array, count: int) -> Array:
    sizes, support = np.where(usable[:, None], np.abs(vectors), -1), np.zeros(vectors.shape, bool)
    np.put_along_axis(support, np.argpartition(-sizes, count - 1, axis=0)[:count], True, axis=0)
    return support


def _semidefinite(scatter: Scatter, rank: int) -> tuple[Product, Array, Array]:
    """Its product, its diagonal and some guesses. The shift changes no sparse direction."""
    shift, size = scatter.shortfall() * (scatter.diagonal > 0), len(scatter.diagonal)
    guesses = scatter.directions(min(rank + 2, size))
    if isinstance(scatter, WholeScatter) and size <= _MOST_RELAXED_COLUMNS:
        whole = scatter.matrix
        relaxed = fantope.relax(whole, rank, fantope.default_weight(whole), _ROUGH)
        guesses = np.hstack([relaxed.directions(whole, rank), guesses])
    return (
        lambda thin: scatter.times(thin) + shift[:, None] * thin,
        scatter.diagonal + shift,
        guesses,
    )


def of_given_sizes(scatter: Scatter, counts: Array) -> Array:
    return sparse_directions(*_semidefinite(scatter, len(counts)), counts)


def within_ball(scatter: Scatter, rank: int, ball: Ball) -> Array:
    if not scatter.diagonal.any():
        return np.zeros((len(scatter.diagonal), rank))
    return _one_by_one(*_semidefinite(scatter, rank), [partial(_within, ball)] * rank)
