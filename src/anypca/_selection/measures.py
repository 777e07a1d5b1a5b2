"""What stands beside the held-out gain: labels, agreement, sparsity, coherence and top features."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._base.method import Method, ranked_features
from anypca._data.source import Source
from anypca._data.target import coded_target
from anypca._data.text.vocabulary import Vocabulary
from anypca._numerics import theme_words
from anypca._numerics.linear_head import fit_head
from anypca._selection.folds import Fold
from anypca._selection.held_out_gain import whitened
from anypca._types import Array

_TOP_FEATURES = 8
_COHERENT_WORDS = 10


class LabelCheck:
    """A linear or logistic regression of the labels on the scores, judged on held-out rows."""

    def __init__(self, labels: "pd.Series[Any]") -> None:
        self._target, classes = coded_target(labels, "auto", len(labels))
        self._classes, self._known = classes is not None, ~np.isnan(self._target[:, 0])
        self.name = "accuracy" if self._classes else "r_squared"

    def __call__(self, folds: list[Fold], scores: list[Array]) -> float:
        errors = baselines = 0.0
        for fold, own in zip(folds, scores, strict=False):
            train, test = (rows[self._known[rows]] for rows in (fold.train, fold.test))
            if not len(train):
                continue
            terms = np.column_stack([np.zeros(len(own)), whitened(own, fold.train)])
            slopes, intercepts = fit_head(
                terms[train], self._target[train], np.ones(len(train)), self._classes
            )
            links, truth = terms[test] @ slopes + intercepts, self._target[test]
            if self._classes:
                errors += (links.argmax(axis=1) != truth.argmax(axis=1)).sum()
                baselines += len(test)
            else:
                errors += ((links - truth) ** 2).sum()
                baselines += ((self._target[train].mean() - truth) ** 2).sum()
        return 1 - errors / baselines if baselines else np.nan


def overlap(one: Array, other: Array) -> float:
    """The mean squared canonical correlation. A dimension that only one has counts as 0."""
    first, second = (whitened(own, np.arange(len(own))) / np.sqrt(len(own)) for own in (one, other))
    size = max(first.shape[1], second.shape[1])
    return float(((first.T @ second) ** 2).sum() / size) if size else np.nan


def _last_step(model: Any) -> Any:
    return model[-1] if hasattr(model, "steps") else model


def sparsity(model: Any, train: Source) -> float:
    """The share of zero loadings, leaving out zero components and the columns that are all 0."""
    components = getattr(_last_step(model), "components_", None)
    if components is None or not components.any():
        return np.nan
    if components.shape[1] == train.cells.shape[1] and not train.labels:
        sums = train.cells.column_sums
        always_one = sums(lambda x, _: x == 1) == sums(lambda x, _: 1 + 0 * x)
        components = components[:, (sums(lambda x, _: x != 0) > 0) & ~always_one]
    return float((components[components.any(axis=1)] == 0).mean())


def top_features(
    model: Any, source: Source, words: Vocabulary | None, n: int = _TOP_FEATURES
) -> pd.DataFrame | None:
    """The model was fitted to bare counts, and so does not know the ``words`` itself."""
    if isinstance(model, Method):
        names = model._loading_names(model._shown_names())
        return ranked_features(model.components_, model._relevance(), names, n, words)
    components = getattr(_last_step(model), "components_", None)
    coded = getattr(model[0], "names_", None) if hasattr(model, "steps") else None
    names = list(map(source.name, range(source.shape[1])) if coded is None else coded)
    if components is None or components.shape[1] != len(names):
        return None
    return ranked_features(components, np.abs(components), names, n, words)


def coherence(model: Any, counts: Source, words: Vocabulary | None = None) -> float:
    """The mean NPMI of each component's top words, among those of its first word's sign."""
    if (top := top_features(model, counts, words, 4 * _COHERENT_WORDS)) is None:
        return np.nan
    names = pd.Index([counts.name(place) for place in range(counts.shape[1])], tupleize_cols=False)
    present, means = sparse.csc_array(counts.cells.matrix > 0), []
    for _, own in top.groupby("component") if names.is_unique else ():
        side = own[np.sign(own["loading"]) == np.sign(own["loading"].iloc[0])]
        best = names.get_indexer(pd.Index(side["feature"][:_COHERENT_WORDS]))
        if len(best := best[best >= 0]) > 1:
            means.append(theme_words.coherence(present, best))
    return float(np.mean(means)) if means else np.nan
