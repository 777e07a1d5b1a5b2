"""Aligning batches among the scores, where a batch may move each kind of cell in its own way.

It is Harmony (Korsunsky et al. 2019): soft clusters that are rewarded for holding every batch, and
in each a shift for each batch. A later batch joins the clusters as they are, as in Symphony
(Kang et al. 2021).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize

from anypca._saved import Saved
from anypca._types import Array

_CELLS_IN_A_CLUSTER, _MOST_CLUSTERS = 30, 100
_SHARPNESS = 20.0  # of the memberships, per unit of cosine: Harmony's 2 / sigma
_DIVERSITY = 2.0  # Harmony's theta
# A shift is shrunk as if this share of the cells that its batch should have there had not moved,
# so that a cluster which a batch barely reaches is not dragged towards it.
_SHRINKAGE = 0.2
_N_ROUNDS, _N_PASSES, _N_BLOCKS, _N_PLACINGS = 10, 4, 20, 5
_MOST_FITTED_CELLS, _LEAST_OF_A_BATCH = 30_000, 500
_CELLS_AT_ONCE = 20_000


class BatchEffect(NamedTuple):
    shifts: Array  # clusters x components
    bonuses: Array  # added to each cluster's log membership


@dataclass(frozen=True)
class Clusters(Saved):
    """Of the aligned cells."""

    directions: Array
    means: Array
    _saved = "directions", "means"

    def memberships(self, scores: Array, bonuses: Array | float = 0.0) -> Array:
        return softmax(_SHARPNESS * normalize(scores) @ self.directions.T + bonuses, axis=1)

    def aligned(self, scores: Array, effect: BatchEffect) -> Array:
        """Each cell on its own. Its memberships are those of where it ends up."""
        parts = []
        for start in range(0, len(scores), _CELLS_AT_ONCE):
            own = moved = scores[start : start + _CELLS_AT_ONCE]
            for _ in range(_N_PLACINGS * effect.shifts.any()):
                moved = own - self.memberships(moved, effect.bonuses) @ effect.shifts
            parts.append(moved * own.any(axis=1, keepdims=True))  # an empty cell stays at 0
        return np.concatenate(parts)

    def effect_of_new_batch(self, scores: Array) -> BatchEffect:
        """A shift of the whole batch, from which a cluster departs as far as its cells show.

        Nothing asks for every cluster to be filled, since the batch may hold one kind of cell.
        """
        moved = scores = scores[:: 1 + len(scores) // _MOST_FITTED_CELLS]
        doubt = max(_CELLS_IN_A_CLUSTER, _SHRINKAGE * len(scores) / len(self.means))
        for _ in range(_N_PLACINGS):
            members = self.memberships(moved)
            sizes = members.sum(axis=0)[:, None]
            excess = members.T @ scores - sizes * self.means
            common = excess.sum(axis=0) / (len(scores) + _CELLS_IN_A_CLUSTER)
            shifts = common + (excess - sizes * common) / (sizes + doubt)
            moved = scores - members @ shifts
        return BatchEffect(shifts, np.zeros(len(shifts)))


def harmony(
    scores: Array, batches: Array, random: np.random.RandomState
) -> tuple[Clusters, list[BatchEffect]]:
    """``batches`` are numbered from 0. The effects are estimated on a sample of the cells."""
    counts = np.bincount(batches)
    chances = np.maximum(_MOST_FITTED_CELLS / len(scores), _LEAST_OF_A_BATCH / counts)[batches]
    sampled = random.random_sample(len(scores)) < chances
    scores, batches = scores[sampled], batches[sampled]
    members_of = [np.flatnonzero(batches == batch) for batch in range(len(counts))]
    shares = np.bincount(batches)[:, None] / len(batches)
    n_clusters = int(np.clip(len(scores) // _CELLS_IN_A_CLUSTER, 1, _MOST_CLUSTERS))
    directions = normalize(kmeans_plusplus(normalize(scores), n_clusters, random_state=random)[0])
    moved = scores
    for _ in range(_N_ROUNDS if len(counts) > 1 else 1):
        members, directions, bonuses = _clustered(normalize(moved), directions, batches, random)
        sizes = np.array([members[own].sum(axis=0) for own in members_of])[..., None]
        sums = np.array([members[own].T @ scores[own] for own in members_of])
        # A ridge regression on the batches within each cluster, whose intercept is free.
        pull = 1 / (sizes + _SHRINKAGE * shares[..., None] * sizes.sum(axis=0) + 1e-9)
        weights = 1 - sizes * pull
        means = (weights * sums).sum(axis=0) / ((weights * sizes).sum(axis=0) + 1e-300)
        shifts = (sums - sizes * means) * pull * (len(counts) > 1)
        moved = scores.copy()
        for own, shift in zip(members_of, shifts, strict=True):
            moved[own] -= members[own] @ shift
    members = Clusters(directions, means).memberships(moved)
    means = members.T @ moved / (members.sum(axis=0)[:, None] + 1e-300)
    return Clusters(directions, means), list(map(BatchEffect, shifts, bonuses))


def _clustered(
    units: Array, directions: Array, batches: Array, random: np.random.RandomState
) -> tuple[Array, Array, Array]:
    """The memberships, the clusters' directions, and each batch's bonuses."""
    members = softmax(_SHARPNESS * units @ directions.T, axis=1)
    indicators = np.eye(batches.max() + 1)[batches]
    shares, observed = indicators.mean(axis=0)[:, None], indicators.T @ members
    for _ in range(_N_PASSES):
        directions = normalize(members.T @ units)
        closeness = _SHARPNESS * units @ directions.T
        # In blocks, since cells that all answered one shortage at once would overshoot.
        for block in np.array_split(random.permutation(len(units)), _N_BLOCKS):
            observed = np.maximum(observed - indicators[block].T @ members[block], 0)
            expected = shares * observed.sum(axis=0)
            # It is bounded, so a cluster may go without a batch that has no such cells.
            bonuses = _DIVERSITY * np.log((2 * expected + 1) / (observed + expected + 1))
            if len(block):
                members[block] = softmax(closeness[block] + bonuses[batches[block]], axis=1)
            observed += indicators[block].T @ members[block]
    return members, directions, bonuses
