"""Texts as vectors of their meaning, by a sentence-transformers model."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from anypca._data.text.documents import Documents
from anypca._data.text.passages import in_passages
from anypca._progress import tracked
from anypca._types import Array

_TEXTS_AT_ONCE = 64
_SLOWER_THAN_COUNTING = 100
_MOST_TOKENS = 512  # some models read far more, and blur a long text into one vector


@dataclass(frozen=True)
class Encoder:
    """It remembers the fitted passages, since every later step asks for them again."""

    name: str
    known: dict[str, Array] = field(default_factory=dict)  # by each text's digest

    def vectors(self, passages: Documents, *, remembers: bool) -> Array:
        """A text without a letter or a digit gets zeros."""
        digests = [_digest(text) for text in passages.texts]
        texts = dict(zip(digests, passages.texts, strict=True))
        found = {digest: self.known[digest] for digest in texts if digest in self.known}
        if new := [digest for digest in texts if digest not in found]:
            encoded = self._encoded([texts[digest] for digest in new], passages.shows_progress)
            found |= zip(new, encoded, strict=True)
        if remembers:
            self.known.clear()
            self.known.update(found)
        return np.array([found[digest] for digest in digests])

    def _encoded(self, texts: list[str], shows_progress: bool) -> Array:
        model = _loaded(self.name)
        # A model ignores all beyond its limit. A piece has at most 1.5 times this many words.
        n_words = min(model.max_seq_length or _MOST_TOKENS, _MOST_TOKENS) // 2
        pieces = in_passages(Documents(texts), n_words)
        order = np.argsort([len(piece) for piece in pieces.texts])  # a batch is padded
        queue = tracked(
            [pieces.texts[j] for j in order], "Encoding", shows_progress, _SLOWER_THAN_COUNTING
        )
        batches = iter(lambda: list(islice(queue, _TEXTS_AT_ONCE)), [])
        encoded = np.concatenate([model.encode(own, show_progress_bar=False) for own in batches])
        sums = np.zeros((len(texts), encoded.shape[1]), np.float32)
        np.add.at(sums, np.asarray(pieces.owners)[order], normalize(encoded))
        return normalize(sums) * np.array([[any(map(str.isalnum, text))] for text in texts])


def lasting_name(encoder: str | os.PathLike[str]) -> str:
    """A folder's path is made absolute: from elsewhere, it would be taken for a name on the hub."""
    return os.path.abspath(encoder) if os.path.isdir(encoder) else os.fspath(encoder)


def checked_embeddings(embeddings: Any, n_documents: int) -> Array:
    vectors = check_array(embeddings, dtype=(np.float32, np.float64), input_name="embeddings")
    if len(vectors) != n_documents:
        raise ValueError(
            f"embeddings has {len(vectors):,} rows, but there are {n_documents:,} documents."
        )
    return vectors


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


@lru_cache(1)
def _loaded(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ImportError(
            "An encoder needs anypca's 'embed' extra: pip install \".[embed]\"."
        ) from None
    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot load the encoder {name!r}. Give a sentence-transformers model's folder, or "
            f"its name on the Hugging Face hub. {str(error).partition(chr(10))[0]}"
        ) from error
