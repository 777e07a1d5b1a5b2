"""What every online learner offers."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from anypca._base.parameters import Seeded, check_parameters, check_rank
from anypca._base.subspace import Subspace
from anypca._base.summary import Summary
from anypca._methods.online.solvers.hedge import Observer
from anypca._methods.online.solvers.spectrum import Mixture
from anypca._threads import one_blas_thread
from anypca._types import Array, Data

MOST_SQUARE_COLUMNS = 2000


class OnlineMethod(Subspace, Seeded):
    """The base of the online learners. Its fitted attributes are views of one immutable state."""

    _begun_with: dict[str, Any]  # the parameters that cannot change

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_begun_with")

    @abstractmethod
    def _begin(self, n_columns: int) -> None: ...

    @abstractmethod
    def _feed(self, instances: Any, observe: Observer | None) -> None: ...

    @abstractmethod
    def _mixtures(self) -> list[tuple[float, Mixture]]:
        """What is played next: each mixture with its probability."""

    @abstractmethod
    def _least_loss(self, instances: Any) -> float: ...

    def fit(self, X: Data, y: Any = None, **unsupported: Any) -> Self:
        """Start afresh, and learn these rows in order. ``y`` is ignored."""
        self._learn(X, unsupported, afresh=True, least_rows=2)
        self._warn_of_zero_components()
        return self

    def partial_fit(self, X: Data, y: Any = None, **unsupported: Any) -> Self:
        """Learn any number of further rows. How a stream is cut into calls changes nothing.

        After an error the learner is as it was before the call.
        """
        self._learn(X, unsupported, afresh=not self.__sklearn_is_fitted__())
        return self

    def _learn(
        self,
        X: Data,
        unsupported: dict[str, Any],
        *,
        afresh: bool,
        least_rows: int = 1,
        observe: Observer | None = None,
    ) -> None:
        self._refuse(unsupported)
        with self._unchanged_on_error(), one_blas_thread():
            if afresh:
                check_parameters(self.get_params(deep=False))
                instances = self._instances(X, least_rows=least_rows)
                n_rows, n_columns = instances.shape[:2]
                check_rank(self.n_components, (n_rows if least_rows > 1 else n_columns, n_columns))
                self._begin(n_columns)
                self._begun_with = self._learning_parameters()
            else:
                if changed := [
                    k for k, v in self._learning_parameters().items() if v != self._begun_with[k]
                ]:
                    raise ValueError(
                        f"{changed[0]} cannot change during a stream. Call fit to start afresh."
                    )
                instances = self._instances(X)
            self._feed(instances, observe)

    def _learn_and_score(self, X: Data) -> Array:
        """`partial_fit`, which returns each row's scores and loss from before it was learned."""
        results = []
        self._learn(
            X,
            {},
            afresh=not self.__sklearn_is_fitted__(),
            observe=lambda losses, scores: results.append(np.column_stack([scores, losses])),
        )
        return np.vstack(results)

    def _stream_report(self) -> str:
        lower, upper = self.regret_bounds_
        return (
            f"The model holds {self.n_samples_seen_:,} rows, with a loss of "
            f"{self.cumulative_loss_:.6g} and a regret from {lower:.6g} to {upper:.6g}."
        )

    def _summary(self, X: Data, y: Any) -> Summary:
        summary, (lower, upper) = super()._summary(X, y), self.regret_bounds_
        summary.facts["Fit"] = f"took one pass, with a regret from {lower:.4g} to {upper:.4g}"
        centred = "centred" if getattr(self, "center", False) else "not centred"
        summary.notes.append(f"The rows are learned in order. They are {centred}, and not scaled.")
        return summary

    def _learning_parameters(self) -> dict[str, Any]:
        parameters = self.get_params().items()  # the model's vocabulary holds its rules for text
        return {name: value for name, value in parameters if name not in ("random_state", "text")}

    def _instances(self, X: Data, least_rows: int | None = None) -> Any:
        """``least_rows`` is given at the start of a stream."""
        return self._rows(X, least_rows)

    def _rows(self, X: Data, least_rows: int | None = None) -> Any:
        if least_rows is None:
            return self._numbers(self._read_input(X))
        return self._numbers(self._begin_stream(X, least_rows))

    def regret(self, X: Data) -> float:
        """``cumulative_loss_`` less the loss of the best fixed subspace, exactly.

        X must hold all the rows that were learned, in any order.
        """
        check_is_fitted(self)
        instances = self._instances(X)
        if instances.shape[0] != self.n_samples_seen_:
            raise ValueError(
                f"regret needs all {self.n_samples_seen_} rows that were learned, "
                f"and got {instances.shape[0]}."
            )
        return float(self.cumulative_loss_ - self._least_loss(instances))

    def sample_components(self, random_state: Any = None) -> Array:
        """Draw a subspace from the mixture that the learner plays next.

        The guarantees hold for these draws on average, and not for ``components_``. Each call
        gives a new draw unless it has a ``random_state`` of its own.

        Returns
        -------
        ndarray of shape (components, features), with orthonormal rows
        """
        check_is_fitted(self)
        if random_state is None and not hasattr(self, "_draws"):
            self._draws = check_random_state(self.random_state)
        random = self._draws if random_state is None else check_random_state(random_state)
        shares, mixtures = zip(*self._mixtures(), strict=True)
        return mixtures[random.choice(len(shares), p=shares)].sample(
            self._begun_with["n_components"], random
        )

    def mean_projection(self) -> Array:
        """The mean of the projections that `sample_components` draws: features x features."""
        self._check_square("mean_projection")
        return np.sum([share * mixture.matrix() for share, mixture in self._mixtures()], axis=0)

    def decompose(self) -> tuple[Array, Array]:
        """Write `mean_projection` as a finite mixture of projections.

        Returns
        -------
        probabilities : ndarray of shape (parts,)
        components : ndarray of shape (parts, components, features)
        """
        self._check_square("decompose")
        rank = self._begun_with["n_components"]
        parts = [
            (share * p, own)
            for share, one in self._mixtures()
            if share
            for p, own in one.decompose(rank)
        ]
        return np.array([p for p, _ in parts]), np.array([own for _, own in parts])

    def _check_square(self, name: str) -> None:
        check_is_fitted(self)
        if self.n_features_in_ > MOST_SQUARE_COLUMNS:
            raise ValueError(
                f"{name} is limited to {MOST_SQUARE_COLUMNS:,} columns. Use sample_components."
            )

    def _fitted_state(self) -> dict[str, Any]:
        return {"begun_with": self._begun_with}

    def _restore(self, state: dict[str, Any]) -> None:
        self._begun_with = state["begun_with"]
        if (
            self.components_.shape[1] != self.n_features_in_
            or not np.isfinite(self.components_).all()
        ):
            raise ValueError("The components do not match the columns.")
