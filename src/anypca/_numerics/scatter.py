"""A symmetric matrix of all pairs of columns: held whole, or known by its products."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from anypca._data.centred import Centred
from anypca._numerics.eigen import principal_directions, top_eigen
from anypca._numerics.svd import Product
from anypca._types import Array

MOST_HELD_COLUMNS = 2000  # beyond this, products with sparse or wide data cost less
_KEPT_NUMBERS = 20_000_000


class Scatter:
    """Known by its products."""

    def __init__(self, times: Product, diagonal: Array, *, is_semidefinite: bool = True) -> None:
        """The rows and columns whose ``diagonal`` is 0 are made 0 too, whatever the rounding."""
        self._times, self.diagonal, self._is_semidefinite = times, diagonal, is_semidefinite
        self._kept: dict[int, Array] = {}

    @property
    def trace(self) -> float:
        return float(self.diagonal.sum())

    def times(self, thin: Array) -> Array:
        usable = (self.diagonal > 0)[:, None]
        return (usable * self._times(usable * thin.reshape(len(thin), -1))).reshape(thin.shape)

    def rows(self, chosen: Array) -> Array:
        """A sparse fit asks for the same few again and again, so the latest are kept."""
        usable, size, places = self.diagonal > 0, len(self.diagonal), chosen.tolist()
        if (len(self._kept) + len(places)) * (width := usable.sum()) > _KEPT_NUMBERS:
            self._kept = {own: self._kept[own].copy() for own in places if own in self._kept}
        if new := [own for own in places if own not in self._kept]:
            found = self.times(unit_vectors(size, np.array(new)))[usable]
            self._kept.update(zip(new, np.ascontiguousarray(found.T), strict=True))
        kept = np.array([self._kept[own] for own in places]).reshape(len(places), width)
        if width == size:
            return kept
        rows = np.zeros((len(places), size))
        rows[:, usable] = kept
        return rows

    def leading(self, rank: int) -> tuple[Array, Array]:
        """The algebraically largest eigenvalues, falling, and their vectors."""
        size = len(self.diagonal)
        if not self.diagonal.any():
            return np.zeros(rank), np.eye(size, rank)
        if 2 * rank >= size:
            return top_eigen(self.times(np.eye(size)), rank)
        operator = LinearOperator((size, size), self.times, dtype=float)
        values, vectors = eigsh(operator, rank, which="LA", v0=_fixed_start(size), tol=1e-12)
        return values[::-1], vectors[:, ::-1]

    def directions(self, rank: int) -> Array:
        """The leading eigenvectors. Those without variance are zero."""
        values, vectors = self.leading(rank)
        return vectors * (values > 1e-13 * values[0]) * (self.diagonal > 0)[:, None]

    def shortfall(self) -> float:
        """Enough to add to the diagonal to leave no eigenvalue below zero."""
        if self._is_semidefinite or not self.diagonal.any():
            return 0.0
        # ARPACK's tolerance is relative, so the eigenvalue is kept away from zero.
        size, shift = len(self.diagonal), self.diagonal.mean()
        turned = LinearOperator((size, size), lambda v: shift * v - self.times(v), dtype=float)
        return max(
            float(eigsh(turned, 1, which="LA", v0=_fixed_start(size), tol=1e-4)[0][0] - shift), 0
        )


class WholeScatter(Scatter):
    def __init__(self, matrix: Array) -> None:
        self.matrix, self.diagonal = matrix, np.diag(matrix)

    def times(self, thin: Array) -> Array:
        used = np.flatnonzero(thin.reshape(len(thin), -1).any(axis=1))
        return self.matrix[used].T @ thin[used] if 4 * len(used) < len(thin) else self.matrix @ thin

    def rows(self, chosen: Array) -> Array:
        return self.matrix[chosen]

    def leading(self, rank: int) -> tuple[Array, Array]:
        return top_eigen(self.matrix, rank)

    def directions(self, rank: int) -> Array:
        return principal_directions(self.matrix, rank)

    def shortfall(self) -> float:
        return max(float(top_eigen(-self.matrix, 1)[0][0]), 0)


class DataCovariance(Scatter):
    """The unbiased one."""

    def __init__(self, data: Centred) -> None:
        diagonal = data.variances * data.unbiasing * data.varying
        super().__init__(lambda thin: data.covariance_times(thin) * data.unbiasing, diagonal)
        self.data = data


def covariance_of(data: Centred) -> Scatter:
    """It is formed only where it is small, or not much larger than the data."""
    matrix, n_columns = data.matrix, data.shape[1]
    is_in_memory = sparse.issparse(matrix) or isinstance(matrix, np.ndarray)
    if is_in_memory and n_columns > MOST_HELD_COLUMNS and 4 * matrix.size < n_columns**2:
        return DataCovariance(data)
    covariance = data.covariance() * data.unbiasing
    covariance[~data.varying] = covariance[:, ~data.varying] = 0
    return WholeScatter(covariance)


def unit_vectors(size: int, chosen: Array) -> Array:
    return 1.0 * (np.arange(size)[:, None] == chosen)


def _fixed_start(size: int) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, size)
