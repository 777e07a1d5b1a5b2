"""A row's shares: its words are shared out among the themes, beginning from where the row lies.

A mixture's memberships are nearly all 0 or 1, even for a text that is half one theme and half
another. Its words tell the halves apart.
"""

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from anypca._numerics.topic_counts import Counts, Topics
from anypca._types import Array

_PRIOR_WORDS = 10  # a row's memberships count as this many words
_STEPS = 15
_SMOOTHING = 0.2  # counts per word, added to each theme in the corpus's proportions
LEAST_SHARE = 1e-4  # less is only what the prior leaves
_FLOOR = 1e-9  # keeps the digamma function finite


def word_distributions(counts: Counts, by_word: Array) -> Array:
    """Words x themes."""
    words = by_word + _SMOOTHING * len(by_word) * counts.frequencies(1e-3)[:, None]
    return words / words.sum(axis=0)


def learn_words(counts: Counts, memberships: Array) -> tuple[Array, Array]:
    """Each theme's words, and the rows' shares that they were read from."""
    words = word_distributions(counts, counts.matrix.T @ memberships)
    # A passage of two themes has lent each the other's words, and now takes them back.
    topics = Topics(words, 1.0, None)
    posteriors = _posteriors(counts, topics, memberships)
    by_word = counts.share(topics, posteriors).by_word
    return word_distributions(counts, by_word), _shares(topics, posteriors)


def tempered(counts: Counts, words: Array, memberships: Array) -> Array:
    """A direction is as sharp for one vague word as for a hundred. The words' likelihood is not.

    So the memberships count only by the chance that two draws from the words' posterior agree.
    """
    posteriors = softmax(counts.matrix @ np.log(words), axis=1)
    sureness = (posteriors**2).sum(axis=1, keepdims=True)
    return sureness * memberships + (1 - sureness) * posteriors


def share_words(counts: Counts, words: Array, memberships: Array) -> Array:
    """Rows x themes."""
    topics = Topics(words, 1.0, None)
    return _shares(topics, _posteriors(counts, topics, memberships))


def _posteriors(counts: Counts, topics: Topics, memberships: Array) -> Array:
    """Variational inference of latent Dirichlet allocation, under each row's own prior."""
    prior = _PRIOR_WORDS * memberships + _FLOOR
    rows, n_themes = np.arange(len(memberships)), memberships.shape[1]
    posteriors = prior + counts.totals[:, None] * (memberships + 1 / n_themes) / 2
    for _ in range(_STEPS):
        posteriors = prior + counts.share(topics, posteriors, rows).by_row
    return posteriors


def _shares(topics: Topics, posteriors: Array) -> Array:
    shares = topics.scores(posteriors)
    return normalize(shares * (shares > LEAST_SHARE), "l1")
