"""The form of each row's posterior covariance V = L L', with L diagonal or lower triangular.

A symmetric matrix, like L, is held as one row of the entries that the form has.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from anypca._numerics.block_curvature import Solver
from anypca._types import Array


class CovarianceForm(ABC):
    def __init__(self, rank: int, first: Array, second: Array) -> None:
        self.rank, self.first, self.second = rank, first, second
        self.on_diagonal = first == second
        self.copies = 2.0 - self.on_diagonal  # of each entry in a symmetric matrix

    def outer(self, vectors: Array) -> Array:
        return vectors[:, self.first] * vectors[:, self.second]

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

    def hessians(self, precisions: Array, roots: Array) -> Array:
        """Of tr(K L L') / 2 - log det L in L's entries, with the precisions K held."""
        hessians = self.symmetric(precisions)[:, self.first[:, None], self.first]
        hessians *= self.second[:, None] == self.second
        places = np.flatnonzero(self.on_diagonal)
        hessians[:, places, places] += roots[:, places] ** -2
        return hessians

    def root_gradients(self, precisions: Array, roots: Array) -> Array:
        """Of the same function."""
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
        """Inverts `hessians` without forming them."""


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


class Full(CovarianceForm):
    def __init__(self, rank: int) -> None:
        super().__init__(rank, *np.tril_indices(rank))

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
