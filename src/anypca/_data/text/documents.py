"""Telling documents from other input."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.frames import as_pandas
from anypca._data.text.rules import Text
from anypca._data.text.words import rough_word_count
from anypca._types import Array, Data

_LEAST_WORDS = 3


@dataclass(frozen=True)
class Documents:
    """Texts, with how to count them."""

    texts: list[str]
    rules: Text = field(default_factory=Text)
    column: str | None = None  # where a file held them
    hash_size: int | None = None  # in place of a vocabulary
    shows_progress: bool = False
    owners: Array | None = None  # if these are passages: each one's document, in rising order

    def __len__(self) -> int:
        return len(self.texts)

    def by_owner(self) -> Iterator[list[str]]:
        """Each document's passages, or the document alone."""
        owners = np.arange(len(self)) if self.owners is None else self.owners
        starts = np.flatnonzero(np.diff(owners, prepend=-1)).tolist()
        return (self.texts[start:end] for start, end in pairwise([*starts, len(self)]))


def with_rules(X: Data, rules: Text | None = None) -> Documents:
    """For input of which `is_text` holds. A missing document is an empty one."""
    if not isinstance(X, Documents):
        for row, text in enumerate(X := as_pandas(X)):
            if not isinstance(text, str) and pd.isna(text) is not True:
                raise ValueError(f"Document {row} is {text!r}, which is not text.")
        X = Documents([text if isinstance(text, str) else "" for text in X])
    return X if rules is None else replace(X, rules=rules)


def is_text(X: Data) -> bool:
    """Whether this is a sequence of documents."""
    if isinstance(X, Documents):
        return True
    if isinstance(X, str):
        raise ValueError(
            "X is one string. Pass a list of documents, or read the file that it names."
        )
    X = as_pandas(X)
    flat = isinstance(X, list | tuple | pd.Series) or (isinstance(X, np.ndarray) and X.ndim == 1)
    return flat and any(isinstance(item, str) for item in X)


def as_documents(X: Data, *, fitted_on_text: bool) -> Any:
    """A table of one column of texts stands for that column, as a ColumnTransformer passes it."""
    X = as_pandas(X)
    is_flat = isinstance(X, pd.Series) or (isinstance(X, list) and not any(map(np.ndim, X[:1])))
    if fitted_on_text and is_flat and len(X) and pd.Series(X).isna().all():
        return [""] * len(X)
    if getattr(X, "shape", ())[1:] != (1,) or not isinstance(X, pd.DataFrame | np.ndarray):
        return X
    column = pd.DataFrame(X).iloc[:, 0]
    if pd.api.types.infer_dtype(column, skipna=True) != "string":
        return X
    # Short texts could be the labels of a categorical column.
    n_words = np.mean([rough_word_count(text) for text in column.dropna().iloc[:500]] or [0])
    return column if fitted_on_text or n_words >= _LEAST_WORDS else X
