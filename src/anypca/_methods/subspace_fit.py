"""How the batch methods of plain numbers are fitted and saved: all but the solver."""

import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from anypca._data.centred import Centred
from anypca._data.parted import PartedCells
from anypca._data.parted_centred import PartedCentred
from anypca._data.source import Source, check_weights
from anypca._methods.parameters import check_parameters, check_rank, run_limits
from anypca._methods.subspace import Subspace
from anypca._notice import notify
from anypca._solvers.loop import Limits, Trace
from anypca._solvers.principal_axes import leading_signs
from anypca._solvers.scatter.eigen import adjusted_variances, unit_columns
from anypca._types import Array, Data

_TRACE = ("objective_history_", "n_iter_", "converged_")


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
        kind = PartedCentred if isinstance(self.matrix, PartedCells) else Centred
        return kind.of(self.matrix, self.weights)


class SubspaceFit(Subspace):
    _accepts = "numbers without gaps, dense or sparse"
    # The fitted attributes that are saved, besides those that all have.
    _saved: ClassVar[tuple[str, ...]] = ()
    _takes_weights: ClassVar[bool] = True
    _ratios: ClassVar[str] = "explained_variance_ratio_"
    _counts_rows: ClassVar[bool] = False  # whether the number of rows shapes the fit

    n_components: Any
    explained_variance_ratio_: Array

    @abstractmethod
    def _solve(self, task: Task) -> Trace | None:
        """Set the fitted attributes. The trace is that of a method with ``max_iter``."""

    def fit(self, X: Data, y: Any = None, *, sample_weight: Any = None, **unsupported: Any) -> Self:
        """Fit the components. A weight of 2 is the same as having the row twice."""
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
            weights, y = (
                check_weights(sample_weight, matrix.shape[0]),
                self._target(y, matrix.shape[0]),
            )
            if weights.sum() < 2 and self._counts_rows:
                notify("Weights count as rows, and these sum to under 2. Rescale them to mean 1.")
            used = None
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

    def _rank(self, shape: tuple[int, int]) -> int:
        check_rank(self.n_components, shape)
        return int(self.n_components)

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

    def _fitted_state(self) -> dict[str, Any]:
        names = "components_", "intercept_", self._ratios, *_TRACE, *self._saved
        return {name.strip("_"): getattr(self, name) for name in names if hasattr(self, name)}

    def _restore(self, state: dict[str, Any]) -> None:
        for name in ("components_", "intercept_", self._ratios, *self._saved):
            setattr(self, name, state[name.strip("_")])
        for name in _TRACE:
            if name.strip("_") in state:
                setattr(self, name, state[name.strip("_")])
        shape = len(getattr(self, self._ratios)), self.n_features_in_
        if (
            self.components_.shape != shape
            or not np.isfinite(self.components_ + self.intercept_).all()
        ):
            raise ValueError("The components do not match the columns.")
