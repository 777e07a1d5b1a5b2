"""Notices, signatures and footers: runs of words that recur in otherwise different documents.

They are found and matched by their shingles, as in Broder (1997): each four words in a row, without
the numbers and punctuation. So a year may vary, and a name breaks only the shingles that hold it.
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain, compress, count, islice

from anypca._data.text.words import PAUSE, is_word

Shingle = tuple[str, ...]

_WIDTH = 4
_LEAST_DOCUMENTS, _LEAST_SHARE = 5, 0.01
_LONGEST_GAP = 4  # words, such as a name, between two parts of one notice
_LONG_RUN = 10  # words; a shorter one may be a turn of phrase, or all that a query has to say
# The words that a document must have of its own, beside a long run and beside a short one.
_OWN_BESIDE_LONG, _OWN_BESIDE_SHORT = 6, 20
_LEAST_OWN_SHARE = 0.15  # with less, it is a near copy of other documents
_COPIES = 3  # words are no document's own if so many have them in the same order
_WITHIN_A_SENTENCE = re.compile(r'[,%"\u201d](?=[\s"])')


def paused_at_sentences(text: str) -> str:
    """A line's end sets off a signature as a full stop does, and a comma does not."""
    return _WITHIN_A_SENTENCE.sub(" ", text).replace("\n", f" {PAUSE} ")


def shingles(words: Sequence[str]) -> Iterator[Shingle]:
    return zip(*(words[shift:] for shift in range(_WIDTH)), strict=False)


def _word_places(tokens: list[str]) -> list[int]:
    return list(compress(count(), map(is_word, tokens)))


def _starts(words: list[str], among: Container[Shingle]) -> list[int]:
    return list(compress(count(), map(among.__contains__, shingles(words))))


def _covered(starts: Iterable[int]) -> set[int]:
    return {start + shift for start in starts for shift in range(_WIDTH)}


def _runs(starts: list[int], longest_step: int) -> list[list[int]]:
    runs: list[list[int]] = []
    for start in starts:
        if not runs or start - runs[-1][-1] > longest_step:
            runs.append([])
        runs[-1].append(start)
    return runs


def find_boilerplate(documents: list[list[str]]) -> list[str]:
    """The runs among these documents' tokens, the commonest first."""
    texts = [list(filter(is_word, tokens)) for tokens in documents]
    holders = Counter(chain.from_iterable(set(shingles(words)) for words in texts))
    least = max(_LEAST_DOCUMENTS, _LEAST_SHARE * len(texts))
    shared = {shingle for shingle, n in holders.items() if n >= _COPIES}
    common = {shingle for shingle in shared if holders[shingle] >= least}
    votes = Counter[Shingle]()
    for tokens, words in zip(documents, texts, strict=True):
        if starts := _starts(words, common):
            n_own = len(words) - len(_covered(_starts(words, shared)))
            if n_own >= _LEAST_OWN_SHARE * len(words):
                added = _added(tokens, starts, n_own)
                votes.update({tuple(words[start : start + _WIDTH]) for start in added})
    found = {shingle for shingle, n in votes.items() if n >= max(least, holders[shingle] / 2)}
    runs = Counter(
        tuple(words[run[0] : run[-1] + _WIDTH])
        for words in texts
        for run in _runs(_starts(words, found), _WIDTH - 1)
    )
    distinct = []
    for run, _ in runs.most_common():
        if not found.isdisjoint(shingles(run)):
            found.difference_update(shingles(run))
            distinct.append(" ".join(run))
    return distinct


def _added(tokens: list[str], starts: list[int], n_own: int) -> Iterator[int]:
    """Of a document's common shingles, those in runs that look added to its own text."""
    tokens = [PAUSE, *tokens, PAUSE]
    places = [-1, *_word_places(tokens), len(tokens)]
    for run in _runs(starts, _WIDTH + _LONGEST_GAP):
        edges = (tokens[places[j] + 1 : places[j + 1]] for j in (run[0], run[-1] + _WIDTH))
        if len(_covered(run)) >= _LONG_RUN:
            yield from run if n_own >= _OWN_BESIDE_LONG else ()
        elif n_own >= _OWN_BESIDE_SHORT and all(PAUSE in edge for edge in edges):
            yield from run


class Stripper:
    """Takes the runs out of a document's passages, unless that would leave it without a term."""

    def __init__(self, runs: Iterable[str], is_term: Callable[[str], bool]) -> None:
        # A few words of a long notice are an ordinary phrase, so each says how many it needs.
        self._needed = {
            shingle: min(len(words), _LONG_RUN)
            for words in (run.split(" ") for run in runs)
            for shingle in shingles(words)
        }
        self._is_term = is_term

    def __call__(self, passages: list[list[str]]) -> list[list[str]]:
        if not self._needed:
            return passages
        tokens = list(chain.from_iterable(passages))  # a cut may fall within a notice
        words = list(filter(is_word, tokens))
        if not (starts := _starts(words, self._needed)):
            return passages
        places = _word_places(tokens)
        for run in _runs(starts, _WIDTH + _LONGEST_GAP):
            needed = min(self._needed[tuple(words[start : start + _WIDTH])] for start in run)
            for place in covered if len(covered := _covered(run)) >= needed else ():
                tokens[places[place]] = PAUSE
        if not any(map(self._is_term, tokens)):
            return passages
        rest = iter(tokens)
        return [list(islice(rest, len(passage))) for passage in passages]


def without_copies(passages: list[list[str]]) -> Iterator[list[str]]:
    """Empties a document's passages that only repeat its earlier ones."""
    seen: set[Shingle] = set()
    for tokens in passages:
        n_seen = len(seen)
        seen.update(shingles(tokens))
        yield [] if 0 < n_seen == len(seen) else tokens
