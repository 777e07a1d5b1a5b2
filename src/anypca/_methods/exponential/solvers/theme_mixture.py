"""Themes as groups of rows whose scores point alike: normal groups that share one covariance.

The shared covariance discounts the directions along which every theme's rows vary, such as style.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from anypca._numerics.partition import group_directions, n_distinct
from anypca._saved import Saved
from anypca._types import Array

_MOST_ROWS = 30_000  # more would not move a few dozen centres
_ROWS_TO_COUNT_BY = 5000
_LEAST_GAIN = 0.007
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
        return softmax(normalize(scores) @ self.slopes + self.intercepts, axis=1)

    def take(self, themes: Array) -> "ThemeMixture":
        return ThemeMixture(self.slopes[:, themes], self.intercepts[themes])


def fit_mixture(scores: Array, n_themes: int, random: np.random.RandomState) -> ThemeMixture:
    """By EM from k-means. It has fewer themes if the rows point fewer ways."""
    scores = _sample(scores, _MOST_ROWS, random)
    if not len(scores):
        return ThemeMixture(np.zeros((scores.shape[1], 1)), np.zeros(1))
    groups = group_directions(scores, np.ones(len(scores)), n_themes, random)
    memberships, directions = (groups[:, None] == np.unique(groups)) * 1.0, normalize(scores)
    floor = _LEAST_VARIANCE / scores.shape[1] * np.eye(scores.shape[1])
    second_moments = directions.T @ directions
    for _ in range(_MOST_STEPS):
        sizes = memberships.sum(axis=0) + 1e-10
        centres = directions.T @ memberships / sizes
        covariance = (second_moments - centres * sizes @ centres.T) / len(scores) + floor
        slopes = np.linalg.solve(covariance, centres)
        mixture = ThemeMixture(slopes, np.log(sizes) - (centres * slopes).sum(axis=0) / 2)
        earlier, memberships = memberships, mixture.memberships(directions)
        if np.abs(memberships - earlier).sum(axis=1).mean() < _LAST_CHANGE:
            break
    return mixture


def _sample(scores: Array, size: int, random: np.random.RandomState) -> Array:
    """Of the rows that point anywhere."""
    scores = scores[scores.any(axis=1)]
    return scores if len(scores) <= size else scores[random.choice(len(scores), size, False)]


def count_themes(scores: Array, most: int, random: np.random.RandomState) -> int:
    """One, and one more for each group that accounts for enough of the directions' spread."""
    scores = _sample(scores, _ROWS_TO_COUNT_BY, random)
    if not len(scores):
        return 1
    directions, weights = normalize(scores), (scores**2).sum(axis=1)
    if (most := min(most, n_distinct(directions))) < 2:
        return 1
    spreads = np.array(
        [
            KMeans(size, n_init=3, random_state=random).fit(directions, None, weights).inertia_
            for size in range(1, most + 1)
        ]
    )
    # In few dimensions, even halving a true group accounts for much.
    least = max(_LEAST_GAIN, 1 / (1 + scores.shape[1] ** 2))
    return 1 + int((-np.diff(spreads) >= least * spreads[0]).sum())
