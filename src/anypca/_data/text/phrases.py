"""Runs of words that count as one term. A phrase is written with a space between its words."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from math import log

# Of a pair's normalised pointwise mutual information: 0 by chance, and 1 if neither occurs alone.
_LEAST_ASSOCIATION = 0.5
_ROUNDS = 2  # the second lengthens the first's, as to "new york times"


class Joiner:
    """Replaces each phrase's words by the phrase. The longest wins, and then the earliest."""

    def __init__(self, phrases: Iterable[str]) -> None:
        # In lower case, so that "vitamin c" stands for "vitamin C" too.
        self._phrases = {phrase.lower(): phrase for phrase in phrases}
        lengths: dict[str, set[int]] = {}
        for words in (phrase.split(" ") for phrase in self._phrases):
            for first in (words[0], words[0].upper()):
                lengths.setdefault(first, set()).add(len(words))
        self._lengths = {first: sorted(own, reverse=True) for first, own in lengths.items()}

    def __call__(self, tokens: list[str]) -> list[str]:
        if not self._phrases:
            return tokens
        joined, done = [], 0
        for place in [place for place, token in enumerate(tokens) if token in self._lengths]:
            for length in self._lengths[tokens[place]] if place >= done else ():
                if phrase := self._phrases.get(" ".join(tokens[place : place + length]).lower()):
                    joined += [*tokens[done:place], phrase]
                    done = place + length
                    break
        return joined + tokens[done:]


def find_phrases(
    documents: list[list[str]], is_term: Callable[[str], bool], least_documents: int
) -> list[str]:
    """The neighbours that go together, as in Bouma (2009), and do so in several documents."""
    phrases: list[str] = []
    for _ in range(_ROUNDS):
        alone, together, holders = Counter[str](), Counter[str](), Counter[str]()
        parts: dict[str, tuple[str, str]] = {}
        for tokens in map(Joiner(phrases), documents):
            terms = [token if is_term(token) else "" for token in tokens]
            pairs = [pair for pair in pairwise(terms) if all(pair) and pair[0] != pair[1]]
            named = list(map(" ".join, pairs))
            parts.update(zip(named, pairs, strict=True))
            alone.update(terms)
            together.update(named)
            holders.update(set(named))
        total = alone.total()
        for phrase, n_holders in holders.items():
            if n_holders >= least_documents:
                first, second = (alone[word] / total for word in parts[phrase])
                share = together[phrase] / total
                if log(share / (first * second)) >= -_LEAST_ASSOCIATION * log(share):
                    phrases.append(phrase)
    return sorted(set(phrases))
