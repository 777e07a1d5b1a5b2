"""Fitting any transformer to a fold's training rows, and scoring all rows with it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from anypca._base.link_model import LinkModel
from anypca._base.method import Method
from anypca._data.centred import dense
from anypca._data.frames import as_pandas
from anypca._data.source import Source
from anypca._selection.folds import Fold, Part
from anypca._selection.inputs import AS_GIVEN, in_form
from anypca._types import Array
from anypca.families import Gaussian


def names_for(estimator: Any, parameter: str) -> list[str]:
    """The estimator's names for it, in a pipeline's steps too."""
    return [name for name in estimator.get_params() if parameter in (name, name.split("__")[-1])]


def set_all(estimator: Any, names: Iterable[str], value: Any) -> Any:
    return estimator.set_params(**dict.fromkeys(names, value))


def fresh_copy(estimator: Any, part: Part, seed: int) -> Any:
    """With a seed, and with the whole table's types, which a part of it might not show."""
    copy, known = clone(estimator), estimator.get_params()
    set_all(copy, [name for name in names_for(copy, "random_state") if known[name] is None], seed)
    set_all(copy, names_for(copy, "checkpoint"), None)
    family = known.get("family")
    if isinstance(copy, LinkModel) and (isinstance(family, dict) or family == "auto"):
        # As an object, the guessed Gaussian would pass for one whose variance was given.
        is_plain = family == "auto" and part.family == Gaussian()
        is_main = family == "auto" and copy._settings().allows_pca and part.main_family
        copy.set_params(family=is_main or ("gaussian" if is_plain else part.family))
    return copy


def own_family(estimator: Any) -> Any:
    """That of a method with a link. Other methods leave the held-out gain's to be guessed."""
    return estimator._family_choice() if isinstance(estimator, LinkModel) else "auto"


def _plain(source: Source) -> Any:
    matrix = source.cells.matrix
    if not source.labels and (source.names is None or sparse.issparse(matrix)):
        return matrix
    frame = pd.DataFrame(dense(matrix))
    for place, labels in source.labels.items():
        frame[place] = labels
    return frame if source.names is None else frame.set_axis(source.names, axis="columns")


def embed(
    model: Any, part: Part, fold: Fold, labels: "pd.Series[Any] | None", form: str = AS_GIVEN
) -> Array:
    """Only a method that requires labels is given any, and only those of the training rows."""
    if getattr(model, "_takes_as_y", None) == "table":
        raise ValueError("ExponentialCCA needs a second table, so it cannot be compared on one.")
    train, test = in_form(form, *map(part.source.take_rows, (fold.train, fold.test)))
    inputs = (train, test) if isinstance(model, Method) else (_plain(train), _plain(test))
    if labels is None and getattr(model, "_takes_as_y", None) == "labels":
        raise ValueError("It is supervised, and there are no labels.")
    y = labels.iloc[fold.train] if labels is not None and _needs_labels(model) else None
    parts = model.fit_transform(inputs[0], y), model.transform(inputs[1])
    scores = np.vstack([np.asarray(dense(own), np.float64) for own in parts])
    if not np.isfinite(scores).all():
        raise ValueError("Its scores are not all finite.")
    return scores[np.argsort(np.r_[fold.train, fold.test])]


def _needs_labels(model: Any) -> bool:
    steps = [step for _, step in getattr(model, "steps", [("", model)])]
    return any(
        hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required for step in steps
    )


def checked_labels(labels: Any, n_rows: int, rows: Array) -> "pd.Series[Any] | None":
    if (labels := as_pandas(labels)) is None:
        return None
    if np.ndim(labels) != 1 or len(labels) != n_rows:
        raise ValueError(
            f"labels needs one value for each of {n_rows} rows; it has shape {np.shape(labels)}."
        )
    column = labels if isinstance(labels, pd.Series) else pd.Series(list(labels))
    return column.iloc[rows].reset_index(drop=True)
