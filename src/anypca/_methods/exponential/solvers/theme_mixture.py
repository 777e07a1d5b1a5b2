"""Themes as groups of rows whose scores point alike: normal groups that share one covariance.

The shared covariance discounts the directions along which every theme's rows vary, such as style.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import normalize

from anypca._numerics.partition import group_directions, n_distinct
from anypca._saved import Saved
from anypca._types import Array

_MOST_ROWS = 30_000  # more would not move a few dozen centres
_ROWS_TO_COUNT_BY = 4000
_ROWS_OF_A_THEME = 30  # on average; smaller groups look tight by chance
_NEAR_THE_BEST = 0.95
# Of the covariance, that is taken from a sphere. Without it, one wide group takes all vague rows.
_SPHERICAL_SHARE = 0.5
_MOST_STEPS = 30
_LAST_CHANGE = 1e-4
_LEAST_VARIANCE = 0.02  # summed over the dimensions; a direction's squared length is 1


@dataclass(frozen=True)
class ThemeMixture(Saved):
    """With one covariance, the log-odds of the themes are linear in a row's direction."""

    slopes: Array  # dimensions x themes
    intercepts: Array
    _saved = "slopes", "intercepts"

    def memberships(self, scores: Array) -> Array:
        return self.of_directions(normalize(scores))

    def of_directions(self, directions: Array) -> Array:
        return softmax(directions @ self.slopes + self.intercepts, axis=1)

    def take(self, themes: Array) -> "ThemeMixture":
        return ThemeMixture(self.slopes[:, themes], self.intercepts[themes])


def fit_mixture(
    scores: Array, n_themes: int, random: np.random.RandomState, seeds: Sequence[Array] = ()
) -> ThemeMixture:
    """By EM from k-means. It has fewer themes if the rows point fewer ways.

    The first themes' centres stay at the ``seeds``. Free to move, they would drift to other themes.
    """
    scores = _sample(scores, _MOST_ROWS, random)
    if not len(scores):
        return ThemeMixture(np.zeros((scores.shape[1], 1)), np.zeros(1))
    directions, fixed = normalize(scores), np.reshape(seeds, (len(seeds), scores.shape[1])).T
    memberships = _first_groups(scores, n_themes, fixed, random)
    sphere = np.eye(scores.shape[1]) / scores.shape[1]
    second_moments = directions.T @ directions
    for _ in range(_MOST_STEPS):
        sizes = memberships.sum(axis=0) + 1e-10
        centres = directions.T @ memberships / sizes
        covariance = (second_moments - centres * sizes @ centres.T) / len(scores)
        centres[:, : len(seeds)] = fixed
        variance = _SPHERICAL_SHARE * np.trace(covariance) + _LEAST_VARIANCE
        covariance = (1 - _SPHERICAL_SHARE) * covariance + variance * sphere
        slopes = np.linalg.solve(covariance, centres)
        mixture = ThemeMixture(slopes, np.log(sizes) - (centres * slopes).sum(axis=0) / 2)
        earlier, memberships = memberships, mixture.of_directions(directions)
        if np.abs(memberships - earlier).sum(axis=1).mean() < _LAST_CHANGE:
            break
    return mixture


def _first_groups(
    scores: Array, n_themes: int, seeds: Array, random: np.random.RandomState
) -> Array:
    """A row joins a seed that is nearer than the corpus's mean, and k-means groups the others."""
    directions, n_seeds = normalize(scores), seeds.shape[1]
    centres = np.column_stack([seeds, directions.mean(axis=0)])[:, :n_themes]
    groups = (directions @ centres - (centres**2).sum(axis=0) / 2).argmax(axis=1)
    if (is_free := groups == n_seeds).any():
        weights = np.ones(is_free.sum())
        groups[is_free] += group_directions(scores[is_free], weights, n_themes - n_seeds, random)
    return (groups[:, None] == np.union1d(groups, np.arange(n_seeds))) * 1.0


def _sample(scores: Array, size: int, random: np.random.RandomState) -> Array:
    """Of the rows that point anywhere."""
    scores = scores[scores.any(axis=1)]
    return scores if len(scores) <= size else scores[random.choice(len(scores), size, False)]


def count_themes(scores: Array, random: np.random.RandomState) -> int:
    """Returns the fewest groups whose mean silhouette is near the best (Rousseeuw 1987)."""
    directions = _sample(scores, _ROWS_TO_COUNT_BY, random)
    if len(directions) < 3:
        return 1
    directions, n_rows = normalize(directions).astype(np.float32), len(directions)
    most = min(max(n_rows // _ROWS_OF_A_THEME, min(n_rows // 3, 12)), n_distinct(directions))
    if most < 2:
        return 1
    distances, silhouettes = pairwise_distances(directions), {}
    for size in np.unique(np.geomspace(2, most, 2 + int(7 * np.log(most / 2))).round().astype(int)):
        groups = KMeans(size, n_init=2, random_state=random).fit_predict(directions)
        silhouettes[int(size)] = silhouette_score(distances, groups, metric="precomputed")
    best = max(silhouettes.values())
    return min(size for size, value in silhouettes.items() if value >= _NEAR_THE_BEST * best)
