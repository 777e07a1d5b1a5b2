"""Telling the forms of one word, as "post" and "posts", by Snowball's stemmers."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from anypca._data.text.stop_words import LANGUAGE_NAMES
from anypca._types import Array


def first_forms(
    order: Iterable[int], terms: Sequence[str], signs: Array, languages: Sequence[str]
) -> Iterator[int]:
    """These places, without those of a term whose stem came earlier with the same sign."""
    seen: set[object] = set()
    for place in order:
        stems = {(code, signs[place], _stem(terms[place], code)) for code in languages}
        if seen.isdisjoint(stems):
            seen |= stems
            yield place


def forms_of(word: str, terms: Sequence[str], languages: Sequence[str]) -> list[int]:
    """The places of the terms that are this word, or share its stem."""
    return [
        place
        for place, term in enumerate(terms)
        if term == word
        or (term[0] == word[0] and any(_stem(term, own) == _stem(word, own) for own in languages))
    ]


@lru_cache(1 << 16)
def _stem(term: str, code: str) -> str:
    from snowballstemmer import algorithms, stemmer

    language = LANGUAGE_NAMES[code].lower()
    return " ".join(stemmer(language).stemWords(term.split())) if language in algorithms() else term
