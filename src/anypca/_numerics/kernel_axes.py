"""Principal axes in a kernel's feature space, as weights on the kernel to some landmark rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import eigsh

from anypca._numerics.eigen import top_eigen
from anypca._types import Array


class KernelAxes(NamedTuple):
    """A row's scores are ``kernel(row, landmarks) @ dual - offset``."""

    dual: Array
    offset: Array
    ratios: Array


def exact_axes(matrix: Array, shares: Array, rank: int) -> KernelAxes:
    """Every row is a landmark. The kernel matrix is overwritten."""
    roots = np.sqrt(shares)[:, None]
    means, size = matrix @ shares, np.abs(np.diag(matrix)).max()
    matrix -= means
    matrix -= (means - means @ shares)[:, None]
    matrix *= roots
    matrix *= roots.T
    if len(matrix) > max(500, 20 * rank) and matrix.any():
        values, vectors = eigsh(matrix, rank, which="LA", v0=np.cos(np.arange(len(matrix))))
        values, vectors = values[::-1], vectors[:, ::-1]
    else:
        values, vectors = top_eigen(matrix, rank)
    values = values * (values > 1e-13 * size)
    dual = roots * vectors / np.sqrt(np.where(values > 0, values, np.inf))
    dual -= np.outer(shares, dual.sum(axis=0))  # which is 0 but for rounding
    return KernelAxes(dual, means @ dual, values / (max(np.trace(matrix), values.sum()) or 1))


def nystroem_axes(
    own: Array, chunks: Iterator[tuple[slice, Array]], shares: Array, rank: int
) -> KernelAxes:
    """The best axes within the landmarks' span. The ratios are of the variance in that span."""
    values, vectors = np.linalg.eigh(own)
    kept = values > 1e-12 * values[-1]
    features = vectors[:, kept] / np.sqrt(values[kept])
    mean, second = np.zeros(kept.sum()), np.zeros((kept.sum(),) * 2)
    for run, part in chunks:
        mapped = part @ features
        mean += shares[run] @ mapped
        second += mapped.T * shares[run] @ mapped
    covariance = second - np.outer(mean, mean)
    values, axes = np.zeros(rank), np.zeros((len(mean), rank))
    if found := min(rank, len(mean)):
        values[:found], axes[:, :found] = top_eigen(covariance, found)
    real = values > 1e-12 * np.trace(second)
    ratios = values * real / (np.trace(covariance) or 1)
    return KernelAxes(features @ axes * real, mean @ axes * real, ratios)
