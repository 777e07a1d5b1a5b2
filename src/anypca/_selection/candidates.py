"""Which methods to compare, and why."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from anypca._base.link_model import LinkModel
from anypca._base.method import Method
from anypca._base.registry import all_methods, command_name, find_method, is_exported
from anypca._base.typed_settings import build_estimator
from anypca._data.frames import as_pandas
from anypca._data.text.rules import Text
from anypca._methods.least_squares.pca import PCA
from anypca._notice import some
from anypca._selection.correspondence import CorrespondenceAnalysis
from anypca._selection.embedding import names_for, set_all
from anypca._selection.folds import Folds
from anypca._selection.inputs import AS_GIVEN, WordCounter, input_for, step_for
from anypca.families._lookup import typed_family

_MOST_CELLS_FOR_SLOW_METHODS = 3e7
_MOST_SIDE_FOR_SQUARES = 2000  # of a matrix of all pairs of rows or of columns


class _LogNormaliser(TransformerMixin, BaseEstimator):
    """log(1 + counts), with each row scaled to the median total, as in scanpy."""

    def fit(self, X: Any, y: Any = None) -> Self:
        totals = sparse.csr_array(X).sum(axis=1)
        self.total_ = np.median(totals[totals > 0])
        return self

    def transform(self, X: Any) -> Any:
        return (self.total_ * normalize(sparse.csr_array(X, dtype=np.float64), "l1")).log1p()


class _Indicators(TransformerMixin, BaseEstimator):
    """Replaces each column of labels by one 0/1 column per level."""

    def fit(self, X: Any, y: Any = None) -> Self:
        is_frame = isinstance(X := as_pandas(X), pd.DataFrame)
        self.names_ = pd.get_dummies(X, prefix_sep="=").columns if is_frame else None
        return self

    def transform(self, X: Any) -> Any:
        if self.names_ is None:
            return X
        coded = pd.get_dummies(as_pandas(X), prefix_sep="=")
        return coded.reindex(columns=self.names_, fill_value=0).to_numpy(np.float64)


BASELINES: dict[str, Callable[[], Pipeline]] = {
    "tfidf-svd": lambda: make_pipeline(TfidfTransformer(sublinear_tf=True), TruncatedSVD()),
    "correspondence": lambda: make_pipeline(CorrespondenceAnalysis()),
    "log-pca": lambda: make_pipeline(_LogNormaliser(), PCA()),
    "scaled-pca": lambda: make_pipeline(
        _Indicators(),
        SimpleImputer(keep_empty_features=True),
        StandardScaler(with_mean=False),
        PCA(),
    ),
}
_SPARSE_BASELINES = {
    "tfidf-svd": "The usual baseline for text and sparse counts: tf-idf, then SVD",
    "correspondence": "Correspondence analysis: as quick as tf-idf and SVD, and often better",
}


@dataclass(frozen=True)
class Candidate:
    name: str
    estimator: Any
    why: str
    form: str = AS_GIVEN  # of its input
    is_named: bool = True  # and not one of "all"

    def for_data(self, folds: Folds, rank: int, family: Any, *, names_rank: bool) -> "Candidate":
        estimator = clone(self.estimator)
        set_all(estimator, names_for(estimator, "n_components"), rank)
        if getattr(estimator, "family", None) == "auto" and isinstance(estimator, LinkModel):
            estimator.set_params(family=family)
        name = f"{self.name} (k={rank})" if names_rank else self.name
        return Candidate(
            name, estimator, self.why, input_for(estimator, folds, is_named=self.is_named)
        )

    def on_its_own(self, folds: Folds) -> Any:
        """An estimator that takes the data as they were given."""
        estimator, step, text = self.estimator, step_for(self.form), folds.text
        if text is None:
            return estimator if step is None else make_pipeline(step, estimator)
        if isinstance(estimator, Method) and self.form != "tf-idf":  # it counts in that form itself
            return estimator if text == Text() else clone(estimator).set_params(text=text)
        if isinstance(estimator, Pipeline):
            return Pipeline([("words", WordCounter(text)), *estimator.steps])
        return estimator if step is None else make_pipeline(WordCounter(text), step, estimator)


def named(name: str, why: str = "Asked for") -> Candidate:
    """A baseline, or a method with any family and any ``name=value`` after colons."""
    method, *rest = (name := name.strip().lower()).split(":")
    if name in BASELINES:
        return Candidate(name, BASELINES[name](), why)
    find_method(method, others=["all", *BASELINES])
    if any(own.partition("=")[0].strip() in ("n_components", "n-components") for own in rest):
        raise ValueError(f"All methods get the comparison's own ranks, so {name!r} cannot set one.")
    estimator = build_estimator(method, {}, [own for own in rest if "=" in own], repr(method))
    if family := ":".join(own for own in rest if "=" not in own):
        if "family" not in estimator.get_params():
            raise ValueError(f"The method {method!r} has no family; got {name!r}.")
        estimator.set_params(family=typed_family(family))
    return Candidate(name, estimator, why)


def asked_for(methods: Any) -> list[Candidate]:
    """ "all" is a candidate without an estimator, until `with_all` knows the data."""
    several = isinstance(methods, Mapping | list | tuple)
    pairs = (
        methods.items()
        if isinstance(methods, Mapping)
        else [(None, one) for one in (methods if several else [methods])]
    )
    candidates: list[Candidate] = []
    for name, method in pairs:
        if isinstance(method, str) and method.strip().lower() == "all":
            own, estimator = "all", None
        elif isinstance(method, str):
            own, estimator = method.strip().lower(), named(method).estimator
        elif hasattr(method, "get_params") and hasattr(method, "transform"):
            estimator = method() if isinstance(method, type) else method
            kind = type(estimator)
            own = command_name(kind) if is_exported(kind) else kind.__name__
        else:
            raise ValueError(
                f"methods takes names and scikit-learn transformers; got {some([method])}."
            )
        taken = {candidate.name for candidate in candidates}
        own = own if name is None else str(name)
        spellings = (own, *(f"{own} ({number})" for number in range(2, len(taken) + 2)))
        candidates.append(
            Candidate(next(one for one in spellings if one not in taken), estimator, "Asked for")
        )
    if not candidates:
        raise ValueError("methods is empty. Leave it out to have some chosen.")
    return candidates


def with_all(asked: list[Candidate], folds: Folds) -> list[Candidate]:
    given = [one for one in asked if one.estimator is not None]
    if len(given) == len(asked):
        return asked
    every = [*((name, kind._purpose) for name, kind in all_methods().items()), *_baselines(folds)]
    taken = {one.name for one in given}
    others = [replace(named(*one), is_named=False) for one in every if one[0] not in taken]
    return [_readable(one, folds) for one in others] + given


def suited(folds: Folds, has_labels: bool) -> list[Candidate]:
    """The plainest come first, and so win ties."""
    candidates = [named(*choice) for choice in _choices(folds)]
    if has_labels and not folds.is_large:
        candidates.append(named("supervised-exponential", "Also fits the labels"))
    return [_readable(candidate, folds) for candidate in candidates]


def _readable(candidate: Candidate, folds: Folds) -> Candidate:
    if folds.kind == "text" and "rotation" in candidate.estimator.get_params():
        candidate.estimator.set_params(rotation="varimax")  # the same fit, read as themes
    return candidate


def _choices(folds: Folds) -> Iterator[tuple[str, str]]:
    (n_rows, n_columns), complete = folds.shape, not folds.has_gaps
    moderate = n_rows * n_columns <= _MOST_CELLS_FOR_SLOW_METHODS
    if folds.kind == "measurements":
        if complete:
            yield "pca", "The usual baseline for measurements"
        yield "probabilistic", "Gaussian, with a fitted noise and room for gaps"
        yield "bayesian", "Drops the components that the data do not support"
    yield "exponential", "The main fit, under each column's own likelihood"
    if folds.gets_pca and folds.kind == "mixed":
        yield "exponential:rotation=oblimin", "Factor analysis, where the main fit is PCA"
    if folds.are_counts:
        if moderate:
            yield "exponential:negative_binomial", "For counts that come in bursts"
        if moderate and folds.kind == "counts":
            yield "poisson-lognormal", "Integrates the scores out, so needs no ridge"
        if complete and (moderate or folds.kind == "text"):  # its scoring is slow on long rows
            yield "discrete", "Topics that add up (LDA)"
        if complete:
            yield "debiased", "PCA with the counts' noise taken out, and nearly as fast"
        if complete and not moderate and folds.kind == "counts":
            yield from _SPARSE_BASELINES.items()
    elif folds.kind != "measurements":
        yield "simple-exponential", "Drops the components that the data do not support"
        if folds.kind == "answers":
            yield "generalized", "Scores that are a fixed weighted sum of the answers"
        if not folds.source.labels:
            yield "probabilistic", "A Gaussian model, to show what the likelihood is worth"
    elif complete and max(n_rows, n_columns) <= _MOST_SIDE_FOR_SQUARES:
        yield "elliptical", "Resists heavy tails and outlying rows"
        yield "kernel", "Follows curved structure"
    if not folds.is_large:  # where it is slow, and so is "semiparametric" (see docs/study.md)
        yield "sparse-simple-exponential", "Drops unsupported components and features"
    count = max(1, min(20 if folds.kind == "text" else 100, n_columns // 3))
    yield (
        f"sparse-simple-exponential:n_nonzero={count}:penalty=l1",
        "A few features per component, to read",
    )
    if not folds.has_ordered_answers and not folds.is_large:
        yield "semiparametric", "For rows that fall into clusters"
    if folds.kind == "mixed" and not (folds.is_large or folds.is_long):
        yield "sparse-exponential", "Sparse, with uncorrelated scores"
    yield from _baselines(folds)


def _baselines(folds: Folds) -> Iterator[tuple[str, str]]:
    if folds.kind == "text":
        yield from _SPARSE_BASELINES.items()
    elif folds.are_counts and not folds.has_gaps:
        yield "log-pca", "The usual baseline for counts: PCA of log-normalised rows"
    else:
        yield "scaled-pca", "The usual baseline for tables: PCA of scaled columns, gaps as means"
