"""A corpus's passages, where they lie among the themes, and what follows for its documents."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from anypca._types import Array

_TELLING_WORDS = 30
_LEAST_SHARE = 0.2
_OPENING = 300  # characters; passages that begin alike for so long are copies
_SHORT_PASSAGE = 20  # distinct words; added to each passage's, so that a bare headline does not win
_LEAST_KEPT = 0.1  # of a document; with less outside the dropped themes, it has no theme


@dataclass(frozen=True)
class Passages:
    """Each row of a matrix of counts is one passage."""

    counts: Any  # passages x words, as the model sees them
    documents: Array  # each passage's
    texts: list[str] | None
    unknown: Any  # passages x the words that are not in the vocabulary
    unknown_terms: list[str]
    vectors: Array | None  # of the passages' meanings

    @cached_property
    def summing(self) -> Any:
        """Documents x passages: 1 where the passage is the document's."""
        passages = np.arange(len(self.documents))
        return sparse.csr_array((np.ones(len(passages)), (self.documents, passages)))

    @cached_property
    def lengths(self) -> Array:
        """A passage with a meaning but no known word counts as one word."""
        totals = self.counts.sum(axis=1)
        if self.vectors is None:
            return totals
        return np.where(totals > 0, totals, self.vectors.any(axis=1))

    @cached_property
    def n_distinct(self) -> Array:
        """Each passage's number of distinct words, known or not."""
        return (self.counts > 0).sum(axis=1) + np.diff(self.unknown.indptr)

    def by_document(self, values: Array) -> Array:
        """The mean over each document's passages, which count by their words."""
        return normalize(self.summing * self.lengths, "l1") @ values


class Judgement(NamedTuple):
    """How well the themes fit each passage."""

    surprise: Array  # minus the log-probability of its distinct words
    floor: float  # the probability of an unknown word
    distance: Array
    foreign_odds: Array  # the log Bayes factor for its being unlike the fitted passages
    doubt: Array  # the part of it whose shares are to be spread


@dataclass(frozen=True)
class PlacedPassages(Passages):
    scores: Array
    shares: Array
    kept: Array  # the part of each passage that did not go to a dropped theme
    judgement: Judgement

    @cached_property
    def document_shares(self) -> Array:
        return normalize(self.by_document(self.shares * self.kept[:, None]), "l1")

    @cached_property
    def counted_shares(self) -> Array:
        """For sizes, means and effects: all 0 for a document that went with its dropped themes."""
        return self.document_shares * (self.by_document(self.kept) >= _LEAST_KEPT)[:, None]

    @cached_property
    def main_themes(self) -> Array:
        """Each document's, or -1 where its shares are none, or mostly spread."""
        has_theme = self.counted_shares.any(axis=1) & (self.by_document(self.judgement.doubt) < 0.5)
        return np.where(has_theme, self.document_shares.argmax(axis=1), -1)

    @cached_property
    def unusual(self) -> Array:
        return (self.summing @ self.judgement.foreign_odds > 0) | (self.main_themes < 0)

    def typical(self, theme: int, relevance: Array, n: int) -> list[int]:
        """The best passage of each of the theme's ``n`` most typical documents, copies aside.

        A typical document has a large share, and a passage that is dense in the theme's words.
        """
        words = np.argsort(-relevance, kind="stable")[:_TELLING_WORDS]
        telling = np.sqrt(np.maximum(relevance[words], 0) + 1e-300)
        lengths = np.sqrt(np.diff(self.counts.indptr) + _SHORT_PASSAGE)
        density = self.counts[:, words].sign() @ telling / lengths
        shares = self.shares[:, theme] * self.kept
        merits = density * shares * self.document_shares[self.documents, theme]
        merits *= shares >= _LEAST_SHARE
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

    def typical_rows(self, relevances: Array, n: int) -> pd.DataFrame:
        pairs = [
            (theme, passage)
            for theme, relevance in enumerate(relevances)
            for passage in self.typical(theme, relevance, n)
        ]
        themes, passages = np.array(pairs, dtype=int).reshape(-1, 2).T
        rows = self.documents[passages]
        table = pd.DataFrame(
            {"component": themes, "row": rows, "share": self.document_shares[rows, themes]}
        )
        if self.texts is None:
            return table
        return table.assign(passage=[self.texts[j].strip() for j in passages])
