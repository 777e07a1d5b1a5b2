"""Bringing what an earlier release saved up to date. docs/model-file.md says how to add to it."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

State = dict[str, Any]

FORMAT_VERSION = 4


def _from_version_1(method: str, state: State) -> State:
    """Version 2 added what the learnt prior, `impute` and the sampled solver keep."""
    for design in _designs(state):
        design["first_units"] = None
    if method in ("exponential", "binary"):
        state["fitted"] |= {"loading_posteriors": None, "ranges": None}
    if method == "exponential":
        state["fitted"] = {"n_samples_seen": 0, "solver": "exact"} | state["fitted"]
        if "waiting" not in state["fitted"]:
            state["fitted"].setdefault("batch_weight", 0.0)
    return state


def _from_version_2(method: str, state: State) -> State:
    """Version 3 added `Text`, the order of a theme's words, ordered labels and factors' scales.

    An older vocabulary keeps its pattern for a word, and an older model the order that it had.
    """
    for design in _designs(state):
        design["columns"]["orders"] = {}
    if method in ("exponential", "binary"):
        state["fitted"]["factor_scales"] = None
    if "one_sided" in state.get("fitted", {}):
        state["fitted"]["word_relevance"] = None
    if state.get("vocabulary"):
        state["vocabulary"] |= {
            "language": None,
            "phrases": [],
            "own_tokenizer": False,
            "damped": False,
        }
    if second := state.get("fitted", {}).get("second_view"):
        _from_version_2(method, second)
    return state


def _from_version_3(method: str, state: State) -> State:
    """Version 4 holds a link model's parts under one key, and sums up the rank methods' margins.

    It added weak components, the closed form for measurements, the codes for gaps and what is usual
    in a row. An older model keeps its margins' knots, since a summary of them would change its
    scores. It also counts and lists words as it did: without names such as "C++", boilerplate or
    stems.
    """
    if words := state.get("vocabulary"):
        words |= {"languages": [], "capitals": None, "boilerplate": [], "counts_copies": True}
    fitted = state.get("fitted", {})
    if "design" in fitted:
        fitted["link"] = taken_link(method, fitted)
    if method == "exponential":
        fitted |= {"gap_codes": None, "choice": "", "reference": None, "weight_unit": 1.0}
    if second := fitted.get("second_view"):
        _from_version_3(method, second)
    if method == "theme-model":
        main = fitted["main"]["fitted"]
        fitted |= {key: main[key] for key in ("objective_history", "n_iter", "converged")}
        fitted |= {"main": taken_link("exponential", main), "correspondence": None, "meaning": None}
        fitted |= unrevised_themes(fitted["components"])
    return state


def unrevised_themes(components: Any) -> State:
    """Without a reference, a model gives the shares that it gave: none is spread."""
    return {
        "found_words": components[components.any(axis=1)].T,
        "reference": None,
        "revisions": [],
        "given_names": [""] * len(components),
    }


_ROW_FORMS = {"poisson-lognormal": "Diagonal", "exponential-ica": "Full", "exponential-cca": "Full"}


def taken_link(method: str, fitted: State) -> State:
    """Takes a link model's parts out of the fitted values of version 3, and returns them as one."""
    link = {key: fitted.pop(key) for key in ("design", "intercept", "covariate_coefficients")}
    components = fitted.pop("components")
    link["components"] = np.vstack([components, fitted.pop("private", components[:0])])
    axes, prior = fitted.pop("turn", np.eye(len(link["components"]))), fitted.pop("prior", None)
    forms, covariances = [_ROW_FORMS.get(method, "PointMass"), "PointMass"], None
    if learnt := fitted.pop("loading_posteriors", None):
        axes, covariances, prior = learnt["axes"], learnt["covariances"], None
        are_full = learnt["full_rows"], covariances.shape[1] != len(axes)
        forms = ["Full" if is_full else "Diagonal" for is_full in are_full]
    # A rotation of the loadings was folded into a ridge, whose rows were then scored exactly.
    is_oblique = prior is not None and np.ptp(np.linalg.eigvalsh(prior["precision"])) > 1e-9
    prior = prior or {"precision": np.eye(len(axes)), "pull": None}
    link["scoring"] = {
        "prior": {} if method == "exponential-ica" else prior,
        "axes": axes,
        "forms": forms,
        "loading_covariances": covariances,
        "is_sampled": fitted.get("solver") == "sampled" and not is_oblique,
        "n_weak": 0,
        "projection": None,
    }
    return link | {"damping": None}


def _designs(state: State) -> Iterator[State]:
    """A stream and a second view hold designs of their own."""
    for key, value in state.items():
        if isinstance(value, dict):
            yield from [value] if key == "design" and "free_columns" in value else _designs(value)


# Each takes the method's name and the state of that version, and gives the next version's state.
UPGRADES: dict[int, Callable[[str, State], State]] = {
    1: _from_version_1,
    2: _from_version_2,
    3: _from_version_3,
}
# The parameters that older files lack, with the values that mean what those files' fits did.
IMPLIED_PARAMETERS: State = {
    "checkpoint": None,
    "device": "cpu",
    "encoder": None,
    "gap_codes": None,
    "seeds": None,
    "solver": "exact",
    "text": None,
    "nonnegative": False,
    "ball_radius": None,
    "ball_exponent": 1.0,
}


class ModelFileError(ValueError):
    """A file that cannot be loaded, for a reason that the message gives."""


def upgraded(state: State, method: str, version: int, source: object) -> State:
    """``source`` names the file in an error."""
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{source} has format version {version}, from a newer anypca. "
            f"This one reads up to version {FORMAT_VERSION}: upgrade it."
        )
    for older in range(version, FORMAT_VERSION):
        state = UPGRADES[older](method, state)
    return state


def with_implied(saved: State, names: Collection[str]) -> State:
    """Today's default never stands in for a lacking parameter: it could mean another fit."""
    return {name: value for name, value in IMPLIED_PARAMETERS.items() if name in names} | saved


def complete_parameters(saved: State, names: Collection[str]) -> State:
    """A value for each of an estimator's parameters. Raises KeyError if the file lacks one."""
    if unknown := sorted(saved.keys() - set(names)):
        raise ModelFileError(
            f"The model has the parameter {unknown[0]!r}, from a newer anypca: upgrade it."
        )
    parameters = with_implied(saved, names)
    return {name: parameters[name] for name in names}
