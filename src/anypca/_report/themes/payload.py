"""The documents as the page's script reads them: gzipped, and within a budget."""

import base64
import gzip
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from anypca._types import Array

_MOST_CHARACTERS = 20_000_000


def packed(content: bytes | dict[str, Any]) -> str:
    """Base64 has no sign that HTML or a script could act on, whatever the documents hold."""
    if isinstance(content, dict):
        content = json.dumps(content, ensure_ascii=False).encode(errors="replace")
    return base64.b64encode(gzip.compress(content, compresslevel=4, mtime=0)).decode()


def longest_text(texts: Sequence[str]) -> int:
    """The length to which the longer texts are cut, so that all fit the budget."""
    lengths = np.sort([len(text) for text in texts])
    if lengths.sum() <= _MOST_CHARACTERS:
        return int(lengths[-1])
    room = _MOST_CHARACTERS - (lengths.cumsum() - lengths)
    even_shares = room // np.arange(len(lengths), 0, -1)
    return int(even_shares[np.argmax(even_shares < lengths)])


def word_index(counts: Any, indexed: Array) -> tuple[list[int], bytes]:
    """Which of the ``indexed`` documents hold each word, so that a search sees what was cut.

    Returns where each word's list starts, and the gaps between its documents as three planes of
    bytes, which compress well.
    """
    by_word = sparse.csc_array(sparse.diags_array(1.0 * indexed) @ counts)
    by_word.eliminate_zeros()
    by_word.sort_indices()
    gaps = np.diff(by_word.indices, prepend=0)
    firsts = by_word.indptr[:-1][np.diff(by_word.indptr) > 0]
    gaps[firsts] = by_word.indices[firsts]
    return by_word.indptr.tolist(), gaps.astype("<u4").view(np.uint8).reshape(-1, 4).T[:3].tobytes()
