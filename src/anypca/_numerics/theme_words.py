"""Which words say what a theme is about, read off the rows that belong to it.

A loading says how a word's rate changes, which favours rare words. docs/method.md has the formula.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from anypca._types import Array

_COMMON_SHARE = 0.03  # of the rows: beyond it, being commoner does little for a word
_N_LEADERS = 20
_LEAST_COMPANY = 0.01
_NEGLIGIBLE = 1e-100  # keeps the order of the words that say nothing about a theme


def word_relevance(counts: Any, memberships: Array) -> Array:
    """Themes x words, from rows x words and rows x themes.

    It is above 0 for the words that a theme uses more than the corpus does. The others follow, from
    the commonest down.
    """
    present = sparse.csr_array(counts > 0, dtype=np.float32)
    holders = present.sum(axis=0).astype(np.float64)
    rates, usual = holders / present.shape[0], holders / holders.sum()
    own = (present.T @ memberships).T
    own /= np.maximum(own.sum(axis=1, keepdims=True), 1e-300)
    excess = own * np.log(np.maximum(own / np.maximum(usual, 1e-300), 1))
    excess *= excess > 1e-12  # rounding, where the only theme is the corpus
    exclusivity = excess / np.maximum(excess.max(axis=0), 1e-300)
    relevance = excess * exclusivity * rates / (rates + _COMMON_SHARE)
    by_word = present.T.tocsr()
    for merits in relevance:
        leaders = np.argsort(-merits, kind="stable")[:_N_LEADERS]
        words = np.flatnonzero(merits)
        together = (by_word[leaders] @ present).toarray()[:, words] / np.float64(present.shape[0])
        merits[words] *= _company(together, rates, words, leaders, merits[leaders]) ** 3
    return np.where(relevance > 0, relevance, own - 1)


def component_relevance(counts: Any, scores: Array, components: Array, *, one_sided: bool) -> Array:
    """The same for a link's components, each of whose sides is a theme unless it has only one.

    A row belongs to the sides along which its scores point, and a word to that of its loading.
    None is below 0, so that a biplot can take lengths.
    """
    directions = normalize(scores)
    sides = directions if one_sided else np.hstack([directions, -directions])
    by_side = word_relevance(counts, np.maximum(sides, 0) ** 3)
    by_side = np.where(by_side > 0, by_side, _NEGLIGIBLE * (by_side + 2))
    positive, negative = (by_side, 0) if one_sided else np.split(by_side, 2)
    relevance = np.select([components > 0, components < 0], [positive, negative])
    is_weak = ~directions.any(axis=0)[:, None]  # and so without documents of its own
    sizes = np.maximum(components, 0) if one_sided else np.abs(components)
    return np.where(is_weak, sizes * counts.mean(axis=0) ** 0.25, relevance)


def coherence(counts: Any, columns: Sequence[int] | Array) -> float:
    """The mean normalised pointwise mutual information of these words' pairs, over the rows."""
    if len(columns) < 2:
        return np.nan
    present = sparse.csc_array(counts[:, list(columns)] > 0, dtype=np.float64)
    together = (present.T @ present).toarray() / present.shape[0]
    pairs = _npmi(together, np.outer(together.diagonal(), together.diagonal()))
    return float(pairs[np.triu_indices(len(columns), 1)].mean())


def _npmi(together: Array, by_chance: Array) -> Array:
    """From the shares of rows with both words: -1 if they never meet, 0 if both are in all rows."""
    with np.errstate(all="ignore"):
        pairs = np.log(together / by_chance) / -np.log(together)
    return np.where(together > 0, np.nan_to_num(pairs), -1)


def _company(together: Array, rates: Array, words: Array, leaders: Array, merits: Array) -> Array:
    """Each word's mean normalised pointwise mutual information with the other leading words."""
    # Two rare words may well miss each other by chance, so the ranking stops short of -1 for that.
    by_chance = np.outer(rates[leaders], rates[words])
    pairs = _npmi(together.clip(1e-9, 1 - 1e-9), by_chance.clip(1e-9, 1))
    weights = merits[:, None] * (leaders[:, None] != words)
    means = (weights * pairs).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    return np.maximum(means, _LEAST_COMPANY)
