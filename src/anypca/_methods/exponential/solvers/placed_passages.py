"""Where a corpus's passages lie among the themes, and what follows for its documents."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from anypca._types import Array

_TELLING_WORDS = 30
_LEAST_SHARE = 0.2
_OPENING = 300  # characters; passages that begin alike for so long are copies
_SHORT_PASSAGE = 20  # distinct words; added to each passage's, so that a bare headline does not win


@dataclass(frozen=True)
class PlacedPassages:
    """Each row of a matrix of counts is one passage."""

    counts: Any  # passages x words, as the model sees them
    scores: Array  # of the main fit
    shares: Array
    documents: Array  # each passage's
    texts: list[str] | None

    @cached_property
    def summing(self) -> Any:
        """Documents x passages: 1 where the passage is the document's."""
        passages = np.arange(len(self.documents))
        return sparse.csr_array((np.ones(len(passages)), (self.documents, passages)))

    def by_document(self, values: Array) -> Array:
        """The mean over each document's passages, which count by their words."""
        return normalize(self.summing * self.counts.sum(axis=1), "l1") @ values

    @cached_property
    def document_shares(self) -> Array:
        return self.by_document(self.shares)

    def typical(self, theme: int, relevance: Array, n: int) -> list[int]:
        """The best passage of each of the theme's ``n`` most typical documents, copies aside.

        A typical document has a large share, and a passage that is dense in the theme's words.
        """
        words = np.argsort(-relevance, kind="stable")[:_TELLING_WORDS]
        telling = np.sqrt(np.maximum(relevance[words], 0) + 1e-300)
        lengths = np.sqrt(np.diff(self.counts.indptr) + _SHORT_PASSAGE)
        density = self.counts[:, words].sign() @ telling / lengths
        merits = density * self.shares[:, theme] * self.document_shares[self.documents, theme]
        merits *= self.shares[:, theme] >= _LEAST_SHARE
        chosen: dict[int, int] = {}
        taken: set[str] = set()
        for passage in np.argsort(-merits, kind="stable")[: np.count_nonzero(merits)].tolist():
            if len(chosen) == n:
                break
            opening = self.texts[passage].strip()[:_OPENING] if self.texts else str(passage)
            if self.documents[passage] not in chosen and opening not in taken:
                chosen[self.documents[passage]] = passage
                taken.add(opening)
        return list(chosen.values())
