"""How an estimator is saved and restored, in a model file or a pickle."""

import inspect
import os
from contextlib import suppress
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from anypca._base.reads_input import ReadsInput
from anypca._base.registry import command_name, is_exported
from anypca._data.text.rules import Text
from anypca._data.text.vocabulary import Hashing, Vocabulary
from anypca._notice import notify
from anypca._storage.migrations import FORMAT_VERSION, complete_parameters, with_implied
from anypca._storage.model_file import write_model
from anypca._storage.pickles import blank, upgraded_attributes

_TRACE = "objective_history_", "n_iter_", "converged_"  # of the methods that iterate


class SavesState(ReadsInput):
    # The attributes that a class adds to the model file, each under its name without underscores.
    _saved: ClassVar[tuple[str, ...]] = ()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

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
            public = {name: part for name, part in attributes.items() if not name.startswith("_")}
            vars(restored := blank(type(self))).update(public)
            # A model whose attributes were edited until they disagree is pickled as it is.
            with suppress(AttributeError, LookupError, ValueError):
                restored._take_state(state := self._state())
                others = {
                    name: part for name, part in attributes.items() if name not in vars(restored)
                }
                attributes, saved = public | others, state
        return attributes | {"_format_version": FORMAT_VERSION, "_saved_state": saved}

    def __setstate__(self, state: dict[str, Any]) -> None:
        method = command_name(next(filter(is_exported, type(self).__mro__)))
        given = with_implied(state, inspect.signature(type(self)).parameters)
        attributes, saved = upgraded_attributes(given, method)
        self.__dict__.update(attributes)
        if saved is not None:
            self._take_state(saved)
            self.__dict__.update(attributes)  # as the user may have left them

    @classmethod
    def _saved_names(cls) -> list[str]:
        return [name for kind in cls.__mro__[::-1] for name in vars(kind).get("_saved", ())]

    def _fitted_state(self) -> dict[str, Any]:
        """Its keys are part of the file format. A class adds what is not a plain attribute."""
        names = [*self._saved_names(), *(name for name in _TRACE if hasattr(self, name))]
        return {name.strip("_"): getattr(self, name) for name in names}

    def _restore(self, state: dict[str, Any]) -> None:
        """Takes what `_fitted_state` gave, and raises ValueError if it does not hang together."""
        for name in (*self._saved_names(), *(name for name in _TRACE if name.strip("_") in state)):
            setattr(self, name, state[name.strip("_")])
