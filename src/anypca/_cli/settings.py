"""From the command line's words to an estimator."""

import ast
from typing import Any

from anypca._methods.base import Method
from anypca._methods.registry import find_method
from anypca.families._lookup import as_family

DEFAULT_RANK = 10
_WORDS = {"none": None, "null": None, "true": True, "false": False}


def build_estimator(method: str, defaults: dict[str, Any], settings: list[str]) -> Method:
    """``defaults`` apply where the method has such a parameter; ``settings`` are ``name=value``."""
    estimator = find_method(method)()
    known = estimator.get_params()
    parameters = {name: value for name, value in defaults.items() if name in known}
    for setting in settings:
        name, equals, value = setting.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or name not in known:
            raise ValueError(
                f"--set takes name=value, with a name among {', '.join(known)}; got {setting!r}."
            )
        parameters[name] = _literal(value.strip())
    if "family" in parameters:
        parameters["family"] = _family(parameters["family"])
    estimator.set_params(**parameters)
    return estimator


def as_settings(estimator: Method, family: str) -> list[str]:
    """The flags for the parameters that are not the defaults. ``family`` is as it was typed."""
    words, usual = [], type(estimator)().get_params()
    for name, value in estimator.get_params().items():
        if name == "n_components" or value == usual[name]:
            continue
        if name == "family":
            words += ["--family", value if isinstance(value, str) else family]
        else:
            words += (
                ["--nonzero", str(value)] if name == "n_nonzero" else ["--set", f"{name}={value}"]
            )
    return words


def default_rank(smaller_side: int) -> int:
    return max(1, min(DEFAULT_RANK, smaller_side // 3))


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)


def _family(choice: Any) -> Any:
    """A family's one parameter may follow a colon, as in ``binomial:2``."""
    if isinstance(choice, dict):
        return {column: _family(family) for column, family in choice.items()}
    if not isinstance(choice, str) or ":" not in choice:
        return choice
    name, _, parameter = choice.partition(":")
    family = as_family(name)
    if not family._parameters():
        raise ValueError(f"The {family} family has no parameter; got {choice!r}.")
    constructor: Any = type(family)
    return constructor(_literal(parameter))
