"""What the paper's learners share: their instances, state and limits."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_array

from anypca._base.parameters import with_keywords
from anypca._methods.online.base import MOST_SQUARE_COLUMNS, OnlineMethod
from anypca._methods.online.solvers.capping import Capping
from anypca._methods.online.solvers.exact import ExactLearner, Rule, each_instance
from anypca._methods.online.solvers.hedge import Observer
from anypca._methods.online.solvers.sketch import Sketch, least_loss
from anypca._methods.online.solvers.spectrum import Mixture, Spectrum
from anypca._types import Array, Data

# Lets through rows that were normalised in float32.
SLACK = 1e-6


@with_keywords
class ExactMethod(OnlineMethod):
    """Starts at (k / n) I, goes one instance at a time, and does not centre.

    Parameters
    ----------
    n_components : int
    instances : "rows", "matrices" or "experts"
        What X holds: rows x, each standing for x x'; positive semi-definite matrices, stacked as
        (instances, n, n); or rows of losses, each standing for a diagonal matrix.
    random_state : int, RandomState or None
        For `sample_components` only.

    Attributes
    ----------
    components_, intercept_, explained_variance_ratio_, cumulative_loss_, regret_bounds_
        As in `OnlinePCA`, without centring. The components span the directions of most weight.
    """

    _cap: ClassVar[Capping]
    # Whether the stored rank can fall again, as it does where small weights are capped to zero.
    _sheds_directions = False
    instances: str = "rows"

    @abstractmethod
    def _rule(self, n_columns: int) -> Rule: ...

    def _check_sizes(self, largest: Array, traces: Array) -> None:
        """Refuse instances by their largest eigenvalues and their traces."""

    def _begin(self, n_columns: int) -> None:
        rule = self._rule(n_columns)
        square = self.instances == "matrices" or (
            self.instances == "rows" and rule.noise_seed is not None
        )
        if square and n_columns > MOST_SQUARE_COLUMNS:
            raise ValueError(
                f"{type(self).__name__} needs a columns x columns matrix here, and is limited to "
                f"{MOST_SQUARE_COLUMNS:,} columns. OnlinePCA has no such limit."
            )
        self._learner = ExactLearner.start(rule, type(self)._cap, n_columns)

    def _instances(self, X: Data, least_rows: int | None = None) -> Any:
        if self.instances != "matrices":
            return self._rows(X, least_rows)
        stack = check_array(X, allow_nd=True, dtype=np.float64)
        if stack.ndim != 3 or stack.shape[1] != stack.shape[2]:
            raise ValueError(
                f"instances='matrices' needs the shape (instances, n, n); got {stack.shape}."
            )
        self._rows(stack[0], least_rows and 1)  # notes or checks the number of columns
        return stack

    def _feed(self, instances: Any, observe: Observer | None) -> None:
        learner = self._learner
        most_rank = min(instances.shape[1], learner.n_seen + instances.shape[0])
        if (
            self.instances == "rows"
            and most_rank > MOST_SQUARE_COLUMNS
            and not self._sheds_directions
        ):
            raise ValueError(
                f"{type(self).__name__} keeps every direction that it sees, so it is limited to "
                f"{MOST_SQUARE_COLUMNS:,} rows or columns. OnlinePCA has no such limit."
            )
        self._check_sizes(
            *np.array([self._size(*pair) for pair in enumerate(each_instance(instances))]).T
        )
        for instance in each_instance(instances):
            before, learner = learner, learner.step(instance)
            if observe is not None:
                observe(np.array([learner.loss - before.loss]), (before.axes[0] @ instance)[None])
        self._learner = learner

    def _size(self, place: int, instance: Array) -> tuple[float, float]:
        if self.instances == "rows":
            return float(instance @ instance), float(instance @ instance)
        values = np.linalg.eigvalsh(instance) if instance.ndim == 2 else instance
        rounding = SLACK * np.abs(values).max()
        if values.min() < -rounding or np.abs(instance - instance.T).max() > rounding:
            fault = (
                "is not symmetric positive semi-definite"
                if instance.ndim == 2
                else "has a negative loss"
            )
            raise ValueError(f"Instance {place} {fault}.")
        return values.max(), values.sum()

    def _mixtures(self) -> list[tuple[float, Mixture]]:
        return [(1.0, self._learner.mixture)]

    def _least_loss(self, instances: Any) -> float:
        rule = self._learner.rule
        if rule.instances == "rows":
            return least_loss(instances, rule.rank, center=False)
        total = instances.astype(np.float64).sum(axis=0)
        values = np.sort(total) if total.ndim == 1 else np.linalg.eigvalsh(total)
        return float(values[: len(values) - rule.rank].sum())

    @property
    def components_(self) -> Array:  # type: ignore[override]
        return self._learner.axes[0].copy()

    @property
    def intercept_(self) -> Array:  # type: ignore[override]
        return np.zeros(self.components_.shape[1])

    @property
    def explained_variance_ratio_(self) -> Array:
        return self._learner.axes[1] / (self._learner.summary.trace or 1)

    @property
    def cumulative_loss_(self) -> float:
        return self._learner.loss

    @property
    def regret_bounds_(self) -> tuple[float, float]:
        return self._learner.summary.regret_bounds(self._learner.loss, self._learner.rule.rank)

    @property
    def n_samples_seen_(self) -> int:
        return self._learner.n_seen

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | self._learner.state()

    def _restore(self, state: dict[str, Any]) -> None:
        rule, spectrum, total = Rule(**state["rule"]), Spectrum(**state["spectrum"]), state["total"]
        total = Sketch(**total) if isinstance(total, dict) else total
        self._learner = ExactLearner(
            rule, type(self)._cap, spectrum, total, state["n_seen"], state["loss"]
        )
        super()._restore(state)
