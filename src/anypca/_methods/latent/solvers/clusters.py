"""A mixture of Bayesian PCA models: each cluster's own EM, with responsibilities as row weights."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, count, islice

import numpy as np
from scipy.special import logsumexp

from anypca._numerics.gaussian import fits
from anypca._numerics.gaussian.em import Block, Em, Posterior, View, posterior
from anypca._numerics.gaussian.noise import noise_edge
from anypca._numerics.gaussian.priors import Relevance
from anypca._numerics.loop import Limits, Trace, iterate
from anypca._numerics.partition import partition
from anypca._numerics.svd import leading_axes
from anypca._types import Array

# Of a typical cluster's mean variance, since a cluster can close in on a few rows.
_LEAST_NOISE = 1e-6
_ROUNDING = 1e-13  # of the whole table's
_LEAST_SHARE = 1e-9
# The greatest rank and the iterations of each round. A dropped component never returns, and a spare
# one holds on to rows that belong elsewhere, so each start is refitted while the clusters settle.
_ROUNDS = ((1, 5), (3, 5), (math.inf, 6), (math.inf, 15))


def memberships(
    view: View, blocks: list[Block], shares: Array
) -> tuple[Array, Array, list[Posterior]]:
    """Each row's log-likelihood, its responsibilities, and its posterior in each cluster."""
    found = [posterior([view], [block]) for block in blocks]
    logs = np.log(shares) + np.column_stack(
        [
            own.evidence + view.noise_likelihoods(b.shift, b.noise)
            for b, own in zip(blocks, found, strict=True)
        ]
    )
    totals = logsumexp(logs, axis=1)
    return totals, np.exp(logs - totals[:, None]), found


class Clusters:
    def __init__(
        self, view: View, responsibilities: Array, rank: int, random: np.random.RandomState
    ) -> None:
        self._view, self._weights, self.responsibilities = view, view.data.weights, responsibilities
        views = [
            View(view.data.of(view.data.matrix, own), view.gaps) for own in self._cluster_weights()
        ]
        spreads = [fits.noise_floor(own, _LEAST_NOISE) for own in views]
        typical = np.quantile(spreads, 0.5, weights=self.shares, method="inverted_cdf")
        self._floor = max(float(typical), fits.noise_floor(view, _ROUNDING))
        self.blocks = [self._fresh(own, rank, random) for own in views]
        self._measure()

    def _cluster_weights(self) -> Array:
        weights = self._weights * self.responsibilities.T
        weights = weights[weights.sum(axis=1) > _LEAST_SHARE * self._weights.sum()]
        self.shares = weights.sum(axis=1) / weights.sum()
        return weights

    def _fresh(self, own: View, rank: int, random: np.random.RandomState) -> Block:
        block = fits.closed_form(own, fits.safe_rank(own, rank), random)
        shift, noise = own.data.mean - self._view.data.mean, max(block.noise, self._floor)
        return fits.without_vanished(replace(block, shift=shift, noise=noise))

    def _measure(self) -> None:
        totals, self.responsibilities, _ = memberships(self._view, self.blocks, self.shares)
        self.log_likelihood = float(self._weights @ totals)
        costs = (Relevance().cost(block.loadings**2 + 1e-300) for block in self.blocks)
        self.value = sum(costs) - self.log_likelihood

    def step(self) -> float:
        before, stepped = self.value, []
        alive = self._weights @ self.responsibilities > _LEAST_SHARE * self._weights.sum()
        for block, weights in zip(
            compress(self.blocks, alive), self._cluster_weights(), strict=True
        ):
            em = Em([self._view.reweighted(weights)], [block], [self._floor], Relevance())
            em.step()
            stepped += em.blocks
        self.blocks = stepped
        self._measure()
        # The jump in value when a component or a cluster is dropped is no gain.
        gain = max(before - self.value, 0) if alive.all() else 1.0
        self.blocks = [fits.without_vanished(block) for block in stepped]
        if any(
            a.loadings.shape != b.loadings.shape for a, b in zip(stepped, self.blocks, strict=True)
        ):
            self._measure()
        return gain if gain > 1e-14 * abs(before) else 0.0

    def drop_weak_components(self) -> None:
        """The prior alone lets a component of noise through in about one small cluster in ten."""
        for place, (block, size) in enumerate(
            zip(self.blocks, self.shares * self._weights.sum(), strict=True)
        ):
            eigenvalues = 1 + (block.loadings**2).sum(axis=0) / block.noise
            kept = eigenvalues > noise_edge(size, len(block.shift))
            self.blocks[place] = replace(block, loadings=block.loadings[:, kept])
        self._measure()

    def bic(self) -> float:
        """The prior is improper, so its value cannot compare fits of different dimensions."""
        shapes = [block.loadings.shape for block in self.blocks]
        size = sum(width * (rank + 1) - rank * (rank - 1) / 2 + 2 for width, rank in shapes)
        return float(size * np.log(self._weights.sum()) - 2 * self.log_likelihood)


def _partitions(
    view: View, n_clusters: int, rank: int, random: np.random.RandomState
) -> Iterator[Array]:
    """By place, then by direction for clusters that cross, and then by random views of either."""
    axes = leading_axes(view.data, min(rank + n_clusters, *view.data.shape), random, exact=True)
    scores = view.data.rows.times(axes.directions)
    squares = scores**2 / ((scores**2).sum(axis=1, keepdims=True) + 1e-300)
    views = [scores, np.abs(scores), squares]
    for number in count():
        points = views[number % 3]
        if number >= 3:
            points = points @ random.standard_normal((points.shape[1], 2))
        groups = partition(points, view.data.weights, n_clusters)[0]
        yield np.eye(n_clusters)[groups]


def fit_clusters(
    view: View,
    n_clusters: int,
    rank: int,
    n_starts: int,
    limits: Limits,
    random: np.random.RandomState,
) -> tuple[Clusters, Trace]:
    n_cells, tried = fits.n_cells(view), []
    for responsibilities in islice(_partitions(view, n_clusters, rank, random), n_starts):
        for most, n_iterations in _ROUNDS:
            clusters = Clusters(view, responsibilities, int(min(rank, most)), random)
            iterate(clusters, limits.brief(n_iterations), lambda _: n_cells)
            responsibilities = clusters.responsibilities
            if late := time.monotonic() >= limits.deadline:
                break
        clusters.drop_weak_components()
        tried.append((clusters.bic(), clusters))
        if late:
            break
    least = min(bic for bic, _ in tried) + 1e-3
    clusters = next(one for bic, one in tried if bic <= least)
    return clusters, iterate(clusters, limits, lambda _: n_cells)
