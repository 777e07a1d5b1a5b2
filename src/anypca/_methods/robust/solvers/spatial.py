"""The spatial median, and the multivariate Kendall's tau matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.centred import ShiftedRows, dense, squared_norms
from anypca._numerics.scatter import Scatter
from anypca._types import Array

_BLOCK_PAIRS = 1 << 21
# A pair closer than this share of its squared lengths would lose its digits in a Gram matrix.
_NEAR = 1e-6
_MOST_MEDIAN_STEPS = 500


def spatial_median(rows: Any, weights: Array) -> Array:
    """The point of least total distance, by Weiszfeld's steps with Vardi and Zhang's guard."""
    if sparse.issparse(rows):
        centre = np.zeros(rows.shape[1])
    else:
        centre = np.quantile(rows, 0.5, axis=0, weights=weights, method="inverted_cdf")
    for _ in range(_MOST_MEDIAN_STEPS):
        offsets = ShiftedRows.of(rows, centre)
        distances = np.sqrt(offsets.squared_norms())
        closeness = np.divide(weights, distances, out=0 * distances, where=distances > 0)
        pull, held = offsets.transposed_times(closeness[:, None])[:, 0], weights @ (distances == 0)
        if (strength := np.linalg.norm(pull)) <= held + 1e-10 * weights.sum():
            break
        centre = centre + (1 - held / strength) * pull / closeness.sum()
    return centre


def _laplacian(rows: Any, weights: Array) -> Iterator[tuple[slice, Array, Any]]:
    """Runs of the rows of the L for which X'LX sums w w' dd' / |d|^2 over the pairs.

    The pairs that are too near for that are left out of it, and listed.
    """
    squares, height = squared_norms(rows), max(1, _BLOCK_PAIRS // rows.shape[0])
    for start in range(0, rows.shape[0], height):
        own = slice(start, start + height)
        lengths = squares[own, None] + squares
        distances = lengths - 2 * dense(rows[own] @ rows.T)
        near = distances <= _NEAR * lengths
        ties = -np.outer(weights[own], weights) / np.where(near, np.inf, distances)
        np.fill_diagonal(ties[:, own], -ties.sum(axis=1))
        yield own, ties, np.nonzero(np.triu(near, start + 1))


def _near_pairs(
    rows: Any, weights: Array, first: Array, second: Array
) -> Iterator[tuple[Any, Array]]:
    """Runs of the pairs' differences at unit length times sqrt(w w'), and the factors for that."""
    for start in range(0, len(first), step := 1 + _BLOCK_PAIRS // rows.shape[1]):
        one, other = first[start : start + step], second[start : start + step]
        differences = rows[one] - rows[other]
        squares = np.maximum(squared_norms(differences), 1e-300)
        scales = np.sqrt(weights[one] * weights[other] / squares)
        yield differences * scales[:, None], scales


def spatial_kendall(rows: Array, weights: Array) -> Array:
    """The mean of dd' / |d|^2 over the differences d of distinct rows, which should be centred."""
    rows, places = np.unique(rows, axis=0, return_inverse=True)
    weights, total = np.bincount(places.ravel(), weights), np.zeros((rows.shape[1],) * 2)
    for own, laplacian, (first, second) in _laplacian(rows, weights):
        total += rows[own].T @ (laplacian @ rows)
        for near, _ in _near_pairs(rows, weights, own.start + first, second):
            total += near.T @ near
    return (total + total.T) / (2 * np.trace(total) or 1)


def spatial_kendall_products(rows: Any, weights: Array) -> Scatter:
    """The same for rows that are fewer than their columns. It holds a number for each pair."""
    # Equal rows have equal projections, and no others do.
    keys = sparse.csr_array(rows) @ np.random.default_rng(0).normal(size=rows.shape[1])
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    rows, weights = rows[firsts], np.bincount(places, weights)
    laplacian, diagonal, pairs = np.empty((len(firsts),) * 2), np.zeros(rows.shape[1]), []
    for own, block, (first, second) in _laplacian(rows, weights):
        laplacian[own] = block
        pairs.append((own.start + first, second))
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    columns = rows.T.tocsr() if sparse.issparse(rows) else rows.T
    for start in range(0, len(diagonal), step := 1 + _BLOCK_PAIRS // len(firsts)):
        own = slice(start, start + step)
        values = dense(columns[own])
        sums = (columns[own] @ laplacian * values).sum(axis=1)
        diagonal[own] = sums * (np.ptp(values, axis=1) > 0)
    scales = [np.zeros(0)]
    for near, own_scales in _near_pairs(rows, weights, first, second):
        diagonal += (near * near).sum(axis=0)
        scales.append(own_scales)
    # Times the rows, this gives the near pairs' scaled differences, which are too many to hold.
    identity = sparse.eye_array(len(firsts), format="csr")
    pairing = sparse.diags_array(np.concatenate(scales)) @ (identity[first] - identity[second])
    diagonal = np.maximum(diagonal, 0)
    total = diagonal.sum() or 1

    def times(thin: Array) -> Array:
        projected = rows @ thin
        return columns @ (laplacian @ projected + pairing.T @ (pairing @ projected)) / total

    return Scatter(times, diagonal / total)
