"""Correspondence analysis, the strongest baseline for text that takes only one SVD."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from anypca._data.damping import log_counts
from anypca._numerics.correspondence import Correspondence
from anypca._types import Array


class CorrespondenceAnalysis(TransformerMixin, BaseEstimator):
    """The SVD of log2(1 + count) over powers of its margins, without the first, trivial axis.

    Components beyond the table's rank are zero.
    """

    def __init__(self, n_components: int = 2, *, random_state: Any = None) -> None:
        self.n_components, self.random_state = n_components, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        damped = self._damped(X, reset=True)
        self.analysis_ = Correspondence.learn(damped, self.n_components, self.random_state)
        axes = self.analysis_.axes
        self.components_ = np.pad(axes, ((0, self.n_components - len(axes)), (0, 0)))
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        analysis = replace(self.analysis_, axes=self.components_)
        return analysis.scores(self._damped(X, reset=False))

    def _damped(self, X: Any, *, reset: bool) -> Any:
        counts = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64)
        check_non_negative(counts, "correspondence analysis")
        return log_counts(sparse.csr_array(counts))
