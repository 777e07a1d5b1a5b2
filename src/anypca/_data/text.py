"""Raw text as word counts."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.source import Source
from anypca._defaults import HASH_SIZE, MAX_TERMS
from anypca._notice import notify
from anypca._saved import Saved
from anypca._types import Data

# Two or more letters: numbers and the debris of encoded files make poor topics.
_WORD = r"(?u)\b[^\W\d_]{2,}\b"
_LEAST_WORDS = 3


def is_text(X: Data) -> bool:
    """Whether this is a sequence of documents."""
    if isinstance(X, Documents):
        return True
    if isinstance(X, str):
        raise ValueError(
            "X is one string. Pass a list of documents, or read the file that it names."
        )
    flat = isinstance(X, list | tuple | pd.Series) or (isinstance(X, np.ndarray) and X.ndim == 1)
    return flat and any(isinstance(item, str) for item in X)


def as_documents(X: Data, *, fitted_on_text: bool) -> Data:
    """A table of one column of texts stands for that column, as a ColumnTransformer passes it."""
    if getattr(X, "shape", ())[1:] != (1,) or not isinstance(X, pd.DataFrame | np.ndarray):
        return X
    column = pd.DataFrame(X).iloc[:, 0]
    if pd.api.types.infer_dtype(column, skipna=True) != "string":
        return X
    # Short texts could be the labels of a categorical column.
    n_words = np.mean([len(text.split()) for text in column.dropna().iloc[:500]] or [0])
    return column if fitted_on_text or n_words >= _LEAST_WORDS else X


@dataclass(frozen=True)
class Documents:
    """Texts, with the rules for choosing their vocabulary."""

    texts: Any
    max_terms: int = MAX_TERMS
    min_documents: int | None = None  # 5, or fewer in a small collection
    stop_words: bool = True
    column: str | None = None  # where a file held them
    hash_size: int | None = None  # in place of a vocabulary


@dataclass(frozen=True)
class Vocabulary(Saved):
    terms: list[str]
    stop_words: list[str]  # held, so that a saved model does not depend on a library's list
    pattern: str
    column: str | None
    _saved = "terms", "stop_words", "pattern", "column"

    @classmethod
    def learn(cls, X: Data) -> tuple["Vocabulary", Source]:
        from sklearn.feature_extraction.text import CountVectorizer  # slow to import

        documents = X if isinstance(X, Documents) else Documents(X)
        texts = _strings(documents.texts)
        least = documents.min_documents or int(np.clip(len(texts) // 50, 1 + (len(texts) >= 10), 5))
        counter = CountVectorizer(
            token_pattern=_WORD,
            stop_words="english" if documents.stop_words else None,
            min_df=least,
            max_features=documents.max_terms,
        )
        try:
            counts = counter.fit_transform(texts)
        except ValueError as error:
            raise ValueError(
                f"No word, stop words aside, occurs in at least {least} "
                f"of the {len(texts)} document(s)."
            ) from error
        terms = counter.get_feature_names_out().tolist()
        return cls(terms, sorted(counter.get_stop_words() or []), _WORD, documents.column), Source(
            as_cells(counts), terms
        )

    def count(self, X: Data) -> Source:
        from sklearn.feature_extraction.text import CountVectorizer

        texts = _strings(X.texts if isinstance(X, Documents) else X)
        counter = CountVectorizer(token_pattern=self.pattern, stop_words=self.stop_words or None)
        words_of, known = counter.build_analyzer(), set(self.terms)
        new: set[str] = set()

        def known_words(text: str) -> list[str]:
            words: list[str] = words_of(text)
            new.update(word for word in words if word not in known)
            return words

        counts = CountVectorizer(analyzer=known_words, vocabulary=self.terms).transform(texts)
        if new:
            notify(f"Ignored {len(new):,} new word(s) that are not in the model's vocabulary.")
        return Source(as_cells(sparse.csr_array(counts)), self.terms)


@dataclass(frozen=True)
class Hashing(Saved):
    """Words hashed to columns: as ``counts``, or signed and at unit length. It learns nothing."""

    size: int
    stop_words: list[str]
    pattern: str
    column: str | None
    counts: bool = False
    _saved = "size", "stop_words", "pattern", "column", "counts"

    @classmethod
    def for_documents(cls, X: Data, *, counts: bool) -> "Hashing":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        documents = X if isinstance(X, Documents) else Documents(X)
        stop_words = sorted(ENGLISH_STOP_WORDS) if documents.stop_words else []
        return cls(documents.hash_size or HASH_SIZE, stop_words, _WORD, documents.column, counts)

    def count(self, X: Data) -> Source:
        from sklearn.feature_extraction.text import HashingVectorizer

        hasher = HashingVectorizer(
            n_features=self.size,
            token_pattern=self.pattern,
            stop_words=self.stop_words or None,
            alternate_sign=not self.counts,
            norm=None if self.counts else "l2",
        )
        return Source(
            as_cells(hasher.transform(_strings(X.texts if isinstance(X, Documents) else X)))
        )


def _strings(texts: Any) -> list[str]:
    strings = []
    for row, text in enumerate(texts):
        if not isinstance(text, str) and pd.isna(text) is not True:
            raise ValueError(f"Document {row} is {text!r}, which is not text.")
        # Accents and ligatures have several encodings, which must count as one word.
        strings.append(unicodedata.normalize("NFKC", text) if isinstance(text, str) else "")
    return strings
