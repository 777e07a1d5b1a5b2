"""Rotating loadings so that each column loads on few factors."""

import numpy as np

from anypca._numerics.principal_axes import varimax
from anypca._types import Array

_MOST_STARTS = 10
_WORK_OF_ALL_STARTS = 1e6  # loadings x factors, summed over the starts


def simple_structure(loadings: Array, *, oblique: bool) -> Array:
    """T with columns of unit length: the loadings become L inv(T)', and their factors Z T.

    It is direct oblimin (quartimin), or varimax with Kaiser's normalisation, as in R's psych. Both
    have local minima.
    """
    rank = loadings.shape[1]
    if rank < 2:
        return np.eye(rank)
    if not oblique:
        loadings = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-12)
    n_starts = int(np.clip(_WORK_OF_ALL_STARTS // (loadings.size * rank), 1, _MOST_STARTS))
    drawn = np.random.default_rng(0).normal(size=(n_starts - 1, rank, rank))
    found = []
    for start in [np.eye(rank), *np.linalg.qr(drawn)[0]]:
        begun = loadings @ start
        turn = start @ (_quartimin(begun) if oblique else varimax(begun, np.ones(len(begun))))
        squares = np.linalg.solve(turn, loadings.T).T ** 2
        shared = (squares.sum(axis=1) ** 2).sum() - (squares**2).sum()
        found.append((shared if oblique else -squares.var(axis=0).sum(), turn))
    return min(found, key=lambda pair: pair[0])[1]


def _quartimin(loadings: Array) -> Array:
    from statsmodels.multivariate.factor_rotation import rotate_factors  # slow to import

    with np.errstate(divide="ignore"):  # it logs the gradient's length, which can be 0
        return rotate_factors(loadings, "quartimin", tol=1e-7, max_tries=1000)[1]
