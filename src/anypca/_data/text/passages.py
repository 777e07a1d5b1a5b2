"""Cutting long documents into passages, each of which is about few things."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from anypca._data.text.documents import Documents
from anypca._data.text.words import PAUSE, SENTENCE_ENDS, as_token, segments

_USUAL_WORDS = 200
# An article of a page or two is about one thing, and is placed better as a whole.
_LONGEST_WHOLE = 600
_SLACK = 0.25  # of a passage: how far a cut may move to reach the end of a sentence


def in_passages(documents: Documents, size: int | str | None) -> Documents:
    """``size`` is `Text.passage_words`. Joined again, a document's passages give it back."""
    if isinstance(size, int | np.integer):
        words, longest_whole = int(size), 1.5 * size
    else:
        words, longest_whole = _USUAL_WORDS, np.inf if size is None else _LONGEST_WHOLE
    texts, owners = [], []
    for number, text in enumerate(documents.texts):
        most_words = len(text) / 2 + 1 if text.isascii() else len(text)
        parts = _parts(text, words, longest_whole) if most_words > longest_whole else [text]
        texts += parts
        owners += [number] * len(parts)
    return replace(documents, texts=texts, owners=np.array(owners, dtype=np.intp))


def _parts(text: str, size: int, longest_whole: float) -> list[str]:
    n_foreign = len(text) - len(text.encode("ascii", "ignore"))  # each may be a word, or end one
    if sum(map(text.count, " \n\r\t,;")) + 2 * n_foreign < longest_whole / 1.2:
        return [text]  # which spares most documents a second pass
    pieces = list(segments(text))
    n_words = np.cumsum([token not in ("", PAUSE) for token in map(as_token, pieces)])
    if n_words[-1] <= longest_whole:
        return [text]
    wanted = np.linspace(0, n_words[-1], round(n_words[-1] / size) + 1)[1:-1]
    # A stop that a word follows at once is no end, unless the script has no spaces.
    ends = np.array(
        [
            place + (piece.isascii())
            for place, piece in enumerate(pieces[:-1])
            if piece in SENTENCE_ENDS and (not piece.isascii() or pieces[place + 1].isspace())
        ]
        + [len(pieces) - 1]
    )
    after = np.searchsorted(n_words[ends], wanted)
    neighbours = ends[np.stack([np.maximum(after - 1, 0), after])]
    gaps = np.abs(n_words[neighbours] - wanted)
    nearest = np.take_along_axis(neighbours, gaps.argmin(axis=0)[None], axis=0)[0]
    before_a_word = np.searchsorted(n_words, wanted, side="right") - 1
    last_pieces = np.where(gaps.min(axis=0) <= _SLACK * size, nearest, before_a_word)
    cuts = [0, *np.cumsum([len(piece) for piece in pieces])[last_pieces].tolist(), len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]
