"""How badly the themes explain a passage, beside how badly they explain the corpus's own."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr, expit
from sklearn.preprocessing import normalize

from anypca._methods.exponential.solvers.placed_passages import Judgement, Passages, PlacedPassages
from anypca._methods.exponential.solvers.theme_shares import word_distributions
from anypca._numerics.topic_counts import Counts
from anypca._saved import Saved
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_N_FOLDS = 5
_MOST_JUDGED = 1000  # passages of each fold
_FENCE = 3  # standard deviations
_LEAST_MARGIN = np.log(2)  # where all fit alike, words must still be half as likely
_LEAST_SPREAD = 0.1  # of the distances; that of chance cosines in 100 dimensions
_FOREIGN_PRIOR = np.log(1 / 19)  # the odds that a passage is about none of the themes
_IGNORED_NEW_WORDS = 3  # a few names or misspellings must not move a text's shares
_ONE_DEVIATION = 0.8413  # the normal distribution's quantile


@dataclass(frozen=True)
class Reference(Saved):
    """What is usual in the fitted corpus."""

    floor: float  # added to each word's probability, and all that an unknown word has
    usual_surprise: float  # per word
    surprise_spread: float
    usual_length: float  # in distinct words
    centres: Array  # dimensions x themes, of unit length
    usual_distance: float
    distance_spread: float

    @classmethod
    def learn(
        cls, passages: Passages, scores: Array, by_meaning: Array, shares: Array, sweep: Sweep
    ) -> Self:
        """Each passage is judged by the words of other documents, as a new one will be.

        Distances are along the dimensions ``by_meaning``, if any: the words have their own measure.
        """
        counts, rates = Counts(sweep, passages.counts, np.ones(len(shares))), []
        floor, folds = 1 / (1 + counts.totals.sum()), passages.documents % _N_FOLDS
        for fold in np.unique(folds[passages.lengths > 0]):
            words = word_distributions(
                counts, counts.matrix.T @ (shares * (folds != fold)[:, None])
            )
            rows = np.flatnonzero((folds == fold) & (passages.lengths > 0))
            rows = rows[:: 1 + len(rows) // _MOST_JUDGED]
            totals = _surprise(passages, rows, words, shares, floor, sweep)
            rates.append(totals / np.maximum(passages.n_distinct[rows], 1))
        usual, spread = _middle_and_spread(np.concatenate(rates))
        length = float(np.median(passages.n_distinct[passages.lengths > 0]))
        sums = normalize(scores).T @ shares
        centres = normalize(sums * by_meaning[:, None] if by_meaning.any() else sums, axis=0)
        distances = _distance(passages, scores, centres)[passages.lengths > 0]
        return cls(floor, usual, spread, length, centres, *_middle_and_spread(distances))

    @classmethod
    def guess(cls, words: Array, slopes: Array) -> Self:
        """For a saved model without one. The fence is halfway from a usual word to the rarest."""
        entropy, floor = entr(words).sum(axis=0).mean(), words.min()
        spread = (-np.log(floor) - entropy) / (2 * _FENCE)
        return cls(floor, entropy, spread, np.inf, normalize(slopes, axis=0), 0, 1)

    def judge(
        self, passages: Passages, scores: Array, words: Array, shares: Array, sweep: Sweep
    ) -> Judgement:
        surprise = _surprise(passages, slice(None), words, shares, self.floor, sweep)
        distance = _distance(passages, scores, self.centres)
        by_meaning = np.zeros(len(distance))
        if passages.vectors is not None:  # without them, the scores only repeat the words' evidence
            # The log ratio of normal densities around 1, as if unrelated, and around the usual.
            slope = (1 - self.usual_distance) / max(self.distance_spread, _LEAST_SPREAD) ** 2
            by_meaning = slope * (distance - (1 + self.usual_distance) / 2) * (passages.lengths > 0)
        odds = by_meaning + self._beyond_the_fence(surprise, passages.n_distinct)
        n_ignored = np.minimum(np.diff(passages.unknown.indptr), _IGNORED_NEW_WORDS)
        lenient = surprise + n_ignored * np.log(self.floor), passages.n_distinct - n_ignored
        doubt = expit(_FOREIGN_PRIOR + by_meaning + self._beyond_the_fence(*lenient))
        return Judgement(surprise, self.floor, distance, odds, doubt * (passages.lengths > 0))

    def _beyond_the_fence(self, surprise: Array, n_words: Array) -> Array:
        # Half of the variance is taken as the luck of few words, which a longer text has less of.
        luck = np.minimum(self.usual_length / np.maximum(n_words, 1), 1)
        margin = np.maximum(_FENCE * self.surprise_spread * np.sqrt((1 + luck) / 2), _LEAST_MARGIN)
        return surprise - (self.usual_surprise + margin) * n_words


def _middle_and_spread(values: Array) -> tuple[float, float]:
    """The spread is that of the upper side, and outliers do not widen it."""
    middle, upper = np.quantile(values, [0.5, _ONE_DEVIATION]).tolist()
    return middle, upper - middle


def _surprise(
    passages: Passages, rows: Any, words: Array, shares: Array, floor: float, sweep: Sweep
) -> Array:
    present = sparse.csr_array(passages.counts[rows] > 0, dtype=np.float64)
    known = Counts(sweep, present, np.ones(0)).log_likelihoods(words + floor, shares[rows])
    return -known - np.diff(passages.unknown.indptr)[rows] * np.log(floor)


def _distance(passages: Passages, scores: Array, centres: Array) -> Array:
    """Scores with a meaning keep their length, which lacks what the fitted corpus did not span."""
    directions = normalize(scores) if passages.vectors is None else scores
    return 1 - (directions @ centres).max(axis=1)


def diagnostics(placed: PlacedPassages, words: Array, terms: list[Any]) -> pd.DataFrame:
    """A row for each document. The word to blame is the one most above its expected count."""
    known = sparse.coo_array(placed.summing @ placed.counts)
    unknown = sparse.coo_array(placed.summing @ placed.unknown)
    floor = placed.judgement.floor
    rates = np.full(known.nnz, floor)
    for shares, own in zip(placed.document_shares.T, words, strict=True):
        rates += shares[known.row] * own[known.col]
    rows, counts = np.append(known.row, unknown.row), np.append(known.data, unknown.data)
    totals = np.bincount(rows, counts, known.shape[0])
    expected = totals[rows] * np.append(rates, np.full(unknown.nnz, floor))
    worst = pd.Series(counts * np.log(counts / expected)).groupby(rows).idxmax()
    columns = np.append(known.col, len(terms) + unknown.col)[worst]
    features = np.full(len(totals), None, dtype=object)
    features[worst.index] = np.array([*terms, *placed.unknown_terms], dtype=object)[columns]
    n_words = placed.summing @ placed.n_distinct
    # A text without any word is explained no better than one of unknown words.
    misfit = np.where(n_words > 0, placed.summing @ placed.judgement.surprise, -np.log(floor))
    return pd.DataFrame(
        {
            "misfit": misfit / np.maximum(n_words, 1),
            "distance": 1 - placed.by_document(1 - placed.judgement.distance),
            "unusual": placed.unusual,
            "feature": features,
        }
    )
