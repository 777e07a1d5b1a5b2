"""The form of each posterior covariance V = L L', with L diagonal or lower triangular.

A symmetric matrix, like L, is held as one row of the entries that the form has.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from anypca._compiled.jit import kernel
from anypca._numerics.block_curvature import Solver
from anypca._types import Array

_MOST_UNCOMPILED_WORK = 500_000
_SIDE_BY_SIDE = 64


class CovarianceForm(ABC):
    follows_turns: ClassVar[bool] = False  # whether any change of axes keeps the form

    def __init__(self, rank: int, first: Array, second: Array) -> None:
        self.rank, self.first, self.second = rank, first, second
        self.on_diagonal = first == second
        self.copies = 2.0 - self.on_diagonal  # of each entry in a symmetric matrix

    def of_rank(self, rank: int) -> "CovarianceForm":
        return (Full if self.follows_turns else Diagonal)(rank)

    def outer(self, vectors: Array) -> Array:
        return np.take(vectors, self.first, axis=1) * np.take(vectors, self.second, axis=1)

    def lower(self, entries: Array) -> Array:
        matrices = np.zeros((len(entries), self.rank, self.rank))
        matrices[:, self.first, self.second] = entries
        return matrices

    def symmetric(self, entries: Array) -> Array:
        matrices = self.lower(entries)
        matrices[:, self.second, self.first] = entries
        return matrices

    def entries(self, matrices: Array) -> Array:
        return matrices[:, self.first, self.second]

    def converted(self, entries: Array, form: "CovarianceForm") -> Array:
        """The same matrices in another form, without the entries that it lacks."""
        if type(form) is type(self):
            return entries
        converted = np.zeros((len(entries), len(form.first)), like=entries)
        converted[:, form.on_diagonal] = self.diagonal(entries)
        return converted

    def diagonal(self, entries: Array) -> Array:
        return entries[:, np.flatnonzero(self.on_diagonal)]

    def total(self, entries: Array, weights: Array) -> Array:
        """The weighted sum, as a matrix."""
        return self.symmetric(np.asarray(weights @ entries)[None])[0]

    def transformed(self, entries: Array, matrix: Array) -> Array:
        """Those of ``matrix.T @ V @ matrix``. The matrix need not be square."""
        new, upper, lower = self.of_rank(matrix.shape[1]), matrix[self.first], matrix[self.second]
        paired = upper[:, new.first] * lower[:, new.second]
        paired += lower[:, new.first] * upper[:, new.second]
        return entries @ (paired * self.copies[:, None] / 2)

    def root_gradients(self, precisions: Array, roots: Array) -> Array:
        """Of tr(K L L') / 2 - log det L in L's entries, with the precisions K held."""
        gradients = self.times_roots(precisions, roots)
        gradients[:, self.on_diagonal] -= 1 / roots[:, self.on_diagonal]
        return gradients

    def stretched(self, roots: Array, stretch: Array) -> Array:
        """For scores that are multiplied by ``stretch``, if the form can follow them."""
        return roots

    def pull_back(
        self, precisions: Array, roots: Array, stretch: Array, weights: Array
    ) -> tuple[Array, Array]:
        """From the precisions after `stretched`: those before it, and the slope in the stretch."""
        return precisions, 0 * stretch

    @abstractmethod
    def covariances(self, roots: Array) -> Array: ...

    @abstractmethod
    def times(self, symmetric: Array, vectors: Array) -> Array: ...

    @abstractmethod
    def times_roots(self, symmetric: Array, roots: Array) -> Array: ...

    @abstractmethod
    def best_roots(self, precisions: Array) -> Array:
        """Those of the inverses."""

    @abstractmethod
    def solver(self, precisions: Array, roots: Array) -> Solver:
        """Inverts the Hessians that go with `root_gradients`, without forming them."""

    @abstractmethod
    def inverted(self, precisions: Array) -> tuple[Array, Array]:
        """The covariances, and their log determinants."""


class Covariances(NamedTuple):
    """One for each row, or for each column."""

    form: CovarianceForm
    entries: Array

    @property
    def variances(self) -> Array:
        return self.form.diagonal(self.entries)


class Diagonal(CovarianceForm):
    def __init__(self, rank: int) -> None:
        super().__init__(rank, np.arange(rank), np.arange(rank))

    def covariances(self, roots: Array) -> Array:
        return roots**2

    def times(self, symmetric: Array, vectors: Array) -> Array:
        return symmetric * vectors

    def times_roots(self, symmetric: Array, roots: Array) -> Array:
        return symmetric * roots

    def best_roots(self, precisions: Array) -> Array:
        return precisions**-0.5

    def solver(self, precisions: Array, roots: Array) -> Solver:
        inverses = 1 / (precisions + roots**-2)
        return lambda gradients: inverses * gradients

    def inverted(self, precisions: Array) -> tuple[Array, Array]:
        return 1 / precisions, -np.log(precisions).sum(axis=1)

    def diagonal(self, entries: Array) -> Array:
        return entries

    def outer(self, vectors: Array) -> Array:
        return vectors[:, : self.rank] * vectors[:, : self.rank]


class Full(CovarianceForm):
    follows_turns = True

    def __init__(self, rank: int) -> None:
        super().__init__(rank, *np.tril_indices(rank))
        self._places = np.zeros((rank, rank), np.intp)
        self._places[self.first, self.second] = np.arange(len(self.first))
        self._places[self.second, self.first] = np.arange(len(self.first))

    def stretched(self, roots: Array, stretch: Array) -> Array:
        upper: Any = np.linalg.qr(self.lower(roots).mT @ stretch, mode="r")
        return self.entries(upper.mT * np.sign(np.diagonal(upper, 0, 1, 2))[:, None])

    def pull_back(
        self, precisions: Array, roots: Array, stretch: Array, weights: Array
    ) -> tuple[Array, Array]:
        lower, half = self.lower(roots), stretch @ self.symmetric(precisions)
        slope = np.tensordot(weights, lower @ (lower.mT @ half), 1)
        return self.entries(half @ stretch.T), slope - weights.sum() * np.linalg.inv(stretch).T

    def covariances(self, roots: Array) -> Array:
        lower = self.lower(roots)
        return self.entries(lower @ lower.mT)

    def times(self, symmetric: Array, vectors: Array) -> Array:
        return (self.symmetric(symmetric) @ vectors[..., None])[..., 0]

    def times_roots(self, symmetric: Array, roots: Array) -> Array:
        return self.entries(self.symmetric(symmetric) @ self.lower(roots))

    def best_roots(self, precisions: Array) -> Array:
        matrices = self.symmetric(precisions * (1 + 1e-5 * self.on_diagonal))  # against rounding
        # Factorising in reverse order gives K = U U' with U upper triangular.
        upper = np.linalg.cholesky(matrices[:, ::-1, ::-1])[:, ::-1, ::-1]
        return self.entries(np.linalg.inv(upper).mT)

    def solver(self, precisions: Array, roots: Array) -> Solver:
        # With K^-1 = C C', each trailing block of K is inverted by the same block of C.
        best = self.best_roots(precisions)
        lower, shares = self.lower(best), np.ones(roots.shape)
        shares[:, self.on_diagonal] /= (
            1 + (best[:, self.on_diagonal] / roots[:, self.on_diagonal]) ** 2
        )

        def solve(gradients: Array) -> Array:
            return self.entries(
                lower @ self.lower(shares * self.entries(lower.mT @ self.lower(gradients)))
            )

        return solve

    def symmetric(self, entries: Array) -> Array:
        return np.take(entries, self._places, axis=1)

    def inverted(self, precisions: Array) -> tuple[Array, Array]:
        """Rounding can spoil a precision. Its NaN then makes a line search reject the step."""
        if (
            isinstance(precisions, np.ndarray)
            and precisions.size * self.rank > _MOST_UNCOMPILED_WORK
        ):
            precisions = np.ascontiguousarray(precisions, np.float64)
            covariances, logs = np.empty_like(precisions), np.zeros(len(precisions))
            _invert(precisions, self._places, covariances, logs)
            return covariances, -logs
        matrices = self.symmetric(precisions)
        signs, logs = np.linalg.slogdet(matrices)
        matrices = np.where((signs > 0)[:, None, None], matrices, np.eye(self.rank))
        return self.entries(np.linalg.inv(matrices)), np.where(signs > 0, -logs, np.nan)


@kernel
def _invert(matrices: Array, places: Array, inverses: Array, log_determinants: Array) -> None:
    """Gauss-Jordan on lower triangles, many side by side. LAPACK takes ten times as long."""
    rank, size = len(places), matrices.shape[1]
    work, line = np.ones((size, _SIDE_BY_SIDE)), np.empty((rank, _SIDE_BY_SIDE))
    for first in range(0, len(matrices), _SIDE_BY_SIDE):
        n = min(_SIDE_BY_SIDE, len(matrices) - first)
        for i in range(n):
            for entry in range(size):
                work[entry, i] = matrices[first + i, entry]
        for pivot in range(rank):
            for a in range(rank):
                for i in range(n):
                    line[a, i] = work[places[pivot, a], i]
            for i in range(n):
                log_determinants[first + i] += np.log(line[pivot, i])
                line[pivot, i] = 1 / line[pivot, i]
            for a in range(rank):
                for b in range(a + 1):
                    own = work[places[a, b]]
                    for i in range(n):
                        own[i] -= line[a, i] * line[b, i] * line[pivot, i]
            for a in range(rank):
                for i in range(n):
                    work[places[pivot, a], i] = line[pivot, i] * (-1 if a == pivot else line[a, i])
        for i in range(n):
            for entry in range(size):
                inverses[first + i, entry] = -work[entry, i]
