"""Cai, Ma and Wu's reduction of sparse PCA to a regression with few non-zero rows."""

from collections.abc import Iterator

import numpy as np

from anypca._data.centred import Centred, dense
from anypca._data.numbers import refuse_beyond
from anypca._notice import notify
from anypca._numerics.svd import leading_axes
from anypca._types import Array

_CHUNK_CELLS = 1 << 19
_MOST_SCREENED_CELLS = 100_000_000
_SIDES = np.array([1.0, -1.0])[:, None, None]


def regression_estimates(data: Centred, rank: int, random: np.random.RandomState) -> list[Array]:
    """The two noisy estimates of the loadings, each columns x rank with unit noise."""
    (n_rows, n_columns), seed = data.shape, random.randint(2**31)
    scale = np.sqrt(np.median(data.variances[data.varying]))

    def copies() -> Iterator[tuple[slice, Array]]:
        """Runs of the rows plus and minus one draw of noise: two independent samples."""
        noise, height = np.random.default_rng(seed), max(1, _CHUNK_CELLS // n_columns)
        for start in range(0, n_rows, height):
            run = slice(start, start + height)
            rows = (dense(data.matrix[run]) - data.mean) / scale
            yield run, (rows + _SIDES * noise.standard_normal(rows.shape)) * data.varying

    variances = np.zeros((2, n_columns))
    for _, pair in copies():
        variances += (pair**2).sum(axis=1) / n_rows
    bar = 2 * (1 + 3 * np.sqrt(np.log(n_columns) / n_rows))
    screened = [_at_least(own >= bar, own, rank) for own in variances]
    n_cells = n_rows * max(map(len, screened))
    what = "cells in the columns that pass its screen"
    refuse_beyond(
        "RegressionSparsePCA", n_cells, _MOST_SCREENED_CELLS, what, "SparseExponentialPCA"
    )
    parts = [[pair[side][:, own] for side, own in enumerate(screened)] for _, pair in copies()]
    bases = []
    for rows in map(np.vstack, zip(*parts, strict=True)):
        sample = Centred(rows, np.ones(n_rows), np.zeros(rows.shape[1]))
        bases.append(np.linalg.qr(rows @ leading_axes(sample, rank, random).directions)[0])
    estimates = [np.zeros((n_columns, rank)) for _ in bases]
    for run, pair in copies():
        for estimate, basis, other in zip(estimates, bases, pair[::-1], strict=True):
            estimate += other.T @ basis[run] / np.sqrt(2)
    return estimates


def thresholded_subspace(estimates: list[Array], weight: float) -> Array:
    """Each estimate keeps the rows that pay their price, and the two subspaces are averaged."""
    n_columns, rank = estimates[0].shape
    complexity = 2.1 * np.log(np.e * n_columns / np.arange(1, n_columns + 1))
    prices = weight * 1.05**2 * (rank + np.sqrt(2 * rank * complexity) + complexity)
    bases = []
    for estimate in estimates:
        sizes = (estimate**2).sum(axis=1)
        best = np.cumsum(prices - np.sort(sizes)[::-1]).argmin()
        kept, basis = _at_least(sizes > prices[best], sizes, rank), np.zeros(estimate.shape)
        vectors, singular, _ = np.linalg.svd(estimate[kept], full_matrices=False)
        # Where the two share no column their directions tie, and the stronger ones should win.
        basis[kept] = vectors * (1 + 1e-6 * np.log1p(singular))
        bases.append(basis)
    both = np.hstack(bases)
    used, subspace = np.flatnonzero(both.any(axis=1)), np.zeros((n_columns, rank))
    subspace[used] = np.linalg.svd(both[used], full_matrices=False)[0][:, :rank]
    return subspace


def _at_least(passed: Array, sizes: Array, rank: int) -> Array:
    if passed.sum() >= rank:
        return np.flatnonzero(passed)
    notify(f"Fewer than {rank} columns stand out from the noise, so the largest are kept.")
    return np.sort(np.argsort(-sizes)[:rank])
