"""What people usually run instead, as scikit-learn pipelines."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from anypca._methods.least_squares.pca import PCA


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
        self.names_ = (
            pd.get_dummies(X, prefix_sep="=").columns if isinstance(X, pd.DataFrame) else None
        )
        return self

    def transform(self, X: Any) -> Any:
        if self.names_ is None:
            return X
        coded = pd.get_dummies(X, prefix_sep="=").reindex(columns=self.names_, fill_value=0)
        return coded.to_numpy(np.float64)


BASELINES: dict[str, Callable[[], Pipeline]] = {
    "tfidf-svd": lambda: make_pipeline(TfidfTransformer(sublinear_tf=True), TruncatedSVD()),
    "log-pca": lambda: make_pipeline(_LogNormaliser(), PCA()),
    "scaled-pca": lambda: make_pipeline(
        _Indicators(),
        SimpleImputer(keep_empty_features=True),
        StandardScaler(with_mean=False),
        PCA(),
    ),
}
