"""Checks of the parameters that methods share. One name has one rule in every class."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field, make_dataclass
from inspect import get_annotations
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from anypca._base.docstrings import whole_docstring
from anypca._data.text.rules import Text
from anypca._factors.plan.sizes import tolerance
from anypca._numerics.loop import Limits
from anypca._types import Array


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _is_positive(value: Any) -> bool:
    return _is_amount(value) and value > 0


def _one_or_more(accepts: Callable[[Any], bool]) -> Callable[[Any], bool]:
    def accepts_each(value: Any) -> bool:
        several = isinstance(value, list | tuple | range) or (
            isinstance(value, np.ndarray) and value.ndim
        )
        return len(value) > 0 and all(map(accepts, value)) if several else accepts(value)

    return accepts_each


Estimator = TypeVar("Estimator")
Rule = tuple[str, Callable[[Any], bool]]


def among(*choices: str | None) -> Rule:
    *others, last = choices
    return _or_among(others, repr(last), lambda x: isinstance(x, str | None) and x == last)


def _or_among(choices: Sequence[str | None], wanted: str, accepts: Callable[[Any], bool]) -> Rule:
    """The rule that takes these choices too."""
    either = f"{', '.join(map(repr, choices))} or {wanted}"
    return either, lambda x: (isinstance(x, str | None) and x in choices) or accepts(x)


def _per_component_rule(wanted: str, accepts: Callable[[Any], bool]) -> Rule:
    return _or_among([None], f"{wanted}, or one per component", _one_or_more(accepts))


_SWITCH: Rule = "True or False", lambda x: isinstance(x, bool | np.bool_)
_COUNT: Rule = "a whole number of 1 or more", is_count
_AMOUNT: Rule = "a number of 0 or more", _is_amount
POSITIVE: Rule = "a number above 0", _is_positive
AUTO_OR_COUNT = _or_among(["auto"], *_COUNT)
AUTO_OR_AMOUNT = _or_among(["auto"], *_AMOUNT)
_OPTIONAL_COUNT = _or_among([None], *_COUNT)
_OPTIONAL_AMOUNT = _or_among([None], *POSITIVE)
OPTIONAL_RANK = {"n_components": _OPTIONAL_COUNT}

_RULES: dict[str, Rule] = {
    "n_components": _COUNT,
    "alpha": ("a number of 0 or more (ExponentialPCA and BinaryPCA also take 'auto')", _is_amount),
    **dict.fromkeys(("link_ridge", "threshold", "coef0"), _AMOUNT),
    "n_nonzero": _per_component_rule(*_COUNT),
    "sparsity": _per_component_rule(*_AMOUNT),
    "penalty": among("l1", "scad", "l1+scad", "l0"),
    **dict.fromkeys(("scad_knot", "orthogonality"), POSITIVE),
    "l1_ratio": ("a number from 0 to 1", lambda x: _is_amount(x) and x <= 1),
    "ball_exponent": ("a number above 0 and at most 1", lambda x: _is_positive(x) and x <= 1),
    "ball_radius": _or_among([None], "a number of 1 or more", lambda x: _is_amount(x) and x >= 1),
    "saturation": _or_among(["auto"], "one or more numbers above 0", _one_or_more(_is_positive)),
    "link": among("logit", "probit"),
    "kernel": among("rbf", "laplacian", "poly", "cosine", "linear"),
    "scatter": among("correlation", "covariance"),
    "solver": among("auto", "exact", "sampled"),
    "inference": among("map", "variational"),
    "target": among("auto", "classes", "numbers"),
    **dict.fromkeys(
        ("degree", "n_clusters", "n_atoms", "atoms_per_class", "n_warmup", "n_features"), _COUNT
    ),
    "rule": _or_among(
        ["held_out", "bic"], "a share between 0 and 1", lambda x: _is_positive(x) and x < 1
    ),
    "n_chains": ("a whole number of 2 or more", lambda x: is_count(x) and x >= 2),
    "n_draws": ("a whole number of 4 or more", lambda x: is_count(x) and x >= 4),
    "n_latent": (
        "None, a whole number of 1 or more, or one for each view",
        lambda x: x is None or (_one_or_more(is_count)(x) and np.size(x) <= 2),
    ),
    "label_weight": _or_among(["auto"], *POSITIVE),
    **dict.fromkeys(("score_prior", "component_prior"), _OPTIONAL_AMOUNT),
    "n_landmarks": _or_among(["auto", None], *_COUNT),
    "size_factor": among("auto", "total", "fit", None),
    "rotation": among(None, "varimax"),
    **dict.fromkeys(("n_init", "block_size"), AUTO_OR_COUNT),
    "max_iter": _COUNT,
    "tol": AUTO_OR_AMOUNT,
    "max_time": _or_among([None], "a number of seconds", _is_amount),
    **dict.fromkeys(
        ("warm_start", "center", "drift", "shrink", "lazy", "corrected", "precomputed", "refit"),
        _SWITCH,
    ),
    "nonnegative": _SWITCH,
    **dict.fromkeys(("learning_rate", "budget", "max_trace", "gamma"), _OPTIONAL_AMOUNT),
    **dict.fromkeys(("horizon", "sketch_size"), _OPTIONAL_COUNT),
    "instances": among("rows", "matrices", "experts"),
    "verbose": ("True, False or a whole number", lambda x: isinstance(x, Integral | np.bool_)),
    "n_jobs": (
        "None or a whole number other than 0",
        lambda x: x is None or (isinstance(x, Integral) and x != 0),
    ),
    "text": ("None or an anypca.Text", lambda x: isinstance(x, Text | None)),
    "gap_codes": among("auto", None),
    "device": among("cpu", "cuda"),
    "checkpoint": ("None or a file's path", lambda x: isinstance(x, str | os.PathLike | None)),
}


# The order in signatures and docstrings. None stands for a method's other parameters.
_ORDER = (
    *("n_components", "family", None, "size_factor", "gap_codes", "rotation", "solver", "n_init"),
    *("precomputed", "max_iter", "tol", "max_time", "checkpoint", "warm_start", "random_state"),
    *("verbose", "n_jobs", "device", "text"),
)


@dataclass_transform(eq_default=False)
def with_parameters(kind: type[Estimator]) -> type[Estimator]:
    """Write the constructor from the annotated attributes, which it stores as they are.

    Those of any bases under this decorator join them, and so do the bases' docstrings' entries.
    """
    kind._declares_parameters = True  # type: ignore[attr-defined]
    types = {
        name: annotation
        for base in reversed(kind.__mro__)
        if "_declares_parameters" in vars(base)
        for name, annotation in get_annotations(base).items()
        if not name.startswith("_")
    }
    names = sorted(types, key=lambda name: _ORDER.index(name if name in _ORDER else None))
    fields = [
        (name, types[name], field(default=getattr(kind, name), kw_only=name != "n_components"))
        for name in names
    ]
    # Dask and others would take a dataclass's fields for all of it, and ignore the fit.
    kind.__init__ = vars(make_dataclass(kind.__name__, fields))["__init__"]  # type: ignore[method-assign]
    if "_purpose" in vars(kind):
        kind.__doc__ = whole_docstring(kind, names)
    return kind


@dataclass_transform(eq_default=False, kw_only_default=True)
def with_keywords(kind: type[Estimator]) -> type[Estimator]:
    """The same for a class that inherits ``n_components``, so that all its own go by name."""
    return with_parameters(kind)


@with_parameters
class CommonParameters:
    n_components: int = 2
    _: KW_ONLY
    text: Text | None = None


@with_keywords
class Seeded(CommonParameters):
    random_state: int | np.random.RandomState | None = None


@with_keywords
class Iterative(CommonParameters):
    max_iter: int = 1000
    tol: float | str = "auto"
    max_time: float | None = None


@with_keywords
class LinkParameters(Iterative, Seeded):
    size_factor: str | None = "auto"
    verbose: bool = False
    n_jobs: int | None = -1
    device: str = "cpu"


def check_parameters(
    parameters: Mapping[str, Any], special: Mapping[str, Rule] | None = None
) -> None:
    """``special`` holds the rules in which a method differs."""
    for name, (wanted, accepts) in {**_RULES, **(special or {})}.items():
        if name in parameters and not accepts(parameters[name]):
            raise ValueError(f"{name} must be {wanted}; got {parameters[name]!r}.")


def check_rank(n_components: int, shape: tuple[int, int], by_rows_alone: bool = False) -> None:
    if n_components > (limit := shape[0] if by_rows_alone else min(shape)):
        what = "number of rows" if by_rows_alone else "smaller of the numbers of rows and columns"
        raise ValueError(
            f"n_components={n_components} is above the limit of {limit}, the {what} "
            f"(n_samples={shape[0]}, n_features={shape[1]})."
        )


def run_limits(model: Any, shape: tuple[int, int], started: float, least_auto_tol: float) -> Limits:
    """The defaults are for the methods whose iterations are no concern of the user's."""
    tol, seconds = getattr(model, "tol", 1e-7), getattr(model, "max_time", None)
    return Limits(
        getattr(model, "max_iter", 5000),
        max(tolerance(tol, shape), least_auto_tol * isinstance(tol, str)),
        started + (math.inf if seconds is None else seconds),
    )


def asked_sparsity(model: Any, rank: int, usable: Array) -> tuple[Array | None, Array | None]:
    """The counts and the weights, one per component; at least one of the two is None.

    ``usable`` marks the columns that can have loadings.
    """
    if model.n_nonzero is not None and model.sparsity is not None:
        raise ValueError("Give n_nonzero or sparsity, not both: each one decides the other.")
    counts, weights = (_per_component(model, name, rank) for name in ("n_nonzero", "sparsity"))
    n_usable, aside = int(usable.sum()), int((~usable).sum())
    if counts is not None and counts.max() > n_usable:
        raise ValueError(
            f"n_nonzero={counts.max()} is above the limit of {n_usable}, the number of columns"
            + f" once {aside} empty or constant one(s) are set aside" * bool(aside)
            + f" (n_features={len(usable)})."
        )
    return counts, None if weights is None else weights.astype(float)


def check_shared(model: Any, *names: str) -> None:
    for name in names:
        if np.ndim(getattr(model, name)):
            raise ValueError(
                f"{name} must be one number, since the components of {type(model).__name__} then "
                "share one support. ElasticNetPCA takes one per component."
            )


def check_room(count: int, rank: int) -> None:
    if count < rank:
        raise ValueError(
            f"n_nonzero={count} features cannot hold {rank} components that share them."
        )


def _per_component(model: Any, name: str, rank: int) -> Array | None:
    if (given := getattr(model, name)) is None:
        return None
    if np.ndim(given) and len(given) != rank:
        raise ValueError(f"{name} has {len(given)} values, for {rank} components.")
    return np.broadcast_to(given, rank)
