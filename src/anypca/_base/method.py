"""What every estimator shares: what it declares, its top features and the stopping report."""

from abc import ABC
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, Tags, check_array
from sklearn.utils.validation import check_is_fitted

from anypca._base.parameters import OPTIONAL_RANK, Rule, check_rank
from anypca._base.saves_state import SavesState
from anypca._base.scikit_learn import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from anypca._base.summary import Summary, common_summary
from anypca._data.text.stems import first_forms
from anypca._data.text.vocabulary import Counting, Vocabulary
from anypca._notice import notify
from anypca._numerics.loop import Trace
from anypca._types import Array, Data

Form = Literal["counts", "damped counts", "presence", "tf-idf", "unit rows"]


class ZeroComponentsWarning(UserWarning):
    """Some components are zero."""


def explained_ratios(model: Any) -> tuple[str, Array]:
    """What the components explain, and each one's share of it."""
    measure = "deviance" if hasattr(model, "explained_deviance_ratio_") else "variance"
    if not hasattr(model, name := f"explained_{measure}_ratio_"):
        raise ValueError(f"{type(model).__name__} does not say what its components explain.")
    return measure, getattr(model, name)


def ranked_features(
    loadings: Array, relevance: Array, names: list[Any], n: int, words: Counting | None = None
) -> pd.DataFrame:
    """If the columns are the terms of ``words``, only the best form of each is listed."""
    lists = []
    for own, order in zip(loadings, np.argsort(-relevance, axis=1, kind="stable"), strict=True):
        is_whole = np.count_nonzero(own) <= n < len(own)  # a sparse component is its few words
        if isinstance(words, Vocabulary) and len(words.terms) == len(own) and not is_whole:
            order = first_forms(order, words.terms, np.sign(own), words.languages)
        lists.append(np.fromiter(islice(order, n), np.intp))
    components, best = np.arange(len(lists)).repeat(list(map(len, lists))), np.concatenate(lists)
    table = pd.DataFrame(
        {
            "component": components,
            "feature": pd.Series(names).to_numpy()[best],
            "loading": loadings[components, best],
        }
    )
    return table[table["loading"] != 0].reset_index(drop=True)


class Method(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SavesState, ABC):
    """The base of all estimators. `with_parameters` gives each the entries that it lacks.

    Parameters
    ----------
    n_components : int
        At most the smaller of the numbers of rows and columns.
    family : str, Family or dict
        As in `ExponentialPCA`.
    size_factor : "auto", "fit", "total" or None
        As in `ExponentialPCA`.
    rotation : None or "varimax"
        As in `ExponentialPCA`.
    n_init : int or "auto"
        As in `ExponentialPCA`.
    max_iter : int
        As in `ExponentialPCA`.
    tol : float or "auto"
        As in `ExponentialPCA`.
    max_time : float, optional
        As in `ExponentialPCA`.
    warm_start : bool
        As in `ExponentialPCA`.
    random_state : int, RandomState or None
        As in `ExponentialPCA`.
    verbose : bool
        As in `ExponentialPCA`.
    n_jobs : int
        As in `ExponentialPCA`.
    device : "cpu" or "cuda"
        As in `ExponentialPCA`.
    text : Text, optional
        How documents become word counts.
    """

    # For the table of methods.
    _purpose: ClassVar[str]
    _accepts: ClassVar[str]
    # What `compare` makes of word counts for it. Unit rows are made of any numbers.
    _meant_for: ClassVar[Form] = "tf-idf"
    _takes_covariates: ClassVar[bool] = True  # if its fit has that argument
    _takes_negatives: ClassVar[bool] = True
    _takes_as_y: ClassVar[Literal["labels", "table"] | None] = None
    _stream_rows: ClassVar[int] = 1  # a call of partial_fit with fewer costs as much
    _score_name: ClassVar[str] = "component"  # in the headings of the commands' files
    _own_rules: ClassVar[dict[str, Rule]] = {}
    # For objectives with nearly flat directions, whose last digits are not worth their time.
    _least_auto_tol: ClassVar[float] = 0.0

    n_components: Any
    components_: Array

    @classmethod
    def _places(cls) -> list[str]:
        """Where else than in memory it runs, for the tables of methods."""
        places = ["disk", "Dask"] * cls._takes_parts + ["a GPU"] * ("device" in cls().get_params())
        return places + ["streams"] * hasattr(cls, "partial_fit")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._takes_gaps
        tags.input_tags.positive_only = not self._takes_negatives
        tags.target_tags.required = self._takes_as_y is not None
        tags.target_tags.multi_output = self._takes_as_y == "table"
        tags.classifier_tags = ClassifierTags() if self._takes_as_y == "labels" else None
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the previous one whole."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the scores' columns."""
        check_is_fitted(self)
        # A text model's feature_names_in_ are its words, while its input is one column of any name.
        return super().get_feature_names_out(None if self._vocabulary else input_features)

    def _checked_scores(self, Z: Data) -> Array:
        scores = check_array(Z, dtype=np.float64, input_name="Z")
        if scores.shape[1] != len(self.components_):
            raise ValueError(
                f"Z has {scores.shape[1]} columns, for {len(self.components_)} components."
            )
        return scores

    def _rank(self, shape: tuple[int, int]) -> int:
        check_rank(self.n_components, shape)
        return int(self.n_components)

    def _target(self, y: Any, n_rows: int) -> Array | None:
        """The labels as columns of numbers, if the method is supervised."""
        return None

    def _record(self, trace: Trace) -> None:
        self.objective_history_ = np.array(trace.history)
        self.n_iter_ = len(trace.history)
        self.converged_ = trace.reason == "converged"

    def _warn_of_shortfalls(self, trace: Trace) -> None:
        if not self.converged_:
            notify(
                f"{type(self).__name__} reached {trace.reason}={getattr(self, trace.reason)} "
                f"before it converged. Raise {trace.reason}, or tol.",
                ConvergenceWarning,
            )
        self._warn_of_zero_components(
            " at this penalty" * bool({"alpha", "sparsity"} & set(vars(self)))
        )

    def _warn_of_zero_components(self, condition: str = "") -> None:
        found, asked = np.count_nonzero(self.components_, axis=1), getattr(self, "n_nonzero", None)
        if asked is not None and ((found > 0) & (found < np.array(asked))).any():
            notify(
                f"The components have {found.tolist()} features, short of n_nonzero: the method "
                "can give no other column a loading."
            )
        if surplus := int((~self.components_.any(axis=1)).sum()):
            notify(
                f"{surplus} of the {len(self.components_)} components are zero: the data support "
                f"no more{condition}.",
                ZeroComponentsWarning,
            )

    def top_features(
        self, n: int = 10, *, feature_names: Sequence[Any] | None = None
    ) -> pd.DataFrame:
        """The features that say most about each component, the most telling first.

        A model of documents lists one form of a word, and not both "post" and "posts".

        Parameters
        ----------
        n : int
            How many to give for each component.
        feature_names : sequence, optional
            A name for each input column, for input that has none, such as a sparse matrix.

        Returns
        -------
        DataFrame
            Columns ``component`` (from 0), ``feature`` and ``loading``.
        """
        check_is_fitted(self)
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be a whole number of 1 or more; got {n!r}.")
        names = self._shown_names() if feature_names is None else list(feature_names)
        if len(names) != self.n_features_in_:
            raise ValueError(f"Got {len(names)} feature_names for {self.n_features_in_} columns.")
        names = self._loading_names(names)
        return ranked_features(self.components_, self._relevance(), names, n, self._vocabulary)

    def _loading_units(self) -> Array | float:
        """What makes the columns' loadings comparable."""
        return 1.0

    def _summary(self, X: Data, y: Any) -> Summary:
        """The fit to these rows in words and tables. A method adds what only it has."""
        return common_summary(self)

    def _predictions(self, X: Data) -> tuple[str, Array]:
        """For a method with ``predict``: a heading, and the values as a file gives them."""
        return "cluster", self.predict(X) + 1  # counted from 1, like the components

    def _relevance(self) -> Array:
        return np.abs(self.components_)

    def _loading_names(self, input_names: list[Any]) -> list[Any]:
        """A name for each column of ``components_``."""
        return input_names

    def _text_levels(self) -> dict[str, list[str]]:
        """The levels of the input columns whose labels are text."""
        return {}


class FindsRank(Method):
    """For the methods whose ``n_components`` is an upper bound."""

    _own_rules = OPTIONAL_RANK
    _default_bound: ClassVar[int] = 10
    _spare_rows: ClassVar[int] = 0  # the default bound is this far below the number of rows

    @property
    def n_components_(self) -> int:
        return int(self.components_.any(axis=1).sum())

    def _rank(self, shape: tuple[int, int]) -> int:
        if self.n_components is None:
            return max(1, min(self._default_bound, shape[0] - self._spare_rows, shape[1] - 1))
        return super()._rank(shape)
