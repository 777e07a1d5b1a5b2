"""Symmetric matrices in low-rank form: the mixture that a learner plays, and the one it stores."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import null_space

from anypca._methods.online.solvers.capping import Capping
from anypca._saved import Saved
from anypca._types import Array


@dataclass(frozen=True)
class Mixture:
    """A distribution over projections, held as the eigendecomposition of its mean."""

    basis: Array | None  # orthonormal columns; None stands for all the coordinate axes
    weights: Array
    background: float = 0.0  # the weight of every direction outside the basis

    def matrix(self) -> Array:
        if self.basis is None:
            return np.diag(self.weights)
        inside = self.basis * (self.weights - self.background) @ self.basis.T
        return inside + self.background * np.eye(len(self.basis))

    def directions(self, places: Array) -> Array:
        if self.basis is None:
            return 1.0 * (places[:, None] == np.arange(len(self.weights)))
        return self.basis[:, places].T

    def sample(self, rank: int, random: np.random.RandomState) -> Array:
        """Lay the weights end to end, and take the directions under u, u + 1, u + 2, ...

        No weight exceeds 1, so they are distinct, and each is taken with its weight's probability.
        """
        places = self._hits(random.uniform(), rank)
        chosen = self.directions(places[places < len(self.weights)])
        if self.basis is not None and self.background > 0 and len(chosen) < rank:
            outside = random.standard_normal((len(self.basis), rank - len(chosen)))
            for _ in range(2):
                outside -= self.basis @ (self.basis.T @ outside)
            chosen = np.vstack([chosen, np.linalg.qr(outside)[0].T])
        return _padded(chosen, rank)

    def decompose(self, rank: int) -> list[tuple[float, Array]]:
        """What `sample` takes changes only where u passes the end of a weight."""
        if self.basis is not None and self.background > 0:
            outside = null_space(self.basis.T) if self.weights.size else np.eye(len(self.basis))
            weights = np.append(self.weights, np.full(outside.shape[1], self.background))
            return Mixture(np.hstack([self.basis, outside]), weights).decompose(rank)
        cuts = np.unique([0, *np.cumsum(self.weights) % 1, 1])
        parts = []
        for low, high in pairwise(cuts):
            if high - low > 1e-12:  # narrower intervals are rounding
                places = self._hits((low + high) / 2, rank)
                chosen = self.directions(places[places < len(self.weights)])
                parts.append((float(high - low), _padded(chosen, rank)))
        return parts

    def _hits(self, start: float, rank: int) -> Array:
        return np.searchsorted(np.cumsum(self.weights), start + np.arange(rank), side="right")


def _padded(directions: Array, rank: int) -> Array:
    return np.pad(directions, ((0, rank - len(directions)), (0, 0)))


def as_components(directions: Array, rank: int) -> Array:
    """With each one's largest entry positive, and rows of zeros for those that are lacking."""
    largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1)
    return _padded(directions * np.sign(largest), rank)


@dataclass(frozen=True)
class Spectrum(Saved):
    basis: Array | None  # None for a diagonal matrix, whose diagonal the values are
    values: Array
    background: float = 0.0  # the eigenvalue outside the basis, and never above the others

    def plus_dyad(self, row: Array) -> "Spectrum":
        """Exact, at a cost of columns x rank^2 + rank^3."""
        assert self.basis is not None
        basis, values, inside = self.basis, self.values, row @ self.basis
        outside = row - basis @ inside
        outside -= basis @ (outside @ basis)  # once is not enough when little is left
        length = np.linalg.norm(outside)
        if len(values) < len(row) and length > 1e-13 * np.linalg.norm(row):
            basis = np.column_stack([basis, outside / length])
            values, inside = np.append(values, self.background), np.append(inside, length)
        values, turn = np.linalg.eigh(np.diag(values) + np.outer(inside, inside))
        return Spectrum(basis @ turn, values, self.background)

    def plus_matrix(self, matrix: Array) -> "Spectrum":
        own = Mixture(self.basis, self.values, self.background).matrix()
        values, basis = np.linalg.eigh(own + matrix)
        return Spectrum(basis, values, float(values[0]))

    def capped(self, cap: Capping, rank: int) -> tuple["Spectrum", Mixture]:
        n_stored = len(self.values)
        n_outside = 0 if self.basis is None else len(self.basis) - n_stored
        if rank == n_stored + n_outside:
            return self, Mixture(self.basis, np.ones(n_stored), float(n_outside > 0))
        if not n_outside:
            values, weights = cap(self.values, np.ones(n_stored), rank)
            return Spectrum(self.basis, values, float(values.min())), Mixture(self.basis, weights)
        counts = np.append(np.ones(n_stored), n_outside)
        values, weights = cap(np.append(self.values, self.background), counts, rank)
        spectrum = Spectrum(self.basis, values[:-1], float(values[-1]))
        return spectrum, Mixture(self.basis, weights[:-1], float(weights[-1]))

    def merged(self) -> "Spectrum":
        """Without the directions that have joined the background."""
        if self.basis is None:
            return self
        apart = self.values - self.background > 1e-15 * np.abs(self.values).max(initial=0)
        if apart.all():
            return self
        return Spectrum(self.basis[:, apart], self.values[apart], self.background)

    def straightened(self) -> "Spectrum":
        """With the rounding that many rotations have left in the basis removed."""
        return self if self.basis is None else replace(self, basis=np.linalg.qr(self.basis)[0])
