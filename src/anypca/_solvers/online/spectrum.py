"""A symmetric matrix as a multiple of the identity plus a part of low rank."""

from dataclasses import dataclass, replace

import numpy as np

from anypca._saved import Saved
from anypca._solvers.online.capping import Capping
from anypca._solvers.online.mixture import Mixture
from anypca._types import Array


@dataclass(frozen=True)
class Spectrum(Saved):
    basis: Array | None  # None for a diagonal matrix, whose diagonal the values are
    values: Array
    background: float = 0.0  # the eigenvalue outside the basis, and never above the others
    _saved = "basis", "values", "background"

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

    def plus_diagonal(self, diagonal: Array) -> "Spectrum":
        return Spectrum(None, self.values + diagonal)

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
