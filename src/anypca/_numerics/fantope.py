"""The convex relaxation of sparse PCA, by ADMM (Vu, Cho, Lei and Rohe, 2013)."""

import math
import time
from dataclasses import dataclass

import numpy as np

from anypca._numerics.eigen import principal_directions, top_eigen
from anypca._numerics.loop import Limits, StopReason, Trace
from anypca._types import Array

MOST_COLUMNS = 1000
_STEPS_BETWEEN_CHECKS = 5
_SEARCHES = 12
_SEARCH_ITERATIONS = 300


def capped_weights(values: Array, rank: int, counts: Array | None = None) -> Array:
    """The nearest values from 0 to 1 that add up to ``rank``, each taken ``counts`` times."""
    counts = np.ones(len(values)) if counts is None else counts
    # The clipped sum is piecewise linear in the shift.
    corners = np.concatenate([values, values - 1])
    order = np.argsort(-corners, kind="stable")
    corners, slopes = corners[order], np.cumsum(np.concatenate([counts, -counts])[order])
    sums = np.concatenate([[0], np.cumsum(slopes[:-1] * (corners[:-1] - corners[1:]))])
    piece = np.searchsorted(sums, min(rank, sums[-1])) - 1  # rounding can leave all of them short
    return np.clip(values - corners[piece] + (rank - sums[piece]) / slopes[piece], 0, 1)


def project(matrix: Array, rank: int) -> Array:
    """The nearest matrix with eigenvalues from 0 to 1 that add up to ``rank``."""
    values, vectors = np.linalg.eigh(matrix)
    weights = capped_weights(values, rank)
    kept = weights > 0
    return vectors[:, kept] * weights[kept] @ vectors[:, kept].T


def default_weight(scatter: Array) -> float:
    """The typical size of a covariance, which is that of its noise where most are noise."""
    sizes = np.abs(scatter[np.triu_indices(len(scatter), 1)])
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


@dataclass(frozen=True)
class Relaxed:
    sparse: Array  # the solution, with exact zeros
    trace: Trace
    gap: float  # the optimum is at most this much better

    def directions(self, scatter: Array, rank: int) -> Array:
        """The solution's leading subspace, as principal axes."""
        basis = principal_directions(self.sparse, rank, np.flatnonzero(self.sparse.any(axis=0)))
        directions = basis @ top_eigen(basis.T @ scatter @ basis, rank)[1]
        return np.where(np.abs(directions) < 1e-12, 0, directions)


def relax(scatter: Array, rank: int, weight: float, limits: Limits) -> Relaxed:
    """Maximise tr(SH) - weight |H|_1. The trace is that of the best H so far, negated."""
    # A column that is tied to no other by more than the weight can only enter alone.
    ties = np.abs(scatter - np.diag(np.diag(scatter))).max(axis=0) > weight
    # Among equal variances, as in standardised data, rounding must not be what chooses.
    variances = (np.diag(scatter) / (np.diag(scatter).max() or 1)).round(10)
    ties[np.lexsort([-np.abs(scatter).sum(axis=0), -variances])[:rank]] = True
    own, whole = scatter[np.ix_(ties, ties)], np.zeros(scatter.shape)
    # The projection deals with the strong components exactly, so the weakest sets the scale.
    leading = top_eigen(own, rank)[0]
    scale = float(max(leading[-1], weight, 1e-7 * leading[0])) or 1.0
    sparse, dual, step = np.zeros(own.shape), np.zeros(own.shape), scale
    values: list[float] = []
    gap = math.inf
    reason: StopReason | None = None
    while reason is None:
        feasible, before = project(sparse + (own - dual) / step, rank), sparse
        shifted = feasible + dual / step
        clipped = np.clip(shifted, -weight / step, weight / step)
        sparse, dual = shifted - clipped, step * clipped
        value = weight * np.abs(feasible).sum() - (own * feasible).sum()
        values.append(float(min(value, values[-1] if values else value)))
        if len(values) >= limits.max_iter or time.monotonic() >= limits.deadline:
            reason = "max_iter" if len(values) >= limits.max_iter else "max_time"
        if reason or len(values) % _STEPS_BETWEEN_CHECKS == 0:
            gap = float(top_eigen(own - dual, rank)[0].sum() + value)
            apart = np.linalg.norm(feasible - sparse)
            moved = np.linalg.norm(sparse - before) * step / scale
            if limits.tol and gap <= limits.tol * scale and apart**2 <= limits.tol:
                reason = "converged"
            step *= 2 if apart > 10 * moved else 0.5 if moved > 10 * apart else 1
    whole[np.ix_(ties, ties)] = sparse if np.trace(sparse) > rank - 0.5 else feasible
    gains = (-np.diff(values, prepend=values[0])).tolist()
    return Relaxed(whole, Trace(gains, values[-1], reason), max(gap, 0.0))


def choose_columns(
    scatter: Array, rank: int, count: int, limits: Limits
) -> tuple[Array, float, Relaxed]:
    """Bisects for a weight that leaves ``count`` columns. If it leaves more, the heaviest stay."""
    brief = Limits(min(limits.max_iter, _SEARCH_ITERATIONS), max(limits.tol, 1e-4), limits.deadline)
    low, high = 0.0, float(np.abs(scatter - np.diag(np.diag(scatter))).max())
    for _ in range(_SEARCHES):
        middle = (low + high) / 2
        n_left = relax(scatter, rank, middle, brief).sparse.any(axis=0).sum()
        low, high = (middle, high) if n_left >= count else (low, middle)
        if n_left == count:
            break
    best = relax(scatter, rank, low, limits)
    # Places that the relaxation leaves open go to the columns most tied to its own.
    shares = np.diag(best.sparse)
    order = np.lexsort([-np.abs(scatter) @ np.abs(shares), -shares.round(6)])
    return np.sort(order[:count]), low, best
