"""Where passages are placed before they are grouped into themes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from anypca._data.cells import as_cells
from anypca._data.source import Source
from anypca._factors.fitted_link import FittedLink
from anypca._methods.exponential.solvers.placed_passages import Passages
from anypca._numerics.correspondence import Correspondence
from anypca._saved import Saved
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_MEANING_AXES = 100
_MOST_ROWS = 30_000
_WORDS_BESIDE_MEANING = 0.5  # the length of the words' scores; an embedding's is 1


@dataclass(frozen=True)
class Meaning(Saved):
    """The principal axes of the passages' embeddings, taken as directions from their mean."""

    mean: Array
    axes: Array
    _saved = "mean", "axes"

    @classmethod
    def learn(cls, vectors: Array) -> Self:
        if not len(vectors := vectors[vectors.any(axis=1)]):
            raise ValueError("embeddings holds no information: every value is 0.")
        units = normalize(vectors[:: 1 + len(vectors) // _MOST_ROWS].astype(np.float64))
        centred = _directions(units, mean := units.mean(axis=0))
        rank = min(_MEANING_AXES, *centred.shape)
        return cls(mean, randomized_svd(centred, rank, n_oversamples=30, random_state=0)[2])

    def joined(self, word_scores: Array, vectors: Array) -> Array:
        if vectors.shape[1] != len(self.mean):
            raise ValueError(
                f"The embeddings have {vectors.shape[1]} numbers each, and those of the fit had "
                f"{len(self.mean)}."
            )
        meanings = _directions(normalize(vectors), self.mean) @ self.axes.T
        return np.hstack([_WORDS_BESIDE_MEANING * normalize(word_scores), meanings])


def _directions(units: Array, mean: Array) -> Array:
    """A row of zeros has none, and nor has one that differs from the mean only by rounding."""
    offsets = units - mean
    has_one = units.any(axis=1) & (np.linalg.norm(offsets, axis=1) > 1e-5)
    return normalize(offsets) * has_one[:, None]


@dataclass(frozen=True)
class ThemeSpace(Saved):
    """The main fit's scores and correspondence analysis's, side by side at equal lengths.

    The first follow the commoner words and the second the rarer, so they seldom err alike.
    """

    main: FittedLink
    correspondence: Correspondence | None  # a saved model may lack it
    meaning: Meaning | None = None
    _saved = "main", "correspondence", "meaning"

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        analysis, meaning = state["correspondence"], state["meaning"]
        return cls(
            FittedLink.from_state(state["main"]),
            analysis and Correspondence(**analysis),
            meaning and Meaning(**meaning),
        )

    def check(self, n_words: int, n_dimensions: int) -> None:
        self.main.check(n_words)
        shapes, rank = {(n_words,)}, len(self.main.components)
        if analysis := self.correspondence:
            shapes |= {analysis.column_weights.shape, analysis.axes.shape[1:]}
            rank += len(analysis.axes)
        rank += len(self.meaning.axes) if self.meaning else 0
        if len(shapes) > 1 or rank != n_dimensions:
            raise ValueError("The themes do not match the columns.")

    def scores(self, passages: Passages, sweep: Sweep, start: Array | None = None) -> Array:
        """``start`` is the main fit's, and only saves time."""
        scores = self._word_scores(passages.counts, sweep, start)
        if self.meaning is None or passages.vectors is None:
            return scores
        return self.meaning.joined(scores, passages.vectors)

    def by_meaning(self, scores: Array) -> Array:
        """Which of the scores' dimensions come from the embeddings."""
        return np.arange(scores.shape[1])[::-1] < (len(self.meaning.axes) if self.meaning else 0)

    def redrawn(self, counts: Any, scores: Array, random: np.random.RandomState) -> Array:
        """The scores as another seed would give them.

        That changes the last axes of correspondence analysis. The main fit, which costs far more
        to repeat, moves too little to change a theme.
        """
        if not self.correspondence or not (rank := len(self.correspondence.axes)):
            return scores
        main, old, meanings = np.split(scores, np.cumsum([len(self.main.components), rank]), axis=1)
        new = normalize(Correspondence.learn(counts, rank, random).scores(counts))
        return np.hstack([main, new * np.linalg.norm(old, axis=1, keepdims=True), meanings])

    def _word_scores(self, counts: Any, sweep: Sweep, start: Array | None) -> Array:
        rows = self.main.design.prepare(Source(as_cells(counts), None), None, None)
        scores = self.main.row_parameters(rows, sweep, start)[:, : len(self.main.components)]
        if not self.correspondence or not len(self.correspondence.axes):
            return scores
        # The main fit's length says how sure a direction is, and k-means weighs rows by it.
        lengths = np.linalg.norm(scores, axis=1, keepdims=True) if self.main.n_live else 1
        return np.hstack([scores, lengths * normalize(self.correspondence.scores(counts))])
