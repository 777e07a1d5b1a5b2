"""A theme as a reader meets it: a name, its words, and passages with those words marked."""

from dataclasses import dataclass
from itertools import pairwise, product, starmap
from typing import NamedTuple

import numpy as np

from anypca._data.text.names import find_names
from anypca._data.text.words import PAUSE, SENTENCE_ENDS, as_token, segments
from anypca._interface.model import Model
from anypca._methods.exponential.solvers.placed_passages import PlacedPassages

_N_WORDS = 15
_WORDS_IN_A_NAME = 3
_SHARED_STEM = 4  # letters; words that begin alike for so long add nothing to a name
_N_TYPICAL = 3
_EXCERPT_CHARACTERS = 330
# Tableau's two palettes, the darker first. Further themes go round again, and keep their numbers.
_COLOURS = """
#4e79a7 #f28e2b #e15759 #59a14f #b07aa1 #499894 #b6992d #9d7660 #d37295 #79706e
#86b8dc #f5b06c #ff9d9a #7cc46c #c9a0dc #86bcb6 #e2c24e #d7b5a6 #7b5fc0 #2f4b7c
""".split()  # noqa: SIM905


class Run(NamedTuple):
    text: str
    is_marked: bool


class Typical(NamedTuple):
    document: int
    excerpt: list[Run]


@dataclass(frozen=True)
class Theme:
    number: int  # from 1
    name: str
    colour: str
    size: float
    words: list[str]
    typical: list[Typical]


def describe_themes(model: Model, placed: PlacedPassages) -> list[Theme]:
    themes, terms = [], model.column_names()
    top = model.estimator.top_features(_N_WORDS, feature_names=range(len(terms)))
    for place, relevance in enumerate(model.relevance()[: model.estimator.n_components_]):
        # A small vocabulary runs out of words that the theme uses more than the others do.
        best = top["feature"][top["component"] == place]
        words = [str(terms[j]) for j in best if relevance[j] > 0 or relevance.max() <= 0]
        typical = [
            Typical(
                int(placed.documents[j]), excerpt(placed.texts[j], words) if placed.texts else []
            )
            for j in placed.typical(place, relevance, _N_TYPICAL)
        ]
        colour, size = _COLOURS[place % len(_COLOURS)], float(model.estimator.sizes_[place])
        themes.append(Theme(place + 1, name_from(words), colour, size, words, typical))
    return themes


def name_from(words: list[str]) -> str:
    """Returns the first few words, but not both "film" and "films"."""
    chosen: list[str] = []
    for word in words:
        pairs = product(word.split(), " ".join(chosen).split())
        if len(chosen) < _WORDS_IN_A_NAME and not any(starmap(_are_alike, pairs)):
            chosen.append(word)
    return ", ".join(chosen)


def _are_alike(word: str, other: str) -> bool:
    shorter, longer = sorted([word, other], key=len)
    has_stem = len(shorter) > 2 and shorter.isalpha()
    return longer.startswith(shorter[:_SHARED_STEM]) if has_stem else word == other


def excerpt(passage: str, words: list[str]) -> list[Run]:
    """The stretch of a passage that holds most of the words, in runs that are marked or not."""
    spans, start = [], 0
    for segment in segments(passage):
        if token := as_token(segment):
            spans.append((token, start, start + len(segment)))
        start += len(segment)
    if not spans:
        return [Run(passage[:_EXCERPT_CHARACTERS], False)]
    names = [(start, end) for name, start, end in find_names(passage, words) if name in words]
    marks = sorted(_found(spans, words) + names, key=lambda span: (span[0], -span[1]))
    starts = np.array([start for _, start, _ in spans])
    hits = np.array([start for start, _ in marks])
    n_within = np.searchsorted(hits, starts + _EXCERPT_CHARACTERS) - np.searchsorted(hits, starts)
    opens_sentence = [True] + [
        passage[start] in SENTENCE_ENDS and token != PAUSE
        for (_, start, _), (token, _, _) in pairwise(spans)
    ]
    fills_the_space = starts <= max(starts[0], len(passage) - _EXCERPT_CHARACTERS // 2)
    merits = (n_within + 3 * np.array(opens_sentence)) * fills_the_space
    first = int(starts[merits == merits.max()][-1 if marks else 0])  # the words then come early
    first = 0 if first == starts[0] or len(passage) <= _EXCERPT_CHARACTERS else first
    last = max(
        end for _, start, end in spans if start <= max(first + _EXCERPT_CHARACTERS, starts[0])
    )
    last = min(last, first + 2 * _EXCERPT_CHARACTERS)
    runs, done = [Run("\u2026 ", False)] * bool(first), first
    for start, end in marks:
        if done <= start < last:
            runs += [Run(passage[done:start], False), Run(passage[start:end], True)]
            done = end
    return [*runs, Run(passage[done:last] + " \u2026" * (last < spans[-1][2]), False)]


def _found(spans: list[tuple[str, int, int]], words: list[str]) -> list[tuple[int, int]]:
    """Where the words and phrases lie."""
    tokens, found = [token for token, _, _ in spans], []
    for parts in map(str.split, words):
        found += [
            (spans[place][1], spans[place + len(parts) - 1][2])
            for place, token in enumerate(tokens)
            if token == parts[0] and tokens[place : place + len(parts)] == parts
        ]
    return found
