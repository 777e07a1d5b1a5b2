"""The spatial median, and the multivariate Kendall's tau matrix."""

import numpy as np

from anypca._types import Array

_BLOCK_PAIRS = 1 << 21
# A pair closer than this share of its squared lengths would lose its digits in a Gram matrix.
_NEAR = 1e-6
_MOST_MEDIAN_STEPS = 500


def spatial_median(rows: Array, weights: Array) -> Array:
    """The point of least total distance, by Weiszfeld's steps with Vardi and Zhang's guard."""
    centre = np.quantile(rows, 0.5, axis=0, weights=weights, method="inverted_cdf")
    for _ in range(_MOST_MEDIAN_STEPS):
        offsets = rows - centre
        distances = np.linalg.norm(offsets, axis=1)
        apart = distances > 0
        closeness = weights[apart] / distances[apart]
        pull, held = closeness @ offsets[apart], weights[~apart].sum()
        if (strength := np.linalg.norm(pull)) <= held + 1e-10 * weights.sum():
            break
        centre = centre + (1 - held / strength) * pull / closeness.sum()
    return centre


def spatial_kendall(rows: Array, weights: Array) -> Array:
    """The mean of dd' / |d|^2 over the differences d of distinct rows, which should be centred."""
    rows, places = np.unique(rows, axis=0, return_inverse=True)
    weights, squares = np.bincount(places.ravel(), weights), np.einsum("ij,ij->i", rows, rows)
    total, height = np.zeros((rows.shape[1],) * 2), max(1, _BLOCK_PAIRS // len(rows))
    for start in range(0, len(rows), height):
        own = slice(start, start + height)
        lengths = squares[own, None] + squares
        distances = lengths - 2 * rows[own] @ rows.T
        near = distances <= _NEAR * lengths
        ties = np.outer(weights[own], weights) / np.where(near, np.inf, distances)
        total += rows[own].T @ (ties.sum(axis=1, keepdims=True) * rows[own] - ties @ rows)
        for first, flags in enumerate(near, start):
            if len(others := first + 1 + np.flatnonzero(flags[first + 1 :])):
                differences = rows[others] - rows[first]
                shares = weights[first] * weights[others] / (differences**2).sum(axis=1)
                total += differences.T * shares @ differences
    return (total + total.T) / (2 * np.trace(total) or 1)
