"""Opening the pickles of earlier releases. A pickle holds import paths; a model file does not.

New pickles of estimators name only `blank`. Every `import anypca` runs this module, so it imports
nothing heavy until a pickle is opened.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

# The modules that released pickles name, and where their classes now are.
_MOVED = {
    "_data.size_factor": "_data.design",
    "_data.text": "_data.text.vocabulary",
    "_factors.learnt.loadings": "_storage.pickles",
    "_methods.exponential.solvers.stream_factors": "_factors.memory",
    "_methods.exponential.solvers.stream_learnt": "_factors.memory",
    "_methods.exponential.streaming": "_methods.exponential.solvers.stream_state",
    "_methods.mixture.bayesian_mixture_pca": "_methods.latent.bayesian_mixture_pca",
    "_methods.open_problems.exponential_cca": "_methods.posterior.exponential_cca",
    "_methods.open_problems.exponential_ica": "_methods.posterior.exponential_ica",
    "_methods.open_problems.kernel_exponential_pca": "_methods.curved.kernel_exponential_pca",
    "_pickles": "_storage.pickles",
    "_selection.yardstick": "_selection.held_out_gain",
    "_solvers.curved.features": "_methods.curved.solvers.objective",
    "_solvers.curved.fit": "_methods.curved.solvers.fit",
    "_solvers.loop": "_numerics.loop",
    "_solvers.online.adaptive": "_methods.online.solvers.adaptive",
    "_solvers.online.capping": "_methods.online.solvers.capping",
    "_solvers.online.exact": "_methods.online.solvers.exact",
    "_solvers.online.hedge": "_methods.online.solvers.hedge",
    "_solvers.online.mixture": "_methods.online.solvers.spectrum",
    "_solvers.online.sketch": "_methods.online.solvers.sketch",
    "_solvers.online.spectrum": "_methods.online.solvers.spectrum",
    "_solvers.row_newton": "_factors.score_priors",
    "_solvers.stream_factors": "_factors.memory",
}
_RENAMED = {
    "_Learned": "Learned",
    "LearntMemory": "ColumnMemory",
    "LoadingPosteriors": SimpleNamespace.__name__,
    "Memory": "ColumnMemory",
}
# The attributes that became parts of a `FittedLink`.
_PUBLIC_PARTS = "components_", "intercept_", "covariate_coefficients_"
_PRIVATE_PARTS = "_design", "_prior", "_private", "_turn", "_loadings"


def blank(kind: type | str) -> Any:
    """Returns an estimator without attributes: ours by its public name, or a user's subclass."""
    return object.__new__(getattr(import_module("anypca"), kind) if isinstance(kind, str) else kind)


def upgraded_attributes(
    attributes: dict[str, Any], method: str
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Returns an estimator's own attributes, and any state that it pickled as in a model file.

    Version 1 pickled the attributes alone, and so do the others for a model that was edited.
    """
    from anypca._storage.migrations import unrevised_themes, upgraded

    version, saved = attributes.pop("_format_version", 1), attributes.pop("_saved_state", None)
    if saved is not None:
        saved = upgraded(saved, method, version, "The pickle")
        if "link" in saved["fitted"]:
            attributes = {
                name: part for name, part in attributes.items() if name not in _PUBLIC_PARTS
            }
    elif "_design" in attributes:
        attributes = _with_link(attributes, method)
    elif "_main" in attributes:  # a ThemeModel held a whole estimator
        solvers, fitted = (
            "anypca._methods.exponential.solvers",
            unrevised_themes(attributes["components_"]),
        )
        space = import_module(f"{solvers}.theme_space").ThemeSpace
        themes = import_module(f"{solvers}.found_themes").FoundThemes
        attributes["_space"] = space(attributes.pop("_main")._fitted, None)
        attributes["_themes"] = themes(attributes.pop("_mixture"), fitted["found_words"], None)
        attributes["_given_names"] = fitted["given_names"]
    return attributes, saved


def _with_link(attributes: dict[str, Any], method: str) -> dict[str, Any]:
    from anypca._storage.migrations import taken_link

    parts = {
        name: attributes.pop(name) for name in _PUBLIC_PARTS + _PRIVATE_PARTS if name in attributes
    }
    fitted = {
        name.strip("_"): part.state() if hasattr(part, "state") else part
        for name, part in parts.items()
    }
    learnt = fitted.pop("loadings", None)
    fitted |= {"loading_posteriors": learnt and vars(learnt), "solver": attributes.get("solver_")}
    link = import_module("anypca._factors.fitted_link").FittedLink.from_state(
        taken_link(method, fitted)
    )
    lacking: dict[str, Any] = {"_fitted": link, "_word_relevance": None}
    if method in ("exponential", "binary"):
        lacking |= {"_ranges": None, "_scales": None}
    if method == "exponential":
        stream = [attributes.pop(name, None) for name in ("_begun_with", "_learned", "_waiting")]
        kind = import_module("anypca._methods.exponential.solvers.stream_state").StreamState
        lacking |= {"solver_": "exact", "_stream_state": stream[-1] and kind(*stream)}
        lacking |= {"_codes": None, "choice_": ""}
    return lacking | attributes


def moved_names(module: str) -> Callable[[str], Any]:
    """Returns a module's ``__getattr__``, which finds the names that have left it."""

    def find(name: str) -> Any:
        new = _MOVED.get(module.removeprefix("anypca."))
        if new is None or name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(f"anypca.{new}"), _RENAMED.get(name, name))

    return find


class _OldModules:
    """Python asks this finder last, so it stands in only for modules that are gone."""

    def find_spec(self, name: str, _path: Any, _target: Any = None) -> ModuleSpec | None:
        known = any(f"anypca.{old}.".startswith(f"{name}.") for old in _MOVED)
        return ModuleSpec(name, self, is_package=True) if known else None  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved_names(module.__name__)


sys.meta_path.append(_OldModules())
