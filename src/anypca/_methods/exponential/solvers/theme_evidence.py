"""Evidence for each theme: whether its words go together, whether it returns, and its neighbour."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.preprocessing import normalize

from anypca._methods.exponential.solvers.found_themes import FoundThemes
from anypca._methods.exponential.solvers.placed_passages import PlacedPassages
from anypca._methods.exponential.solvers.theme_mixture import fit_mixture
from anypca._methods.exponential.solvers.theme_revision import Revision, ThemeError
from anypca._methods.exponential.solvers.theme_space import ThemeSpace
from anypca._types import Array

_N_RERUNS = 5
_MOST_REGROUPED = 10_000
_LEAST_OVERLAP = 0.7  # Jaccard's index of a theme's passages and its match's
_LEAST_SIMILARITY = 0.2


def stability(
    themes: FoundThemes,
    space: ThemeSpace,
    placed: PlacedPassages,
    seeded_centres: Callable[[Any, Array], dict[str, Array]],
) -> Array:
    """The share of other seeds under which each theme returns, after the same revisions."""
    rows, returns = np.flatnonzero(placed.lengths), np.zeros(themes.n_themes)
    rows = rows[:: 1 + len(rows) // _MOST_REGROUPED]
    counts, scores = placed.counts[rows], placed.scores[rows]
    for seed in np.random.SeedSequence(0).generate_state(_N_RERUNS):  # none that a user would type
        random, own = np.random.RandomState(seed), themes.mixture.memberships(scores)
        redrawn = space.redrawn(counts, scores, random)
        centres = list(seeded_centres(counts, redrawn).values())[: own.shape[1]]
        mixture = fit_mixture(redrawn, own.shape[1], random, centres)
        other, overlaps = _matched(mixture.memberships(redrawn), own)
        for revision in themes.revisions:
            own = revision.apply(own, scores)
            try:
                other = Revision.learn(revision.sources, other, redrawn, random).apply(
                    other, redrawn
                )
            except ThemeError:  # the match of a split theme is too small to split
                other = revision.apply(other, scores)
            other, overlaps = _matched(other, own)
        returns += overlaps >= _LEAST_OVERLAP
    return returns / _N_RERUNS


def _matched(other: Array, own: Array) -> tuple[Array, Array]:
    """The other memberships in the order of our own, and each pair's Jaccard index."""
    other = np.pad(other, ((0, 0), (0, max(0, own.shape[1] - other.shape[1]))))
    both = own.T @ other
    overlaps = both / np.maximum(own.sum(axis=0)[:, None] + other.sum(axis=0) - both, 1e-9)
    rows, order = linear_sum_assignment(overlaps, maximize=True)
    return other[:, order], overlaps[rows, order]


def merge_partners(counts: Any, shares: Array) -> list[int | None]:
    """Pairs whose words depart from the corpus's in much the same way, each nearest the other."""
    holders = ((counts > 0).T @ shares).T
    own, usual = normalize(holders, "l1"), holders.sum(axis=0) / max(holders.sum(), 1e-300)
    # Over the square root, as in chi-squared, the noise of rare words would decide.
    departures = normalize((own - usual) / (usual + 1e-300) ** 0.25)
    departures *= holders.any(axis=1, keepdims=True)
    similarities = departures @ departures.T - 2 * np.eye(len(own))
    nearest = similarities.argmax(axis=1)
    return [
        int(other) if nearest[other] == theme and row[other] >= _LEAST_SIMILARITY else None
        for theme, (other, row) in enumerate(zip(nearest, similarities, strict=True))
    ]
