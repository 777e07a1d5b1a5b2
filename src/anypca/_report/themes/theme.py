"""A theme as a reader meets it: a name, its words, and passages with those words marked."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from anypca._data.text.names import find_names
from anypca._data.text.words import PAUSE, SENTENCE_ENDS, as_token, segments
from anypca._interface.themes import Themes
from anypca._methods.exponential.solvers.placed_passages import PlacedPassages
from anypca._report.page import COLOURS

_N_TYPICAL = 3
_EXCERPT_CHARACTERS = 330


class Run(NamedTuple):
    text: str
    is_marked: bool


class Typical(NamedTuple):
    document: int
    excerpt: list[Run]
    span: tuple[int, int] | None  # of the passage, in a document of several


@dataclass(frozen=True)
class Theme:
    number: int  # from 1
    name: str
    colour: str
    size: float
    words: list[str]
    typical: list[Typical]
    coherence: float
    stability: float
    merge_with: int | None  # a theme's number


def describe_themes(found: Themes) -> list[Theme]:
    themes, placed, relevances = [], found.placed, found.model.relevance()
    rows = zip(found.description.to_dict("records"), found.listed_words(), strict=False)
    for place, (row, words) in enumerate(rows):
        typical = [
            _typical(placed, j, words) for j in placed.typical(place, relevances[place], _N_TYPICAL)
        ]
        partner = None if row["merge_with"] is None else row["merge_with"] + 1
        colour, evidence = COLOURS[place % len(COLOURS)], (row["coherence"], row["stability"])
        themes.append(
            Theme(place + 1, row["name"], colour, row["size"], words, typical, *evidence, partner)
        )
    return themes


def _typical(placed: PlacedPassages, passage: int, words: list[str]) -> Typical:
    document, texts = int(placed.documents[passage]), placed.texts
    if texts is None:
        return Typical(document, [], None)
    first, after = np.searchsorted(placed.documents, [document, document + 1])
    # The page holds the text without its leading space, and its script counts in UTF-16.
    start, end = (
        len("".join(texts[first:stop]).lstrip().encode("utf-16-le", "replace")) // 2
        for stop in (passage, passage + 1)
    )
    return Typical(
        document, excerpt(texts[passage], words), (start, end) if after > first + 1 else None
    )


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
