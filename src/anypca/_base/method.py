"""What every estimator shares: input names, top features, saving and the stopping report."""

import inspect
import os
from abc import ABC
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from numbers import Integral
from types import MappingProxyType
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from anypca._base.parameters import OPTIONAL_RANK, Rule, check_rank
from anypca._base.registry import command_name, is_exported
from anypca._base.summary import Summary, common_summary
from anypca._data.genes import matched_genes
from anypca._data.source import Source, any_source, flat_name
from anypca._data.text.documents import Documents, as_documents, is_text, with_rules
from anypca._data.text.rules import Text
from anypca._data.text.vocabulary import Hashing, Vocabulary
from anypca._notice import notify
from anypca._numerics.loop import Trace
from anypca._pickles import blank
from anypca._storage.migrations import FORMAT_VERSION, complete_parameters, upgraded, with_implied
from anypca._storage.model_file import write_model
from anypca._types import Array, Data

Form = Literal["counts", "presence", "tf-idf", "unit rows"]

_TRACE = "objective_history_", "n_iter_", "converged_"  # of the methods that iterate


class ZeroComponentsWarning(UserWarning):
    """Some components are zero."""


def explained_ratios(model: Any) -> tuple[str, Array]:
    """What the components explain, and each one's share of it."""
    measure = "deviance" if hasattr(model, "explained_deviance_ratio_") else "variance"
    if not hasattr(model, name := f"explained_{measure}_ratio_"):
        raise ValueError(f"{type(model).__name__} does not say what its components explain.")
    return measure, getattr(model, name)


def ranked_features(loadings: Array, relevance: Array, names: list[Any], n: int) -> pd.DataFrame:
    best = np.argsort(-relevance, axis=1, kind="stable")[:, :n]
    components = np.arange(len(best)).repeat(best.shape[1])
    table = pd.DataFrame(
        {
            "component": components,
            "feature": pd.Series(names).to_numpy()[best.ravel()],
            "loading": loadings[components, best.ravel()],
        }
    )
    return table[table["loading"] != 0].reset_index(drop=True)


class Method(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """The base of all estimators."""

    # For the table of methods.
    _purpose: ClassVar[str]
    _accepts: ClassVar[str]
    # What `compare` makes of word counts for it. Unit rows are made of any numbers.
    _meant_for: ClassVar[Form] = "tf-idf"
    _takes_parts: ClassVar[bool] = False  # cells on disk or on a cluster
    _takes_gaps: ClassVar[bool] = False
    _takes_covariates: ClassVar[bool] = True  # if its fit has that argument
    _takes_negatives: ClassVar[bool] = True
    _takes_as_y: ClassVar[Literal["labels", "table"] | None] = None
    _stream_rows: ClassVar[int] = 1  # a call of partial_fit with fewer costs as much
    _score_name: ClassVar[str] = "component"  # in the headings of the commands' files
    # The attributes that a class adds to the model file, each under its name without underscores.
    _saved: ClassVar[tuple[str, ...]] = ()
    _own_rules: ClassVar[dict[str, Rule]] = {}
    # For objectives with nearly flat directions, whose last digits are not worth their time.
    _least_auto_tol: ClassVar[float] = 0.0

    n_components: Any
    text: Text | None
    components_: Array
    _vocabulary: Vocabulary | Hashing | None = None
    _input_names: list[Any] | None
    # What the commands keep in the model's file, and the model itself never reads: the options
    # with which `anypca fit` read its file, and where `anypca stream` is in its input.
    _reading: Mapping[str, Any] = MappingProxyType({})
    _stream: Mapping[str, Any] = MappingProxyType({})
    _alignment: Mapping[str, Any] = MappingProxyType({})  # of batches, which `batches.py` keeps

    @classmethod
    def _places(cls) -> list[str]:
        """Where else than in memory it runs, for the tables of methods."""
        places = ["disk", "Dask"] * cls._takes_parts + ["a GPU"] * ("device" in cls().get_params())
        return places + ["streams"] * hasattr(cls, "partial_fit")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._takes_gaps
        tags.input_tags.positive_only = not self._takes_negatives
        tags.target_tags.required = self._takes_as_y is not None
        tags.target_tags.multi_output = self._takes_as_y == "table"
        tags.classifier_tags = ClassifierTags() if self._takes_as_y == "labels" else None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the previous one whole."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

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

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the scores' columns."""
        check_is_fitted(self)
        # A text model's feature_names_in_ are its words, while its input is one column of any name.
        return super().get_feature_names_out(None if self._vocabulary else input_features)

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
        shaped = (
            source.outline()
            if source.names is None
            else pd.DataFrame(columns=source.names, dtype=float)
        )
        validate_data(self, shaped, reset=reset, skip_check_array=True)
        return source

    def _checked_scores(self, Z: Data) -> Array:
        scores = check_array(Z, dtype=np.float64, input_name="Z")
        if scores.shape[1] != len(self.components_):
            raise ValueError(
                f"Z has {scores.shape[1]} columns, for {len(self.components_)} components."
            )
        return scores

    def _rank(self, shape: tuple[int, int]) -> int:
        check_rank(self.n_components, shape)
        return int(self.n_components)

    def _target(self, y: Any, n_rows: int) -> Array | None:
        """The labels as columns of numbers, if the method is supervised."""
        return None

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

    def _record(self, trace: Trace) -> None:
        self.objective_history_ = np.array(trace.history)
        self.n_iter_ = len(trace.history)
        self.converged_ = trace.reason == "converged"

    def _warn_of_shortfalls(self, trace: Trace) -> None:
        if not self.converged_:
            notify(
                f"{type(self).__name__} reached {trace.reason}={getattr(self, trace.reason)} "
                f"before it converged. Raise {trace.reason}, or tol.",
                ConvergenceWarning,
            )
        self._warn_of_zero_components(
            " at this penalty" * bool({"alpha", "sparsity"} & set(vars(self)))
        )

    def _warn_of_zero_components(self, condition: str = "") -> None:
        found, asked = np.count_nonzero(self.components_, axis=1), getattr(self, "n_nonzero", None)
        if asked is not None and ((found > 0) & (found < np.array(asked))).any():
            notify(
                f"The components have {found.tolist()} features, short of n_nonzero: the method "
                "can give no other column a loading."
            )
        if surplus := int((~self.components_.any(axis=1)).sum()):
            notify(
                f"{surplus} of the {len(self.components_)} components are zero: the data support "
                f"no more{condition}.",
                ZeroComponentsWarning,
            )

    def top_features(
        self, n: int = 10, *, feature_names: Sequence[Any] | None = None
    ) -> pd.DataFrame:
        """The features that say most about each component, the most telling first.

        Parameters
        ----------
        n : int
            How many to give for each component.
        feature_names : sequence, optional
            A name for each input column, for input that has none, such as a sparse matrix.

        Returns
        -------
        DataFrame
            Columns ``component`` (from 0), ``feature`` and ``loading``.
        """
        check_is_fitted(self)
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be a whole number of 1 or more; got {n!r}.")
        names = self._shown_names() if feature_names is None else list(feature_names)
        if len(names) != self.n_features_in_:
            raise ValueError(f"Got {len(names)} feature_names for {self.n_features_in_} columns.")
        return ranked_features(self.components_, self._relevance(), self._loading_names(names), n)

    def _loading_units(self) -> Array | float:
        """What makes the columns' loadings comparable."""
        return 1.0

    def _summary(self, X: Data, y: Any) -> Summary:
        """The fit to these rows in words and tables. A method adds what only it has."""
        return common_summary(self)

    def _predictions(self, X: Data) -> tuple[str, Array]:
        """For a method with ``predict``: a heading, and the values as a file gives them."""
        return "cluster", self.predict(X) + 1  # counted from 1, like the components

    def _relevance(self) -> Array:
        return np.abs(self.components_)

    def _loading_names(self, input_names: list[Any]) -> list[Any]:
        """A name for each column of ``components_``."""
        return input_names

    def _text_levels(self) -> dict[str, list[str]]:
        """The levels of the input columns whose labels are text."""
        return {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, for `anypca.load`. The file holds no pickle."""
        check_is_fitted(self)
        if self._vocabulary and self._vocabulary.own_tokenizer:
            notify(
                "The file will not hold your tokenizer. After loading, give it again: "
                "model.set_params(text=dataclasses.replace(model.text, tokenizer=...))."
            )
        write_model(path, command_name(type(self)), self._state())

    def _state(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        if not isinstance(parameters.get("random_state"), Integral | None):
            parameters["random_state"] = None  # a generator's state is not part of the model
        parameters["text"] = self.text and self.text._state()
        fitted = self._fitted_state()
        if "begun_with" in fitted:  # every stream's state has it
            fitted["stream"] = dict(self._stream)
        return {
            "parameters": parameters,
            "n_features_in": self.n_features_in_,
            "input_names": self._input_names,
            "vocabulary": self._vocabulary and self._vocabulary.state(),
            "reading": dict(self._reading),
            "fitted": fitted,
        } | ({"alignment": dict(self._alignment)} if self._alignment else {})

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        parameters = complete_parameters(state["parameters"], cls().get_params(deep=False))
        model = cls(**parameters | {"text": parameters["text"] and Text(**parameters["text"])})
        model._take_state(state)
        return model

    def _take_state(self, state: dict[str, Any]) -> None:
        self.n_features_in_, names = state["n_features_in"], state["input_names"]
        if names is not None and len(names) != self.n_features_in_:
            raise ValueError("The names do not match the columns.")
        self._input_names = names
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        text = state["vocabulary"]
        self._vocabulary = text and (Vocabulary if "terms" in text else Hashing)(**text)
        if state.get("reading"):
            self._reading = dict(state["reading"])
        if state.get("alignment"):
            self._alignment = dict(state["alignment"])
        if state["fitted"].get("stream"):
            self._stream = dict(state["fitted"]["stream"])
        self._restore(state["fitted"])

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        return blank, (kind.__name__ if is_exported(kind) else kind,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """What is private goes as in a model file, so that migrations serve pickles too."""
        attributes, saved = dict(vars(self)), None
        if self.__sklearn_is_fitted__():
            public = {name: own for name, own in attributes.items() if not name.startswith("_")}
            vars(restored := blank(type(self))).update(public)
            # A model whose attributes were edited until they disagree is pickled as it is.
            with suppress(AttributeError, LookupError, ValueError):
                restored._take_state(state := self._state())
                others = {
                    name: own for name, own in attributes.items() if name not in vars(restored)
                }
                attributes, saved = public | others, state
        return attributes | {"_format_version": FORMAT_VERSION, "_saved_state": saved}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = with_implied(state, inspect.signature(type(self)).parameters)
        # Release 6543b70 pickled the attributes themselves, so its pickles have neither key.
        version, saved = attributes.pop("_format_version", 1), attributes.pop("_saved_state", None)
        self.__dict__.update(attributes)
        if saved is not None:
            name = command_name(next(filter(is_exported, type(self).__mro__)))
            self._take_state(upgraded(saved, name, version, "The pickle"))
            self.__dict__.update(attributes)  # as the user may have left them

    @classmethod
    def _saved_names(cls) -> list[str]:
        return [name for kind in cls.__mro__[::-1] for name in vars(kind).get("_saved", ())]

    def _fitted_state(self) -> dict[str, Any]:
        """Its keys are part of the file format. A class adds what is not a plain attribute."""
        names = [*self._saved_names(), *(name for name in _TRACE if hasattr(self, name))]
        return {name.strip("_"): getattr(self, name) for name in names}

    def _restore(self, state: dict[str, Any]) -> None:
        """Take what `_fitted_state` gave, and raise ValueError if it does not hang together."""
        for name in (*self._saved_names(), *(one for one in _TRACE if one.strip("_") in state)):
            setattr(self, name, state[name.strip("_")])


class FindsRank(Method):
    """For the methods whose ``n_components`` is an upper bound."""

    _own_rules = OPTIONAL_RANK
    _default_bound: ClassVar[int] = 10
    _spare_rows: ClassVar[int] = 0  # the default bound is this far below the number of rows

    @property
    def n_components_(self) -> int:
        return int(self.components_.any(axis=1).sum())

    def _rank(self, shape: tuple[int, int]) -> int:
        if self.n_components is None:
            return max(1, min(self._default_bound, shape[0] - self._spare_rows, shape[1] - 1))
        return super()._rank(shape)
