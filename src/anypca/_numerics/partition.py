"""Groups of points by k-means, found so that seeds agree."""

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.preprocessing import normalize

from anypca._numerics.principal_axes import leading_signs
from anypca._types import Array

_LLOYD_STEPS = 30
_MOST_STARTS, _FEWEST_STARTS = 100, 10
_WORK_OF_ALL_STARTS = 1e8  # rows x groups x dimensions, summed over the starts


def partition(points: Array, weights: Array, n_groups: int) -> tuple[Array, Array]:
    """Each point's group, and the groups' centres. There are no more than distinct points.

    The start halves the most scattered group along its principal axis, again and again. It needs
    no luck, and weights act as repeats.
    """
    groups = [np.arange(len(points))]
    summaries = [_summary(points, weights)]
    least = 1e-10 * summaries[0][0] + 1e-24 * weights @ (points**2).sum(axis=1)
    while len(groups) < n_groups:
        widest = int(np.argmax([spread for spread, _, _ in summaries]))
        if summaries[widest][0] <= least:
            break
        members, (_, centre, axis) = groups.pop(widest), summaries.pop(widest)
        beyond = (points[members] - centre) @ axis > 0
        for half in (members[beyond], members[~beyond]):
            groups.append(half)
            summaries.append(_summary(points[half], weights[half]))
    centres = np.array([centre for _, centre, _ in summaries])
    if len(centres) == 1:
        return np.zeros(len(points), int), centres
    means = KMeans(len(centres), init=centres, n_init=1, max_iter=_LLOYD_STEPS, tol=0)
    return means.fit_predict(points, sample_weight=weights), means.cluster_centers_


def group_directions(
    scores: Array, weights: Array, n_groups: int, random: np.random.RandomState
) -> Array:
    """Each row's group by the direction of its scores. There are no more than distinct directions.

    Rows near the origin point anywhere, so each counts by its squared length. Many groupings are
    nearly as good as the best, and seeds agree only after many starts.
    """
    directions, weights = normalize(scores), weights * (scores**2).sum(axis=1)
    n_groups = min(n_groups, n_distinct(directions[weights > 0]))
    if n_groups < 2:
        return np.zeros(len(scores), int)
    affordable = _WORK_OF_ALL_STARTS // (scores.size * n_groups)
    n_starts = int(np.clip(affordable, _FEWEST_STARTS, _MOST_STARTS))

    def start(centred: Array, n_centres: int, random_state: np.random.RandomState) -> Array:
        """On float32, k-means++ would convert all the rows again for each centre."""
        chosen = kmeans_plusplus(
            directions, n_centres, sample_weight=weights, random_state=random_state
        )
        return centred[chosen[1]]

    means = KMeans(n_groups, init=start, n_init=n_starts, random_state=random)
    return means.fit_predict(directions.astype(np.float32), sample_weight=weights)


def n_distinct(directions: Array) -> int:
    return len(np.unique(directions.round(4) + 0.0, axis=0))


def _summary(points: Array, weights: Array) -> tuple[float, Array, Array]:
    centre = weights @ points / weights.sum()
    if not len(centre):
        return 0.0, centre, centre
    values, vectors = np.linalg.eigh((points - centre).T * weights @ (points - centre))
    return values[-1], centre, vectors[:, -1] * leading_signs(vectors[:, -1:])
