"""Each row's, or each column's, own Hessian: sum over its cells of curvature x d d', plus a ridge.

Here d is a row of the design, which holds what that side's parameters are multiplied by. A class
offers the ``thin`` matrix for the sweep, and turns the sums that come back into a solver. The
ridge has one value per component, for all or for each.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from anypca._types import Array

Solver = Callable[[Array], Array]

# Keeps a Hessian invertible where the data say nothing, as at alpha=0 or with separated classes.
DAMPING = 1e-9
_upper_triangle = lru_cache(8)(np.triu_indices)  # every step asks for the same few


def hessians_from_pairs(sums: Array, size: int, precision: Array) -> Array:
    """Full matrices from their upper triangles, with a prior on the first parameters."""
    places = np.zeros((size, size), dtype=np.intp)
    first, second = _upper_triangle(size)
    places[first, second] = places[second, first] = np.arange(len(first))
    hessians = sums.astype(np.float64)[:, places]
    diagonal = np.arange(size)
    # Rounding in the sums must not make the matrix indefinite.
    hessians[:, diagonal, diagonal] *= 1 + 100 * float(np.finfo(sums.dtype).eps)
    hessians[:, diagonal, diagonal] += DAMPING
    hessians[:, : precision.shape[-1], : precision.shape[-1]] += precision
    return hessians


def inverse_of(hessians: Array) -> Solver:
    inverses = np.linalg.inv(hessians)
    return lambda vectors: np.einsum("nij,nj->ni", inverses, vectors)


class ExactBlocks:
    """Costs the square of the rank for each cell. ``earlier`` Hessians are added to these."""

    def __init__(self, design: Array, earlier: Array | float = 0.0) -> None:
        self._size, self._earlier = design.shape[1], earlier
        first, second = _upper_triangle(self._size)
        self.thin = design[:, first] * design[:, second]

    def solver(self, sums: Array, ridge: Array, _weights: Array, _other_sums: Array) -> Solver:
        precision = ridge[..., None] * np.eye(ridge.shape[-1])
        hessians = hessians_from_pairs(sums, self._size, precision)
        hessians += self._earlier
        return inverse_of(hessians)


class MomentBlocks:
    """Costs twice the rank for each cell, and stores no matrix per row.

    Read a row's curvatures as weights on the design. Its Hessian is then mass x (mean mean' +
    covariance). The mass, the mean and the variances are exact; the correlations are shared by
    all rows, so one eigendecomposition inverts them all.
    """

    def __init__(self, design: Array, rank: int) -> None:
        self._rank = rank
        self._has_intercept = design.shape[1] > rank
        anchor = design[:, [rank]] if self._has_intercept else np.ones_like(design[:, :1])
        self._terms = np.delete(design, rank, axis=1) if self._has_intercept else design
        self.thin = np.hstack([anchor**2, anchor * self._terms, self._terms**2])

    def moments(self, sums: Array) -> tuple[Array, Array, Array]:
        """The masses, the terms' means, and their sums of squares about those."""
        size, mass = self._terms.shape[1], sums[:, :1] + DAMPING
        mean, squares = sums[:, 1 : size + 1] / mass, sums[:, size + 1 :]
        return mass, mean, np.maximum(squares - mass * mean**2, 1e-5 * squares)

    def solver(self, sums: Array, ridge: Array, weights: Array, other_sums: Array) -> Solver:
        """``other_sums`` are the other side's, whose masses weight the shared correlations."""
        return self.solver_from(sums, ridge, weights, self.gram(other_sums))

    def gram(self, other_sums: Array) -> Array:
        """The terms' products, summed over the design's rows with their masses."""
        return self._terms.T @ (other_sums[:, :1].astype(np.float64) * self._terms)

    def solver_from(self, sums: Array, ridge: Array, weights: Array, gram: Array) -> Solver:
        """It takes none of the design's rows, so ``sums`` and ``gram`` may be of any others."""
        size, dtype = self._terms.shape[1], sums.dtype
        mass, mean, spread = self.moments(sums)
        ridge = ridge[None] if ridge.ndim == 1 else ridge
        ridge = np.hstack([ridge, np.zeros((len(ridge), size - self._rank), like=ridge)])
        diagonal = spread + (ridge + DAMPING).astype(dtype)

        between = mean.T @ (weights[:, None] * mass * mean)
        covariance = gram - between
        deviations = np.sqrt(np.maximum(np.diag(covariance), 1e-5 * np.diag(gram)) + DAMPING)
        values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
        values, vectors = np.clip(values, 1e-2, size).astype(dtype), vectors.astype(dtype)
        # The ridge is uncorrelated, so it weakens the correlations by its share of the diagonal.
        data_share = (spread / diagonal).mean(axis=1, keepdims=True)
        inverse_values, scale = 1 / (1 + data_share * (values - 1)), 1 / np.sqrt(diagonal)

        def solve_centred(targets: Array) -> Array:
            return ((targets * scale) @ vectors * inverse_values) @ vectors.T * scale

        def along_mean(steps: Array) -> Array:
            return np.einsum("ij,ij->i", mean, steps)[:, None]

        def eliminate_intercept(targets: Array) -> Array:
            targets = targets.astype(dtype)
            intercept = targets[:, [self._rank]]
            steps = solve_centred(np.delete(targets, self._rank, axis=1) - mean * intercept)
            before, after = np.hsplit(steps, [self._rank])
            return np.hstack([before, intercept / mass - along_mean(steps), after])

        if self._has_intercept:
            return eliminate_intercept
        solved_mean = solve_centred(mean)
        correction = solved_mean / (1 / mass + along_mean(solved_mean))

        def sherman_morrison(targets: Array) -> Array:
            steps = solve_centred(targets.astype(dtype))
            return steps - correction * along_mean(steps)

        return sherman_morrison


Blocks = ExactBlocks | MomentBlocks
