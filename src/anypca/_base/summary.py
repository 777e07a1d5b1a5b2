"""A fitted model in words and tables, for the command and its report."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np

from anypca._base.parameters import OPTIONAL_RANK
from anypca._data.text.rules import Text
from anypca._data.text.stop_words import LANGUAGE_NAMES
from anypca._data.text.vocabulary import Vocabulary
from anypca._notice import some
from anypca._types import Array
from anypca.families import Family

_SIZE_FACTORS = {
    "fit": "Each row has a free intercept, so its total does not shape the components.",
    "total": "Each row's total is a fixed offset, so it does not shape the components.",
}
_AXES = {
    None: "principal axes",
    "varimax": "rotated by varimax, to read as themes",
    "varimax_loadings": "uncorrelated factors, with their loadings rotated by varimax",
    "oblimin": "factors that may correlate, by oblimin (--set rotation=None gives principal axes)",
}


class ExtraTable(NamedTuple):
    """Its rows are the data's, or else ``features``. Its columns are components by default."""

    values: Array
    columns: list[Any] | None = None
    features: list[Any] | None = None


@dataclass
class Summary:
    facts: dict[str, str]  # "Fit" completes the sentence "The fit ..."
    notes: list[str]  # what was assumed or chosen
    findings: dict[str, str] = field(default_factory=dict)  # results that only this method has
    tables: dict[str, ExtraTable] = field(default_factory=dict)  # by their files' names


def common_summary(model: Any) -> Summary:
    """One name has one meaning in every method, so this goes by the names that the model has."""
    summary = Summary({}, [])
    if isinstance(vocabulary := model._vocabulary, Vocabulary):
        summary.notes += _vocabulary_notes(vocabulary, model.text or Text())
    if hasattr(model, "family_"):
        mixed = isinstance(model.family_, dict)
        summary.facts["Family"] = "one per column" if mixed else _with_numbers(model.family_)
        summary.notes += family_notes(model)
    summary.facts["Fit"] = "was solved directly"
    if hasattr(model, "converged_") and not getattr(model, "_is_closed_form", False):
        stopped = "converged" if model.converged_ else "stopped short"
        summary.facts["Fit"] = (
            f"{stopped} after {model.n_iter_} iteration{'s' * (model.n_iter_ != 1)}"
        )
    if getattr(model, "solver_", None) == "sampled":
        summary.notes.append(
            "The cells were sampled, so the objective and the explained deviance are estimates "
            "(--set solver=exact visits every cell)."
        )
    summary.notes += _choices(model)
    return summary


def _vocabulary_notes(vocabulary: Vocabulary, rules: Text) -> list[str]:
    terms, language = vocabulary.terms, vocabulary.language
    n_phrases = sum(" " in term for term in terms)
    notes = [
        f"The vocabulary has {len(terms) - n_phrases:,} words"
        + f" and {n_phrases:,} phrases" * bool(n_phrases)
        + ", in lower case."
    ]
    if language:
        names = " and ".join(LANGUAGE_NAMES[code] for code in vocabulary.languages or [language])
        notes.append(f"{names} stop words are left out (--language overrides this).")
    if runs := [shorten(run, 80, placeholder=" ...") for run in vocabulary.boilerplate]:
        notes.append(
            f"Text that recurs word for word is left out: {some(runs)} "
            "(--keep-boilerplate overrides this)."
        )
    listed = () if isinstance(rules.stop_words, str | None) else rules.stop_words
    if n_given := len({*listed, *rules.extra_stop_words}):
        notes.append(f"Your {n_given:,} stop word(s) are left out.")
    if vocabulary.damped:
        notes.append("Counts are damped, so that repeating a word adds little.")
    return notes


def family_notes(model: Any) -> list[str]:
    notes = chosen_families(model)
    orders = model._design.columns.orders if hasattr(model, "_design") else None
    for order in _longest_orders((orders or {}).values()):
        notes.append(f"Ordered answers: {' < '.join(map(str, order))} (--order overrides this).")
    if getattr(model, "size_factor_", None) is not None:
        notes.append(_SIZE_FACTORS[model.size_factor_])
    return notes


def chosen_families(model: Any) -> list[str]:
    notes = [model.choice_] if getattr(model, "choice_", "") else []
    is_guessed = getattr(model, "family", None) == "auto" and "family" not in model._own_rules
    guessed = " It was chosen from the values (--family overrides this)." * is_guessed
    if isinstance(model.family_, dict):
        columns: dict[str, list[Any]] = {}
        for column, family in model.family_.items():
            is_learnt = getattr(model, "alpha", None) == "auto"
            standardised = family == "gaussian" and family.variance != 1 and not is_learnt
            columns.setdefault(family.name + " (standardised)" * standardised, []).append(column)
        notes.append(f"Each column has its own family.{guessed}")
        notes.extend(
            f"{name.replace('_', ' ').capitalize()}: {some(names, 20)}."
            for name, names in columns.items()
        )
    else:
        notes.append(f"The family is {_with_numbers(model.family_)}.{guessed}")
    return notes


def _longest_orders(orders: Iterable[list[Any]]) -> list[list[Any]]:
    """Without those that only lack some of another's answers."""
    kept: list[list[Any]] = []
    for order in sorted(orders, key=len, reverse=True):
        if not any([label for label in other if label in order] == order for other in kept):
            kept.append(order)
    return kept


def _choices(model: Any) -> list[str]:
    """Whatever the method has, among the things that shape its components."""
    notes, parameters = [], model.get_params()
    if "rotation" in parameters:
        notes.append(f"The components are {_AXES[model.rotation]}.")
    if "sparsity" in parameters and not model.components_.all():
        counts = np.count_nonzero(model.components_, axis=1)
        sizes = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
        chooser = f"The {model.penalty} penalty" if "penalty" in parameters else "The method"
        default = model.n_nonzero is None and model.sparsity is None
        hint = " (--nonzero overrides this)" if default else ""
        notes.append(f"{chooser} leaves {sizes} features in each component{hint}.")
    if "kernel" in parameters:
        notes.append(
            f"The kernel is {model.kernel}. The loadings are the columns' slopes on the scores."
        )
    if parameters.get("alpha") in ("auto", "learnt"):
        strong, n_live = model.n_components_, int(model.components_.any(axis=1).sum())
        if strong < n_live:
            verb = "stands" if strong == 1 else "stand"
            notes.append(
                f"Of the {n_live} components, {strong} {verb} out from noise. The rest are weak."
            )
    elif "alpha" in parameters:
        notes.append(f"The ridge is alpha={model.alpha}.")
    if "saturation" in parameters:
        notes.append(f"Infinite links are taken as saturation={model.saturation_:g}.")
    if model._own_rules is OPTIONAL_RANK and parameters.get("n_nonzero") is None:
        kept, bound = model.n_components_, model.n_components
        more = " A larger -k may find more." if kept == bound else ""
        notes.append(f"The method keeps {kept} component{'s' * (kept != 1)}.{more}")
    return notes


def _with_numbers(family: Family) -> str:
    if family._takes_order:
        return f"{family.name} (the graded response model)"
    parts = [
        f"{name} per column" if np.ndim(value) else f"{name} {value:.4g}"
        for name, value in family._parameters().items()
    ]
    return family.name + (f" ({', '.join(parts)})" if parts else "")
