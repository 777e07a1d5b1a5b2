"""Correspondence analysis, the strongest baseline for text that takes only one SVD."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from anypca._data.damping import log_counts
from anypca._types import Array

# Each margin is raised by this share of its mean, or the shortest rows and the rarest columns
# would get axes of their own.
_ROW_SMOOTHING, _COLUMN_SMOOTHING = 0.3, 0.1
_ROW_POWER = 0.7  # between the classical 0.5, where long rows decide, and 1, where all weigh alike


class CorrespondenceAnalysis(TransformerMixin, BaseEstimator):
    """The SVD of log2(1 + count) over powers of its margins, without the first, trivial axis.

    Components beyond the table's rank are zero.
    """

    def __init__(self, n_components: int = 2, *, random_state: Any = None) -> None:
        self.n_components, self.random_state = n_components, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        damped = self._damped(X, reset=True)
        if not (columns := damped.sum(axis=0)).any():
            raise ValueError("X holds no information: every count is 0.")
        self.mean_row_total_ = columns.sum() / damped.shape[0]
        self.column_weights_ = (columns + _COLUMN_SMOOTHING * columns.mean()) ** -0.5
        _, values, axes = randomized_svd(
            self._scaled(damped),
            min(self.n_components + 1, *damped.shape),
            n_iter=7,
            n_oversamples=20,
            random_state=self.random_state,
        )
        axes = axes[values > 1e-10 * values[0]][1:] * (columns > 0)
        self.components_ = np.pad(axes, ((0, self.n_components - len(axes)), (0, 0)))
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._scaled(self._damped(X, reset=False)) @ self.components_.T

    def _damped(self, X: Any, *, reset: bool) -> Any:
        counts = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64)
        check_non_negative(counts, "correspondence analysis")
        return log_counts(sparse.csr_array(counts))

    def _scaled(self, damped: Any) -> Any:
        by_row = (damped.sum(axis=1) + _ROW_SMOOTHING * self.mean_row_total_) ** -_ROW_POWER
        return sparse.diags_array(by_row) @ damped @ sparse.diags_array(self.column_weights_)
