"""The list of methods that the command line, loading and the contract tests share."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from anypca._storage.migrations import ModelFileError
from anypca._storage.model_file import UNFINISHED_FIT, blaming_damage, read_model

if TYPE_CHECKING:
    from anypca._base.method import Method

Registered = TypeVar("Registered", bound="type[Method]")

METHODS: "dict[str, type[Method]]" = {}


def register(method: Registered) -> Registered:
    """Add a method under its class's name in kebab case, without "PCA"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", method.__name__)
    METHODS["-".join(word for word in words if word != "PCA").lower() or "pca"] = method
    return method


def find_method(name: str, others: Iterable[str] = ()) -> "type[Method]":
    """By its name in commands, or its class's. ``others`` are more names for the error to list."""
    named = METHODS | {one.__name__.lower(): one for one in METHODS.values()}
    if name.lower() not in named:
        raise ValueError(
            f"Unknown method {name!r}. The methods are: {', '.join([*METHODS, *others])}."
        )
    return named[name.lower()]


def command_name(method: type) -> str:
    for name, registered in METHODS.items():
        if registered is method:
            return name
    raise TypeError(
        f"{method.__name__} is not one of anypca's methods, so load() could not rebuild it."
    )


def load(path: str | os.PathLike[str]) -> "Method":
    """Read a model that ``save`` or ``anypca fit`` wrote. No code in the file is ever run.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file or comes from a newer release.
    """
    name, state = read_model(path)
    with blaming_damage(path):
        if name == UNFINISHED_FIT:
            raise ModelFileError(f"{path} is not a model. Give it to the same fit as checkpoint.")
        if name not in METHODS:
            raise ModelFileError(
                f"{path} holds the method {name!r}, from a newer anypca: upgrade it."
            )
        return METHODS[name]._from_state(state)
