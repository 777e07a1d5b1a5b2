"""Aligning batches among the scores, where a batch may move each kind of cell in its own way.

As in Harmony (Korsunsky et al. 2019), each soft cluster has a shift for each batch. Unlike there,
clusters are not rewarded for holding every batch, which would merge a type that one batch has
alone. A later batch joins the clusters as they are, as in Symphony (Kang et al. 2021).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize

from anypca._saved import Saved
from anypca._types import Array

_CELLS_IN_A_CLUSTER, _MOST_CLUSTERS = 30, 100
_SHARPNESS = 20.0  # of the memberships, per unit of cosine: Harmony's 2 / sigma
# A shift is shrunk as if this share of the cells that its batch should have there had not moved,
# so that a cluster which a batch barely reaches is not dragged towards it.
_SHRINKAGE = 0.05
_FURTHEST = 0.5  # a shift's squared length, over that of the cluster's mean
_N_ROUNDS, _N_PASSES, _N_PLACINGS = 10, 4, 5
_MOST_FITTED_CELLS, _LEAST_OF_A_BATCH = 30_000, 500
_CELLS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Clusters(Saved):
    """Of the aligned cells. A batch's shifts are an array of clusters x components."""

    directions: Array
    means: Array
    _saved = "directions", "means"

    def aligned(self, scores: Array, shifts: Array) -> Array:
        """Each cell on its own. Its memberships are those of where it ends up."""
        parts = []
        for start in range(0, len(scores), _CELLS_AT_ONCE):
            own = moved = scores[start : start + _CELLS_AT_ONCE]
            for _ in range(_N_PLACINGS * shifts.any()):
                moved = own - _memberships(moved, self.directions) @ shifts
            parts.append(moved * own.any(axis=1, keepdims=True))  # an empty cell stays at 0
        return np.concatenate(parts)

    def shifts_of_new_batch(self, scores: Array) -> Array:
        """A shift of the whole batch, from which a cluster departs as far as its cells show."""
        moved = scores = scores[:: 1 + len(scores) // _MOST_FITTED_CELLS]
        doubt = max(_CELLS_IN_A_CLUSTER, _SHRINKAGE * len(scores) / len(self.means))
        for _ in range(_N_PLACINGS):
            members = _memberships(moved, self.directions)
            sizes = members.sum(axis=0)[:, None]
            excess = members.T @ scores - sizes * self.means
            common = excess.sum(axis=0) / (len(scores) + _CELLS_IN_A_CLUSTER)
            shifts = common + (excess - sizes * common) / (sizes + doubt)
            moved = scores - members @ shifts
        return shifts


def _memberships(scores: Array, directions: Array) -> Array:
    return softmax(_SHARPNESS * normalize(scores) @ directions.T, axis=1)


def find_shifts(
    scores: Array, batches: Array, random: np.random.RandomState
) -> tuple[Clusters, Array]:
    """And each batch's shifts, from a sample of the cells. ``batches`` are numbered from 0."""
    counts = np.bincount(batches)
    chances = np.maximum(_MOST_FITTED_CELLS / len(scores), _LEAST_OF_A_BATCH / counts)[batches]
    sampled = random.random_sample(len(scores)) < chances
    scores, batches = scores[sampled], batches[sampled]
    rows_of = [np.flatnonzero(batches == batch) for batch in range(len(counts))]
    # A fit with the batches as covariates has done this already.
    offsets = np.array([scores[own].mean(axis=0) for own in rows_of]) - scores.mean(axis=0)
    moved = scores = scores - offsets[batches]
    n_clusters = int(np.clip(len(scores) // _CELLS_IN_A_CLUSTER, 1, _MOST_CLUSTERS))
    directions = normalize(kmeans_plusplus(normalize(scores), n_clusters, random_state=random)[0])
    for _ in range(_N_ROUNDS if len(counts) > 1 else 1):
        for _ in range(_N_PASSES):
            directions = normalize(_memberships(moved, directions).T @ normalize(moved))
        members = _memberships(moved, directions)
        shifts, moved = _shifts(scores, members, rows_of), scores.copy()
        for own, shift in zip(rows_of, shifts, strict=True):
            moved[own] -= members[own] @ shift
    members = _memberships(moved, directions)
    means = members.T @ moved / (members.sum(axis=0)[:, None] + 1e-300)
    return Clusters(directions, means), (shifts + offsets[:, None]) * (len(counts) > 1)


def _shifts(scores: Array, members: Array, rows_of: list[Array]) -> Array:
    """A ridge regression on the batches within each cluster, whose intercept is free."""
    sizes = np.array([members[own].sum(axis=0) for own in rows_of])[..., None]
    sums = np.array([members[own].T @ scores[own] for own in rows_of])
    expected = sizes.sum(axis=1, keepdims=True) * sizes.sum(axis=0) / len(scores)
    pull = 1 / (sizes + _SHRINKAGE * expected + 1e-9)
    weights = 1 - sizes * pull
    means = (weights * sums).sum(axis=0) / ((weights * sizes).sum(axis=0) + 1e-300)
    # Clusters go by direction alone, so one may join two kinds of cells that lie far apart.
    others = (sums.sum(axis=0) - sums) / (sizes.sum(axis=0) - sizes + 1e-9)
    distances = ((sums / (sizes + 1e-9) - others) ** 2).sum(axis=2, keepdims=True)
    ratios = distances / (_FURTHEST * (others**2).sum(axis=2, keepdims=True) + 1e-9)
    return (sums - sizes * means) * pull / (1 + ratios**4)
