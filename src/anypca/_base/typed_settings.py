"""An estimator from a method's name and from settings as they are typed, and back."""

import ast
from typing import Any

from anypca._base.method import Method
from anypca._base.registry import find_method
from anypca.families._lookup import typed_family

_WORDS = {"none": None, "null": None, "true": True, "false": False}


def build_estimator(
    method: str, defaults: dict[str, Any], settings: list[str], taker: str = "--set"
) -> Method:
    """Returns the method with those ``defaults`` that it has, and then each ``name=value``."""
    estimator = find_method(method)()
    known = estimator.get_params()
    parameters = {name: value for name, value in defaults.items() if name in known}
    for setting in settings:
        name, equals, value = setting.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or name not in known:
            raise ValueError(
                f"{taker} takes name=value, with a name among {', '.join(known)}; got {setting!r}."
            )
        parameters[name] = _literal(value.strip())
    if "family" in parameters:
        parameters["family"] = _family(parameters["family"])
    estimator.set_params(**parameters)
    return estimator


def as_settings(estimator: Method) -> list[str]:
    """Returns the flags for the parameters that are not the defaults, apart from -k and text."""
    words, usual = [], type(estimator)().get_params()
    for name, value in estimator.get_params().items():
        if name in ("n_components", "text") or value == usual[name]:
            continue
        if name == "family":
            parameters = [] if isinstance(value, str) else value._parameters().values()
            words += ["--family", ":".join(map(str, [value, *parameters]))]
        else:
            words += ["--set", f"{name}={value}"]
    return words


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)


def _family(choice: Any) -> Any:
    if isinstance(choice, dict):
        return {column: _family(family) for column, family in choice.items()}
    return typed_family(choice) if isinstance(choice, str) and ":" in choice else choice
