"""The forms that a posterior's covariance can have.

A symmetric matrix is held as one row of the entries that the form has: none, the diagonal or the
lower triangle.
"""

from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar, Self

import numpy as np

from anypca._types import Array

_NUMBERS_IN_CACHE, _LEAST_SIDE_BY_SIDE = 1 << 15, 64


class CovarianceForm(ABC):
    is_uncertain: ClassVar[bool] = True
    follows_turns: ClassVar[bool] = False  # whether any change of axes keeps the form

    def __init__(self, rank: int) -> None:
        self.rank, (self.first, self.second) = rank, self._places(rank)
        self.n_entries, self.on_diagonal = len(self.first), self.first == self.second

    @classmethod
    @cache
    def of_rank(cls, rank: int) -> Self:
        return cls(rank)

    @staticmethod
    @abstractmethod
    def _places(rank: int) -> tuple[Array, Array]:
        """Returns each entry's row and column."""

    @abstractmethod
    def times(self, entries: Array, vectors: Array) -> Array:
        """Multiplies each matrix with its vector."""

    @abstractmethod
    def inverted(self, precisions: Array) -> tuple[Array, Array]:
        """Returns the covariances, and the entropies less log(2 pi) / 2 for each component."""

    def outer(self, vectors: Array) -> Array:
        leading = vectors[:, : self.n_entries]
        return leading * leading

    def diagonal(self, entries: Array) -> Array:
        return entries

    def for_traces(self, entries: Array) -> Array:
        """Weights the entries so that their product with another matrix's is tr(AB)."""
        return entries

    def symmetric(self, entries: Array) -> Array:
        matrices = np.zeros((len(entries), self.rank, self.rank))
        matrices[:, self.first, self.second] = entries
        return matrices

    def entries(self, matrices: Array) -> Array:
        return matrices[..., self.first, self.second]

    def of_diagonal(self, diagonal: Array) -> Array:
        return self.on_diagonal * diagonal[..., self.first]

    def converted(self, entries: Array, form: "CovarianceForm") -> Array:
        """Returns the same matrices in another form, without the entries that it lacks."""
        return entries if type(form) is type(self) else form.of_diagonal(self.diagonal(entries))

    def total(self, entries: Array, weights: Array) -> Array:
        """Returns the weighted sum, as a matrix."""
        return self.symmetric(np.asarray(weights @ entries)[None])[0]

    def transformed(self, entries: Array, matrix: Array) -> Array:
        """Returns the entries of ``matrix.T @ V @ matrix``. The matrix need not be square."""
        new, upper, lower = self.of_rank(matrix.shape[1]), matrix[self.first], matrix[self.second]
        paired = upper[:, new.first] * lower[:, new.second]
        paired += lower[:, new.first] * upper[:, new.second]
        return entries @ self.for_traces(paired.T / 2).T


_ZERO = np.zeros((), np.float32)  # of any shape, and it widens no array to which it is added


class PointMass(CovarianceForm):
    """No uncertainty, as under a ridge. Its arrays have no columns, so a sweep sees no variance."""

    is_uncertain = False

    @staticmethod
    def _places(rank: int) -> tuple[Array, Array]:
        return np.arange(0), np.arange(0)

    def times(self, entries: Array, vectors: Array) -> Array:
        return _ZERO

    def inverted(self, precisions: Array) -> tuple[Array, Array]:
        return precisions, np.zeros(len(precisions), like=precisions)

    def diagonal(self, entries: Array) -> Array:
        return _ZERO

    def converted(self, entries: Array, form: CovarianceForm) -> Array:
        return _ZERO


class Diagonal(CovarianceForm):
    @staticmethod
    def _places(rank: int) -> tuple[Array, Array]:
        return np.arange(rank), np.arange(rank)

    def times(self, entries: Array, vectors: Array) -> Array:
        return entries * vectors

    def inverted(self, precisions: Array) -> tuple[Array, Array]:
        return 1 / precisions, (self.rank - np.log(precisions).sum(axis=1)) / 2


class Full(CovarianceForm):
    follows_turns = True

    def __init__(self, rank: int) -> None:
        super().__init__(rank)
        self._entry_at = np.zeros((rank, rank), np.intp)
        self._entry_at[self.first, self.second] = np.arange(self.n_entries)
        self._entry_at[self.second, self.first] = np.arange(self.n_entries)

    @staticmethod
    def _places(rank: int) -> tuple[Array, Array]:
        return np.tril_indices(rank)

    def outer(self, vectors: Array) -> Array:
        return np.take(vectors, self.first, axis=1) * np.take(vectors, self.second, axis=1)

    def diagonal(self, entries: Array) -> Array:
        return entries[:, np.flatnonzero(self.on_diagonal)]

    def for_traces(self, entries: Array) -> Array:
        return entries * (2.0 - self.on_diagonal)

    def symmetric(self, entries: Array) -> Array:
        return np.take(entries, self._entry_at, axis=1)

    def times(self, entries: Array, vectors: Array) -> Array:
        return (self.symmetric(entries) @ vectors[..., None])[..., 0]

    def inverted(self, precisions: Array) -> tuple[Array, Array]:
        """Rounding can spoil a precision. Its NaN then makes a line search reject the step."""
        if isinstance(precisions, np.ndarray):
            return self._eliminated(precisions)
        matrices = self.symmetric(precisions)
        signs, logs = np.linalg.slogdet(matrices)
        matrices = np.where((signs > 0)[:, None, None], matrices, np.eye(self.rank))
        entropies = np.where(signs > 0, (self.rank - logs) / 2, np.nan)
        return self.entries(np.linalg.inv(matrices)), entropies

    @np.errstate(all="ignore")
    def _eliminated(self, precisions: Array) -> tuple[Array, Array]:
        """Gauss-Jordan on lower triangles, many side by side. LAPACK takes five times as long."""
        covariances, logs = np.empty(precisions.shape), np.zeros(len(precisions))
        height = max(_LEAST_SIDE_BY_SIDE, _NUMBERS_IN_CACHE // max(self.n_entries, 1))
        for rows in (slice(start, start + height) for start in range(0, len(logs), height)):
            work = np.array(precisions[rows].T, np.float64, order="C")
            for pivot, places in enumerate(self._entry_at):
                line = work[places]
                logs[rows] += np.log(line[pivot])
                scaled = line / line[pivot]
                work -= line[self.first] * scaled[self.second]
                work[places], work[places[pivot]] = scaled, -1 / line[pivot]
            covariances[rows] = -work.T
        return covariances, (self.rank - logs) / 2


Forms = tuple[type[CovarianceForm], type[CovarianceForm]]  # the rows', and the columns'
POINT_MASSES: Forms = PointMass, PointMass
