"""What a prior on the factors must provide, and the plainest two. docs/development.md adds one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anypca._factors.balance import Balance
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.row_newton import RowPrior
from anypca._numerics.principal_axes import principal_axes
from anypca._numerics.quasi_newton import Symmetry
from anypca._types import Array

INITIAL_RIDGE = 2.0  # of the brief fits from which other objectives start


class Prior(ABC):
    """Minus a log density of the scores and loadings. Both the dense and the sparse solver take it.

    A row's weight multiplies its share of the prior, as it does its loss.
    """

    #: Whether a rotation of the components leaves it as it is.
    is_rotatable = False
    #: Whether a component without loadings would make it infinite.
    needs_a_loading = False
    #: The components that `update` has not dropped.
    live: Array | bool = True

    @abstractmethod
    def evaluate(self, likelihood: Likelihood, factors: Factors) -> tuple[float, Factors]:
        """The value and the gradient."""

    @abstractmethod
    def precisions(self, likelihood: Likelihood, factors: Factors) -> tuple[Array, Array]:
        """The curvature in a row's scores, and in the loadings: per component, or per loading.

        The loadings' only scales the steps, so it may be rough.
        """

    def row_prior(self, likelihood: Likelihood, factors: Factors) -> RowPrior:
        """That under which new rows are scored."""
        return RowPrior(np.diag(self.precisions(likelihood, factors)[0]))

    def begin(self, likelihood: Likelihood, factors: Factors) -> None:  # noqa: B027
        """Told where a descent starts, if the prior depends on that."""

    def update(
        self, likelihood: Likelihood, factors: Factors, curvatures: Callable[[], Array]
    ) -> Factors | None:
        """Learn the prior's own parameters, between steps. ``curvatures`` gives each loading's.

        Returns the factors at which to go on, or None if nothing has changed.
        """
        return None

    def limit_step(self, factors: Factors, step: Factors) -> Factors:
        return step

    def best_symmetry(self, likelihood: Likelihood, factors: Factors) -> Symmetry[Factors] | None:
        """The change of axes that keeps the link and lowers the prior most, if it is known."""
        return None

    def choose_axes(self, likelihood: Likelihood, factors: Factors) -> None:  # noqa: B027
        """In place, pick the axes to report among those that are equally good."""


class Flat(Prior):
    """No prior at all, as for the intercepts."""

    def evaluate(self, likelihood: Likelihood, factors: Factors) -> tuple[float, Factors]:
        return 0.0, factors.map(np.zeros_like)

    def precisions(self, likelihood: Likelihood, factors: Factors) -> tuple[Array, Array]:
        return np.zeros(factors.rank), np.zeros(factors.rank)


@dataclass
class Ridge(Prior):
    """alpha / 2 (|scores|^2 + |loadings|^2). At 0 it still asks for the balanced scale."""

    alpha: float
    is_rotatable = True

    def evaluate(self, likelihood: Likelihood, factors: Factors) -> tuple[float, Factors]:
        gradient = self.alpha * factors
        gradient.rows *= likelihood.weights[:, None]
        gradient.intercepts[:] = gradient.coefficients[:] = 0
        return float(factors @ gradient) / 2, gradient

    def precisions(self, likelihood: Likelihood, factors: Factors) -> tuple[Array, Array]:
        return np.full(factors.rank, self.alpha, float), np.full(factors.rank, self.alpha, float)

    def best_symmetry(self, likelihood: Likelihood, factors: Factors) -> Balance:
        return Balance(likelihood, factors, lambda own: self.evaluate(likelihood, own)[1])

    def choose_axes(self, likelihood: Likelihood, factors: Factors) -> None:
        factors.scores[:], factors.loadings[:] = principal_axes(
            factors.scores, factors.loadings, likelihood.weights, self.alpha
        )
