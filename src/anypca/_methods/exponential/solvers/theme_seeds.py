"""A codebook's themes, which lie where the passages with their words lie."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from anypca._notice import notify, some
from anypca._types import Array

_FEWEST_PASSAGES = 5
_LEAST_AGREEMENT = 1 / 3


def is_codebook(seeds: Any) -> bool:
    return isinstance(seeds, Mapping) and all(
        isinstance(name, str) and name.strip() and np.ndim(words) == 1 and len(words)
        for name, words in seeds.items()
    )


def seeded_centres(
    seeds: Mapping[str, Iterable[Any]],
    columns_of: Callable[[Any], list[list[int]]],
    counts: Any,
    scores: Array,
) -> dict[str, Array]:
    """The mean direction of each seed's passages, if the corpus supports it. Warns of the rest.

    ``columns_of`` gives, for each part of a word or phrase, the columns of its forms.
    """
    by_word, directions, centres = counts.tocsc(), normalize(scores), {}
    least = min(_FEWEST_PASSAGES, max(1, len(scores) // 10))
    for name, words in seeds.items():
        holders = {
            word: np.all([by_word[:, forms].sum(axis=1) > 0 for forms in parts], axis=0)
            for word in words
            if (parts := columns_of(word)) and all(parts)
        }
        hits = sum(holders.values(), np.zeros(len(scores)))
        lacking, n_holders = [word for word in words if word not in holders], np.count_nonzero(hits)
        if len(lacking) > len(holders):
            reason = f"most of its words are absent, too rare or stop words: {some(lacking)}"
        elif n_holders < least:
            reason = f"only {n_holders} passage(s) have its words"
        elif _agreement(directions, hits) < _LEAST_AGREEMENT:
            reason = f"the {n_holders:,} passages with its words have little else in common"
        else:
            centres[name] = hits @ directions / hits.sum()
            if lacking:
                notify(f"The seed {name!r} does without {some(lacking)}: not in the vocabulary.")
            continue
        notify(f"The documents do not support the seed {name!r}, so it has no theme: {reason}.")
    return centres


def _agreement(directions: Array, hits: Array) -> float:
    """Of the n passages nearest to the other n holders of a seed's words, how many hold one too.

    It is measured above chance, so a word that is everywhere gets no credit for that.
    """
    nearness = directions @ (hits @ directions) - hits * (directions**2).sum(axis=1)
    nearness /= np.maximum(hits.sum() - hits, 1)
    n_holders = np.count_nonzero(hits)
    chance = n_holders / len(hits)
    nearest = np.argsort(-nearness, kind="stable")[:n_holders]
    return float((np.mean(hits[nearest] > 0) - chance) / max(1 - chance, 1e-9))
