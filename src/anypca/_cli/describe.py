"""A fitted model in words."""

from typing import Any

import numpy as np

from anypca._base.method import Method
from anypca._base.parameters import OPTIONAL_RANK
from anypca._base.supervised import Supervised
from anypca._data.text import Vocabulary
from anypca._methods.mixture.discrete_pca import DiscretePCA
from anypca._methods.online.base import OnlineMethod
from anypca._notice import some
from anypca.families import Family

_SIZE_FACTORS = {
    "fit": "Each row has a free intercept, so its total does not shape the components.",
    "total": "Each row's total is a fixed offset, so it does not shape the components.",
}


def fit_facts(model: Method) -> dict[str, str]:
    if isinstance(model, OnlineMethod):
        lower, upper = model.regret_bounds_
        return {"Fit": f"took one pass, with a regret from {lower:.4g} to {upper:.4g}"}
    facts = {"Family": family_name(model)} if hasattr(model, "family_") else {}
    if not hasattr(model, "converged_"):
        return facts | {"Fit": "was solved directly"}
    if hasattr(model, "r_hat_"):
        mixed = "mixed" if model.converged_ else "did not mix"
        return facts | {"Fit": f"{mixed} in {model.n_chains} chains of {model.n_iter_} draws"}
    stopped = "converged" if model.converged_ else "stopped short"
    return facts | {"Fit": f"{stopped} after {model.n_iter_} iterations"}


def family_name(model: Method) -> str:
    return "one per column" if isinstance(model.family_, dict) else _with_numbers(model.family_)


def model_assumptions(model: Method) -> list[str]:
    notes = []
    if isinstance(vocabulary := model._vocabulary, Vocabulary):
        stop_words = ", English stop words aside" if vocabulary.stop_words else ""
        notes.append(
            f"The vocabulary has {len(vocabulary.terms):,} words of two or more letters, "
            f"in lower case{stop_words}."
        )
    if isinstance(model, OnlineMethod):
        centred = "centred" if getattr(model, "center", False) else "not centred"
        return [*notes, f"The rows are learned in order. They are {centred}, and not scaled."]
    if hasattr(model, "family_"):
        notes += _families(model)
    if hasattr(model, "second_view_"):
        notes += [f"In the second file: {one}" for one in _families(model.second_view_)]
    if getattr(model, "size_factor_", None) is not None:
        notes.append(_SIZE_FACTORS[model.size_factor_])
    return notes + _choices(model)


def _families(model: Method) -> list[str]:
    notes = []
    guessed = (
        " It was chosen from the values (--family overrides this)."
        if getattr(model, "family", None) == "auto" and not isinstance(model, DiscretePCA)
        else ""
    )
    if isinstance(model.family_, dict):
        columns: dict[str, list[Any]] = {}
        for column, family in model.family_.items():
            standardised = family == "gaussian" and family.variance != 1
            columns.setdefault(family.name + " (standardised)" * standardised, []).append(column)
        notes.append(f"Each column has its own family.{guessed}")
        notes.extend(
            f"{name.replace('_', ' ').capitalize()}: {some(names, 20)}."
            for name, names in columns.items()
        )
    else:
        notes.append(f"The family is {family_name(model)}.{guessed}")
    return notes


def _choices(model: Method) -> list[str]:
    """Whatever the method has, among the things that shape its components."""
    notes, parameters = [], model.get_params()
    if "rotation" in parameters:
        axes = "rotated by varimax, to read as themes" if model.rotation else "principal axes"
        notes.append(f"The components are {axes}.")
    if "sparsity" in parameters and not model.components_.all():
        counts = np.count_nonzero(model.components_, axis=1)
        sizes = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
        chooser = f"The {model.penalty} penalty" if "penalty" in parameters else "The method"
        default = model.n_nonzero is None and model.sparsity is None
        hint = " That is by default (--nonzero overrides this)." if default else ""
        notes.append(f"{chooser} leaves {sizes} features in each component.{hint}")
    if isinstance(model, Supervised):
        classes = model.classes_
        kind = "numbers" if classes is None else f"{len(classes)} classes"
        hint = " (--set target=... overrides this)" * ("target" in parameters)
        notes.append(f"The labels are fitted too, as {kind}{hint}.")
    if "kernel" in parameters:
        notes.append(
            f"The kernel is {model.kernel}. The loadings are the columns' slopes on the scores."
        )
    if "alpha" in parameters:
        notes.append(f"The ridge is alpha={model.alpha}.")
    if "saturation" in parameters:
        notes.append(f"Infinite links are taken as saturation={model.saturation_:g}.")
    if model._own_rules is OPTIONAL_RANK and parameters.get("n_nonzero") is None:
        kept, bound = model.n_components_, model.n_components
        more = " A larger -k may find more." if kept == bound else ""
        notes.append(f"The method keeps {kept} component(s).{more}")
    return notes


def _with_numbers(family: Family) -> str:
    parts = [
        f"{name} per column" if np.ndim(value) else f"{name} {value:.4g}"
        for name, value in family._parameters().items()
    ]
    return family.name + (f" ({', '.join(parts)})" if parts else "")
