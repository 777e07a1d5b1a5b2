"""Choosing the columns of counts that vary more than chance allows."""

from typing import Any, Self

import numpy as np
from scipy.special import xlogy
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from anypca._base.parameters import check_parameters
from anypca._data.cells import Cells, as_cells
from anypca._data.source import any_source, as_source, is_dask_collection
from anypca._types import Array, Data


class DevianceSelector(SelectorMixin, BaseEstimator):
    """Keeps the columns of counts that the rows' totals explain worst. Sparse input stays sparse.

    A column's Poisson deviance is measured from the model in which it is a fixed share of every
    row's total (Townes, Hicks, Aryee and Irizarry, 2019, who use the nearly equal binomial form).

    Parameters
    ----------
    n_features : int
        How many columns to keep, at most.

    Attributes
    ----------
    deviance_ : ndarray of shape (features,)

    Examples
    --------
    >>> from anypca import DevianceSelector
    >>> counts = [[10, 10, 0, 9], [20, 20, 18, 0], [5, 5, 0, 4]]
    >>> DevianceSelector(2).fit(counts).get_support(indices=True).tolist()
    [2, 3]
    """

    def __init__(self, n_features: int = 2000) -> None:
        self.n_features = n_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Data, y: Any = None) -> Self:
        """Measure the columns. ``y`` is ignored."""
        check_parameters(self.get_params())
        if is_dask_collection(X):
            source = any_source(X)
            validate_data(self, source.outline(), skip_check_array=True)
            self.deviance_ = _deviances(source.cells)
            return self
        as_source(X)  # refuses what is on disk
        X = validate_data(self, X, accept_sparse=["csr", "csc", "coo"])
        check_non_negative(X, "DevianceSelector")
        self.deviance_ = _deviances(as_cells(X))
        return self

    def transform(self, X: Data) -> Any:
        """The chosen columns. A Dask array stays one."""
        if not is_dask_collection(X):
            return super().transform(X)
        chosen = self.get_support(indices=True)
        validate_data(self, X, reset=False, skip_check_array=True)
        return X[:, chosen]

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return _highest(self.deviance_, self.n_features)


def _deviances(cells: Cells) -> Array:
    if cells.first_where(lambda x, _: x < 0):
        raise ValueError("Ranking by deviance needs counts, and there are negative values.")
    ones = np.ones(cells.shape[0])
    totals, sums = cells.margins(lambda x, _: x, ones)
    saturated = cells.margins(lambda x, _: xlogy(x, x), ones)[1]
    sizes = cells.margins(lambda x, _: x, np.log(np.where(totals > 0, totals, 1)))[1]
    return np.maximum(2 * (saturated - sizes - xlogy(sums, sums / (sums.sum() or 1))), 0)


def most_deviant(cells: Cells, n_features: int) -> Array:
    """Returns the places of the columns that `DevianceSelector` would keep."""
    check_parameters({"n_features": n_features})
    return np.flatnonzero(_highest(_deviances(cells), n_features))


def _highest(deviances: Array, count: int) -> Array:
    return np.argsort(-deviances, kind="stable").argsort() < count
