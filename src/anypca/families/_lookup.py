"""Families by name."""

import ast
from collections.abc import Iterator
from typing import Any

from anypca import families
from anypca.families._base import Family


def _descendants(parent: Any) -> Iterator[type[Family]]:
    for child in parent.__subclasses__():
        yield child
        yield from _descendants(child)


def built_in_families() -> dict[str, type[Family]]:

    exported = (getattr(families, name) for name in families.__all__)
    return {family.name: family for family in exported if family is not Family}


def family_class(name: str, *, built_in: bool) -> type[Family] | None:
    """Among a user's classes of one name, the last defined wins, as it would in a notebook."""
    known = built_in_families()
    if not built_in:
        known = {child.name: child for child in _descendants(Family) if child not in known.values()}
    return known.get(name)


def as_family(choice: object) -> Family:
    if isinstance(choice, Family):
        return choice
    if isinstance(choice, type) and issubclass(choice, Family):
        return choice()
    known = built_in_families()
    name = choice.lower().replace("-", "_").replace(" ", "_") if isinstance(choice, str) else None
    if name not in known:
        raise ValueError(
            f"Unknown family {choice!r}. Use one of {', '.join(known)}, an object from "
            "anypca.families, a dict from column to family, or 'auto' for the whole table."
        )
    return known[name]()


def typed_family(text: str) -> Family | str:
    """A family's one parameter may follow a colon, as in ``binomial:2``. A bare name stays one."""
    name, colon, parameter = text.partition(":")
    family = as_family(name)
    if not colon:
        return family.name
    if len(family._parameters()) != 1:
        raise ValueError(f"The {family} family has no parameter; got {text!r}.")
    constructor: Any = type(family)
    try:
        return constructor(ast.literal_eval(parameter))
    except (ValueError, SyntaxError):
        return constructor(parameter)
