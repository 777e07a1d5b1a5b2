"""k-means from a start that needs no luck, so that seeds agree and weights act as repeats."""

import numpy as np
from sklearn.cluster import KMeans

from anypca._numerics.principal_axes import leading_signs
from anypca._types import Array

_LLOYD_STEPS = 30


def partition(points: Array, weights: Array, n_groups: int) -> tuple[Array, Array]:
    """Each point's group, and the groups' centres. There are no more than distinct points.

    The start halves the most scattered group along its principal axis, again and again.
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


def _summary(points: Array, weights: Array) -> tuple[float, Array, Array]:
    centre = weights @ points / weights.sum()
    if not len(centre):
        return 0.0, centre, centre
    values, vectors = np.linalg.eigh((points - centre).T * weights @ (points - centre))
    return values[-1], centre, vectors[:, -1] * leading_signs(vectors[:, -1:])
