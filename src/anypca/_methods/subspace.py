"""What the methods of plain numbers do once they are fitted: project, and map back."""

from typing import Any

import numpy as np
from scipy import linalg
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from anypca._data.numbers import plain_numbers
from anypca._data.parted import PartedCells
from anypca._data.parted_centred import PartedRows
from anypca._data.shifted_rows import ShiftedRows
from anypca._data.source import Source
from anypca._methods.base import Method
from anypca._types import Array, Data


class Subspace(Method):
    intercept_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _refuse(self, unsupported: dict[str, Any]) -> None:
        if given := [name for name, value in unsupported.items() if value is not None]:
            raise TypeError(
                f"{type(self).__name__} takes no {given[0]}. ExponentialPCA(family='gaussian') "
                "takes sample_weight, offset and covariates."
            )

    def _numbers(self, source: Source) -> Any:
        return plain_numbers(source, type(self).__name__, get_tags(self).input_tags.allow_nan)

    def _rows(self, X: Data) -> Any:
        return self._numbers(self._read_input(X))

    def _centred(self, X: Data) -> Any:
        if isinstance(rows := self._rows(X), PartedCells):
            return PartedRows(rows, self.intercept_)
        return ShiftedRows.of(rows.astype(np.float64, copy=False), self.intercept_)

    def _scores(self, X: Data) -> Array:
        return self._centred(X).times(self.components_.T)

    def transform(self, X: Data) -> Array:
        """The rows' scores: rows x components. Each row is scored on its own."""
        return self._scores(X)

    def inverse_transform(self, Z: Data) -> Array:
        """The points that have these scores: ``intercept_ + Z @ components_``."""
        check_is_fitted(self)
        return self._checked_scores(Z) @ self.components_ + self.intercept_

    def reconstruct(self, X: Data) -> Array:
        """The points that have these rows' scores."""
        return self.inverse_transform(self._scores(X))

    def score(self, X: Data, y: Any = None) -> float:
        """Minus the mean squared distance of a row from the components' span.

        It always rises with the rank, so it cannot choose one.
        """
        rows = self._centred(X)
        inside = rows.times(linalg.orth(self.components_.T))
        return float(((inside**2).sum(axis=1) - rows.squared_norms()).mean())
