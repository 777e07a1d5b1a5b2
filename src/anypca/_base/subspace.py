"""The methods of plain numbers: how they project rows, and how the batch ones are fitted."""

import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from anypca._base.method import Method
from anypca._base.parameters import check_parameters, run_limits
from anypca._data.centred import Centred, PartitionedCentred, PartitionedRows, ShiftedRows
from anypca._data.numbers import plain_numbers
from anypca._data.partitioned import PartitionedCells
from anypca._data.source import Source, check_weights, weight_of_a_row
from anypca._numerics.eigen import adjusted_variances, unit_columns
from anypca._numerics.loop import Limits, Trace
from anypca._numerics.principal_axes import leading_signs
from anypca._types import Array, Data


class Subspace(Method):
    intercept_: Array

    def _refuse(self, unsupported: dict[str, Any]) -> None:
        if given := [name for name, value in unsupported.items() if value is not None]:
            raise TypeError(
                f"{type(self).__name__} takes no {given[0]}. ExponentialPCA(family='gaussian') "
                "takes sample_weight, offset and covariates."
            )

    def _numbers(self, source: Source) -> Any:
        return plain_numbers(source, type(self).__name__, self._takes_gaps)

    def _rows(self, X: Data) -> Any:
        return self._numbers(self._read_input(X))

    def _centred(self, X: Data) -> Any:
        if isinstance(rows := self._rows(X), PartitionedCells):
            return PartitionedRows(rows, self.intercept_)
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


@dataclass(frozen=True)
class Task:
    source: Source
    matrix: Any  # the rows of positive weight
    weights: Array
    y: Any
    rank: int
    limits: Limits
    random: np.random.RandomState
    used: Array | None = None  # which rows those are, if not all

    def centred(self) -> Centred:
        kind = PartitionedCentred if isinstance(self.matrix, PartitionedCells) else Centred
        return kind.of(self.matrix, self.weights)


class SubspaceFit(Subspace):
    _accepts = "numbers without gaps, dense or sparse"
    _takes_weights: ClassVar[bool] = True
    _ratios: ClassVar[str] = "explained_variance_ratio_"

    explained_variance_ratio_: Array

    @abstractmethod
    def _solve(self, task: Task) -> Trace | None:
        """Set the fitted attributes. The trace is that of a method with ``max_iter``."""

    def fit(self, X: Data, y: Any = None, *, sample_weight: Any = None, **unsupported: Any) -> Self:
        """Fit the components. Frequencies count as repeated rows, and other weights are scaled."""
        self._fit(X, y, sample_weight, **unsupported)
        return self

    def fit_transform(self, X: Data, y: Any = None, **arguments: Any) -> Array:
        """`fit`, then `transform`. Text is counted only once."""
        return self._scores(self._fit(X, y, **arguments))

    def _fit(self, X: Data, y: Any, sample_weight: Any = None, **unsupported: Any) -> Source:
        self._refuse(
            unsupported if self._takes_weights else {"sample_weight": sample_weight, **unsupported}
        )
        check_parameters(self.get_params(deep=False), self._own_rules)
        started = time.monotonic()
        with self._unchanged_on_error():
            source = self._learn_input(X)
            self._check_size(source.cells.shape)
            matrix = self._numbers(source)
            weights = check_weights(sample_weight, matrix.shape[0])
            y = self._target(y, matrix.shape[0])
            weights, used = weights / weight_of_a_row(weights, source), None
            if not weights.all():
                used = np.flatnonzero(weights)
                matrix, weights, y = matrix[used], weights[used], None if y is None else y[used]
            rank = self._rank(matrix.shape)
            limits = run_limits(self, matrix.shape, started, self._least_auto_tol)
            random = check_random_state(getattr(self, "random_state", 0))
            trace = self._solve(Task(source, matrix, weights, y, rank, limits, random, used))
            if trace is None:
                self._warn_of_zero_components()
            else:
                self._record(trace)
                self._warn_of_shortfalls(trace)
        return source

    def _check_size(self, shape: tuple[int, int]) -> None:
        """Refuse what is beyond the method's limit, before any work."""

    def _keep(
        self,
        loadings: Array,
        intercept: Array,
        scatter_times: Callable[[Array], Array],
        total: float,
        reorder: bool = True,
    ) -> Array:
        """Set the components, with the shares of ``total`` that each adds to the earlier ones.

        Returns the matrix that signs and orders them: ``components_.T = loadings @ it``.
        """
        directions = unit_columns(loadings)
        variances, order = adjusted_variances(directions.T @ scatter_times(directions), reorder)
        self.explained_variance_ratio_ = variances / (total or 1)
        # A component that adds nothing is an invented axis.
        real = (self.explained_variance_ratio_ > 1e-13)[np.argsort(order)]
        return self._keep_in_order(loadings * real, intercept, order)

    def _keep_in_order(
        self, loadings: Array, intercept: Array, order: Array | None = None
    ) -> Array:
        turn = np.diag(leading_signs(loadings))
        turn = turn if order is None else turn[:, order]
        self.components_ = np.ascontiguousarray((loadings @ turn).T) + 0.0  # never minus zero
        self.intercept_ = intercept
        return turn

    @classmethod
    def _saved_names(cls) -> list[str]:
        return ["components_", "intercept_", cls._ratios, *super()._saved_names()]

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        shape = len(getattr(self, self._ratios)), self.n_features_in_
        if (
            self.components_.shape != shape
            or not np.isfinite(self.components_ + self.intercept_).all()
        ):
            raise ValueError("The components do not match the columns.")
