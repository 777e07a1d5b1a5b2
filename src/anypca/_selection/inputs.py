"""The form of the data that each method is meant for."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import FunctionTransformer, Normalizer

from anypca._data.cells import as_cells
from anypca._data.damping import log_counts
from anypca._data.source import Source
from anypca._data.text.documents import is_text, with_rules
from anypca._data.text.rules import Text
from anypca._data.text.vocabulary import Vocabulary
from anypca._selection.folds import Folds

AS_GIVEN = "as given"


def _presence(counts: Any) -> Any:
    """A gap stays one."""
    return counts.sign() if sparse.issparse(counts) else np.minimum(counts, 1)


class WordCounter(TransformerMixin, BaseEstimator):
    """Lets a pipeline for counts take documents. Counts pass through it."""

    def __init__(self, text: Text | None = None) -> None:
        self.text = text

    def fit(self, X: Any, y: Any = None) -> Self:
        vocabulary = Vocabulary.learn(with_rules(X, self.text))[0] if is_text(X) else None
        # A plain dict, so that pickles do not depend on the class.
        self.vocabulary_ = None if vocabulary is None else vocabulary.state()
        return self

    def transform(self, X: Any) -> Any:
        if self.vocabulary_ is None:
            return X
        return Vocabulary(**self.vocabulary_).count(with_rules(X, self.text)).cells.matrix


_STEPS = {
    "presence": FunctionTransformer(_presence),
    "damped counts": FunctionTransformer(log_counts),
    "tf-idf": TfidfTransformer(sublinear_tf=True),  # whose rows have unit length
    "unit rows": Normalizer(),
}


def input_for(estimator: Any, folds: Folds, *, is_named: bool) -> str:
    """What one of our methods declares, as far as these data can be made into it.

    One that the user has named gets the data as they are, unless it is made for other data alone.
    """
    wanted, is_complete = getattr(estimator, "_meant_for", None), not folds.has_gaps
    if is_named and (wanted == "tf-idf" or (wanted == "unit rows" and not folds.are_counts)):
        wanted = None
    if wanted == "presence" and folds.are_counts:
        return "presence"
    if wanted == "damped counts" and folds.text is not None and folds.text.damped == "auto":
        return "damped counts"
    if wanted in ("tf-idf", "unit rows") and folds.kind == "text" and is_complete:
        return "tf-idf"
    if wanted == "unit rows" and is_complete and not folds.source.labels:
        return "unit rows"
    return "counts" if folds.are_counts else AS_GIVEN


def step_for(form: str) -> Any:
    """The transformer that gives it, unless the data have it already."""
    return clone(_STEPS[form]) if form in _STEPS else None


def in_form(form: str, train: Source, test: Source) -> tuple[Source, Source]:
    """Any weights are learnt from the training rows alone."""
    if (step := step_for(form)) is None:
        return train, test
    step.fit(train.cells.matrix)
    first, second = (
        replace(own, cells=as_cells(step.transform(own.cells.matrix.astype(float))))
        for own in (train, test)
    )
    return first, second
