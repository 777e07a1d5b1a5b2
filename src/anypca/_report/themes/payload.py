"""The documents as the page's script reads them, within a budget."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from anypca._report.page import row_gaps
from anypca._types import Array

_MOST_CHARACTERS = 20_000_000


def longest_text(texts: Sequence[str]) -> int:
    """The length to which the longer texts are cut, so that all fit the budget."""
    lengths = np.sort([len(text) for text in texts])
    if lengths.sum() <= _MOST_CHARACTERS:
        return int(lengths[-1])
    room = _MOST_CHARACTERS - (lengths.cumsum() - lengths)
    even_shares = room // np.arange(len(lengths), 0, -1)
    return int(even_shares[np.argmax(even_shares < lengths)])


def word_index(counts: Any, indexed: Array) -> tuple[list[int], Array]:
    """Which of the ``indexed`` documents hold each word, so that a search sees what was cut.

    Returns where each word's list starts, and the gaps between its documents.
    """
    by_word = sparse.csc_array(sparse.diags_array(1.0 * indexed) @ counts)
    by_word.eliminate_zeros()
    by_word.sort_indices()
    return by_word.indptr.tolist(), row_gaps(by_word)
