"""The methods by name, for the command line, loading and the tests: those that `anypca` exports."""

import os
import re
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from anypca._storage.migrations import ModelFileError
from anypca._storage.model_file import (
    UNFINISHED_COMPARISON,
    UNFINISHED_FIT,
    blaming_damage,
    read_model,
)

if TYPE_CHECKING:
    from anypca._base.method import Method

_PACKAGE = import_module("anypca")  # it imports only the names that are asked for


def _in_kebab_case(name: str) -> str:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", name)
    return "-".join(word for word in words if word != "PCA").lower() or "pca"


def _exported(name: str) -> "type[Method] | None":
    """By its name in commands, or its class's in any case."""
    classes = (own for own in _PACKAGE.__all__ if own[0].isupper())
    found = (
        getattr(_PACKAGE, own) for own in classes if name in (own.lower(), _in_kebab_case(own))
    )
    return next((kind for kind in found if hasattr(kind, "_purpose")), None)


def is_exported(kind: type) -> bool:
    return _exported(kind.__name__.lower()) is kind


def all_methods() -> "dict[str, type[Method]]":
    """The main fit, and then group by group. This imports them all."""
    kinds = [kind for name in _PACKAGE.__all__ if (kind := _exported(name.lower()))]
    kinds.sort(key=lambda kind: (kind is not _PACKAGE.ExponentialPCA, kind.__module__))
    return {command_name(kind): kind for kind in kinds}


def find_method(name: str, others: Iterable[str] = ()) -> "type[Method]":
    """``others`` are more names for the error to list."""
    if (method := _exported(name.lower())) is None:
        raise ValueError(
            f"Unknown method {name!r}. The methods are: {', '.join([*all_methods(), *others])}."
        )
    return method


def command_name(method: type) -> str:
    """The class's name in kebab case, without "PCA"."""
    if not is_exported(method):
        raise TypeError(
            f"{method.__name__} is not one of anypca's methods, so load() could not rebuild it."
        )
    return _in_kebab_case(method.__name__)


def load(path: str | os.PathLike[str]) -> "Method":
    """Read a model that ``save`` or ``anypca fit`` wrote. No code in the file is ever run.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file or comes from a newer release.
    """
    name, state = read_model(path)
    with blaming_damage(path):
        if name in (UNFINISHED_FIT, UNFINISHED_COMPARISON):
            work = "fit" if name == UNFINISHED_FIT else "comparison"
            raise ModelFileError(
                f"{path} is not a model. Give it to the same {work} as checkpoint."
            )
        if (method := _exported(name)) is None:
            raise ModelFileError(
                f"{path} holds the method {name!r}, from a newer anypca: upgrade it."
            )
        try:
            return method._from_state(state)
        except ModelFileError as error:
            raise ModelFileError(f"{path}: {error}") from None
