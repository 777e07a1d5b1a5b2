"""How an estimator takes in its input, and what it remembers of its words and columns."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from anypca._base.scikit_learn import BaseEstimator
from anypca._data.genes import matched_genes
from anypca._data.source import Source, any_source, flat_name
from anypca._data.text.documents import Documents, as_documents, is_text, with_rules
from anypca._data.text.rules import Text
from anypca._data.text.vocabulary import Hashing, Vocabulary
from anypca._notice import notify
from anypca._types import Data

_MANY_NAMES = 1000  # scikit-learn takes a second to check 30,000


class ReadsInput(BaseEstimator):
    _takes_parts: ClassVar[bool] = False  # cells on disk or on a cluster
    _takes_gaps: ClassVar[bool] = False

    text: Text | None
    _vocabulary: Vocabulary | Hashing | None = None
    n_features_in_: int
    _input_names: list[Any] | None
    # What the commands keep in the model's file, and the model itself never reads: the options
    # with which `anypca fit` read its file, and where `anypca stream` is in its input.
    _reading: Mapping[str, Any] = MappingProxyType({})
    _stream: Mapping[str, Any] = MappingProxyType({})
    _alignment: Mapping[str, Any] = MappingProxyType({})  # of batches, which `batches.py` keeps

    @property
    def _damps_words(self) -> bool:
        """What `Text`'s ``damped="auto"`` stands for."""
        return False

    @property
    def _has_damped_words(self) -> bool:
        """If so, its counts are fractions by the user's own choice."""
        return self._vocabulary is not None and self._vocabulary.damped

    def _documents(self, X: Data) -> Documents:
        documents = with_rules(X, self.text)
        return replace(documents, shows_progress=True) if getattr(self, "verbose", 0) else documents

    def _documents_to_fit(self, X: Data) -> Documents:
        documents = self._documents(X)
        if documents.owners is None and documents.rules.passage_words not in ("auto", None):
            notify(
                "passage_words is not used: passages need ThemeModel, or a method like "
                "ExponentialPCA without labels, weights, offsets or covariates."
            )
        return documents

    def _learn_input(self, X: Data, least_rows: int = 2) -> Source:
        self._vocabulary = None
        for name in ("_reading", "_stream", "_alignment"):
            self.__dict__.pop(name, None)
        X = as_documents(X, fitted_on_text=False)
        if is_text(X):
            documents = self._documents_to_fit(X)
            self._vocabulary, counts = Vocabulary.learn(documents, damps=self._damps_words)
            X = self._from_word_counts(counts)
        source = self._checked(X, reset=True, least_rows=least_rows)
        self._input_names = source.names
        return source

    def _begin_stream(self, X: Data, least_rows: int = 1, *, counts: bool = False) -> Source:
        """A stream's vocabulary is not known at its start, so its words are hashed."""
        X = as_documents(X, fitted_on_text=False)
        if not is_text(X) or (isinstance(X, Documents) and X.hash_size is None):
            return self._learn_input(X, least_rows)
        hashing = Hashing.for_documents(X := self._documents_to_fit(X), counts=counts)
        source = self._learn_input(self._from_word_counts(hashing.count(X)), least_rows)
        self._vocabulary = hashing
        return source

    def _read_input(self, X: Data) -> Source:
        check_is_fitted(self)
        if self._vocabulary is not None:
            X = as_documents(X, fitted_on_text=True)
        if is_text(X):
            if self._vocabulary is None:
                raise ValueError("The model was not fitted on raw text, so it cannot take any.")
            X = self._from_word_counts(self._vocabulary.count(self._documents(X)))
        return self._checked(X, reset=False)

    def _from_word_counts(self, counts: Source) -> Source:
        return counts

    def _checked(self, X: Data, *, reset: bool, least_rows: int = 1) -> Source:
        source = any_source(
            X,
            least_rows=least_rows,
            n_jobs=getattr(self, "n_jobs", -1),
            refuser=None if self._takes_parts else type(self).__name__,
        )
        if not reset and hasattr(X, "obsm") and self._input_names not in (None, source.names):
            source = matched_genes(source, self._names(), takes_gaps=self._takes_gaps)
        # Checking names takes longer than learning a row, so the usual case is settled here.
        if (
            not reset
            and source.names == self._input_names
            and source.cells.shape[1] == self.n_features_in_
        ):
            return source
        if reset and source.names and len(source.names) > _MANY_NAMES:
            names = {name for name in source.names if isinstance(name, str)}
            if len(names) == len(source.names):
                self.feature_names_in_ = np.array(source.names, dtype=object)
                self.n_features_in_ = len(names)
                return source
        shaped = (
            source.outline()
            if source.names is None
            else pd.DataFrame(columns=source.names, dtype=float)
        )
        validate_data(self, shaped, reset=reset, skip_check_array=True)
        return source

    def _names(self) -> list[Any]:
        """The input columns' names, or their positions."""
        return self._input_names or list(range(self.n_features_in_))

    def _file_names(self) -> list[Any]:
        """The same as the commands write them."""
        if self._input_names is None:
            return [f"column_{place + 1}" for place in range(self.n_features_in_)]
        return self._shown_names()

    def _shown_names(self) -> list[Any]:
        return [flat_name(name) if isinstance(name, tuple) else name for name in self._names()]
