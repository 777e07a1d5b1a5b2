"""How a `ThemeModel` takes in documents: cut, counted, perhaps encoded, and placed."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from anypca._base.subspace import Subspace
from anypca._data.damping import log_counts
from anypca._data.errors import NOT_COUNTS, CellError
from anypca._data.source import Source
from anypca._data.text.documents import Documents, as_documents, is_text
from anypca._data.text.encoder import Encoder, checked_embeddings
from anypca._data.text.passages import in_passages
from anypca._data.text.vocabulary import WordCounts
from anypca._methods.exponential.solvers.found_themes import FoundThemes
from anypca._methods.exponential.solvers.placed_passages import Passages, PlacedPassages
from anypca._methods.exponential.solvers.theme_space import ThemeSpace
from anypca._notice import recorded
from anypca._sweep.sweep import open_sweep
from anypca._types import Array, Data


class PlacesPassages(Subspace):
    encoder: str | os.PathLike[str] | None
    n_jobs: int | None
    _passage_words: int | str | None
    _damps_counts: bool
    _space: ThemeSpace
    _themes: FoundThemes

    def _in_passages(self, X: Data) -> Data:
        return in_passages(self._documents(X), self._passage_words) if is_text(X) else X

    def _passages(self, X: Data, source: Source, embeddings: Any, *, fits: bool) -> Passages:
        counts = sparse.csr_array(self._numbers(source), dtype=np.float64)
        if found := source.cells.first_where(lambda x, _: x < 0):
            row, column, value = found
            rule = f"ThemeModel takes word counts{NOT_COUNTS}"
            raise CellError(rule, row, column, source.name(column), f"{value:g}")
        if isinstance(source, WordCounts):
            parts = counts, X.owners, X.texts, source.unknown, source.unknown_terms
        else:
            n_rows, counts = counts.shape[0], log_counts(counts) if self._damps_counts else counts
            parts = counts, np.arange(n_rows), None, sparse.csr_array((n_rows, 0)), []
        return Passages(*parts, self._vectors(X, parts[1], embeddings, fits=fits))

    def _vectors(self, X: Data, documents: Array, embeddings: Any, *, fits: bool) -> Array | None:
        if not fits and self._space.meaning is None:
            if embeddings is not None:
                raise ValueError("The model was fitted without embeddings, so it cannot take any.")
            return None
        encoder = self._current_encoder()
        if embeddings is not None:
            return checked_embeddings(embeddings, documents[-1] + 1)[documents]
        if encoder:
            if not isinstance(X, Documents):
                raise ValueError("An encoder needs the texts. With word counts, give embeddings=.")
            return encoder.vectors(X, remembers=fits or not encoder.known)
        if not fits:
            raise ValueError(
                "The model was fitted with your own embeddings, so it needs these documents' too. "
                "In Python, give embeddings=, or name their model with set_params(encoder=...)."
            )
        return None

    def _current_encoder(self) -> Encoder | None:
        name = self.encoder and os.fspath(self.encoder)
        kept: Encoder | None = getattr(self, "_encoder", None)
        self._encoder = kept if kept and kept.name == name else Encoder(name) if name else None
        return self._encoder

    def _place(self, X: Data, embeddings: Any = None) -> PlacedPassages:
        check_is_fitted(self)
        X = self._in_passages(as_documents(X, fitted_on_text=bool(self._vocabulary)))
        passages = self._passages(X, self._read_input(X), embeddings, fits=False)
        with open_sweep(self.n_jobs) as sweep:
            placed = self._themes.place(passages, self._space.scores(passages, sweep), sweep)
        return replace(placed, shares=padded(placed.shares.T, len(self.components_)).T)

    def _place_again(self, X: Data, embeddings: Any = None) -> PlacedPassages:
        with recorded():  # X is mostly the fitted documents, whose rarest words are not new
            return self._place(X, embeddings)


def padded(by_theme: Array, n_rows: int) -> Array:
    return np.concatenate([by_theme, np.zeros((n_rows - len(by_theme), *by_theme.shape[1:]))])
