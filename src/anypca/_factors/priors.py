"""Priors on the factors. docs/development.md adds one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anypca._factors.axes import Balance
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.score_priors import RowPrior, ScorePrior
from anypca._factors.side import Side
from anypca._numerics.principal_axes import principal_axes
from anypca._numerics.quasi_newton import Symmetry
from anypca._types import Array

INITIAL_RIDGE = 2.0  # of the brief fits from which other objectives start


class PriorTerms(NamedTuple):
    value: float
    gradient: Factors
    on_scores: Array  # the precision: one matrix, or one for each row
    on_loadings: Array  # the precisions: one for each component, or for each loading


class FactorPrior(ABC):
    """Minus a log density of the scores and the loadings.

    A row's weight multiplies its share of the prior, as it does its loss.
    """

    @abstractmethod
    def terms(self, likelihood: Likelihood, rows: Side, columns: Side) -> PriorTerms:
        """Returns its mean over the two sides' posteriors, with the slopes of that."""

    def limit_step(self, factors: Factors, step: Factors) -> Factors:
        return step

    def best_symmetry(self, likelihood: Likelihood, factors: Factors) -> Symmetry[Factors] | None:
        """Returns the change of axes that keeps the link and lowers the prior most, if known."""
        return None


class Prior(FactorPrior):
    """For point masses. Both the dense and the sparse solver take it."""

    #: Whether a rotation of the components leaves it as it is.
    is_rotatable = False
    #: Whether a component without loadings would make it infinite.
    needs_a_loading = False
    #: The components that `update` has not dropped.
    live: Array | bool = True

    @abstractmethod
    def evaluate(self, likelihood: Likelihood, factors: Factors) -> tuple[float, Factors]:
        """Returns the value and the gradient."""

    @abstractmethod
    def precisions(self, likelihood: Likelihood, factors: Factors) -> tuple[Array, Array]:
        """Returns the curvature in a row's scores, and in the loadings.

        The loadings' is per component or per loading. It only scales the steps, so it may be rough.
        """

    def terms(self, likelihood: Likelihood, rows: Side, columns: Side) -> PriorTerms:
        factors = Factors(rows.means, columns.means, rows.form.rank)
        on_scores, on_loadings = self.precisions(likelihood, factors)
        return PriorTerms(*self.evaluate(likelihood, factors), np.diag(on_scores), on_loadings)

    def row_prior(self, likelihood: Likelihood, factors: Factors) -> RowPrior:
        """Returns the prior under which new rows are scored."""
        return RowPrior(np.diag(self.precisions(likelihood, factors)[0]))

    def begin(self, likelihood: Likelihood, factors: Factors) -> None:
        """Is told where a descent starts, in case the prior depends on that."""

    def update(
        self, likelihood: Likelihood, factors: Factors, curvatures: Callable[[], Array]
    ) -> Factors | None:
        """Learns the prior's own parameters, between steps. ``curvatures`` gives each loading's.

        Returns the factors at which to go on, or None if nothing has changed.
        """
        return None

    def choose_axes(self, likelihood: Likelihood, factors: Factors) -> None:
        """Picks, in place, the axes to report among those that are equally good."""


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
        return Balance(likelihood, factors, lambda moved: self.evaluate(likelihood, moved)[1])

    def choose_axes(self, likelihood: Likelihood, factors: Factors) -> None:
        factors.scores[:], factors.loadings[:] = principal_axes(
            factors.scores, factors.loadings, likelihood.weights, self.alpha
        )


@dataclass(frozen=True)
class LearntPrior(FactorPrior):
    """Standard normal scores, and normal loadings with the best precision for each component."""

    max_precision: float = math.inf

    def terms(self, likelihood: Likelihood, rows: Side, columns: Side) -> PriorTerms:
        n_columns = int(likelihood.free_columns.sum())
        squares = np.asarray((columns.factors**2 + columns.variances).sum(axis=0))
        precisions = np.minimum(n_columns / squares, self.max_precision)
        standard = RowPrior(np.eye(rows.form.rank))
        terms = FixedPrior(standard, precisions).terms(likelihood, rows, columns)
        return terms._replace(value=terms.value - n_columns * np.log(precisions).sum() / 2)


@dataclass(frozen=True)
class FixedPrior(FactorPrior):
    """Any prior on the scores, and normal loadings. At a precision of 0 those are free."""

    on_scores: ScorePrior
    on_loadings: Array  # the precisions: one for each component, or for each loading

    def terms(self, likelihood: Likelihood, rows: Side, columns: Side) -> PriorTerms:
        scores, weights = self.on_scores.terms(rows, likelihood.link.covariates), likelihood.weights
        gradient = Factors(np.zeros_like(rows.means), np.zeros_like(columns.means), rows.form.rank)
        gradient.scores[:] = weights[:, None] * scores.gradients
        gradient.loadings[:] = self.on_loadings * columns.factors
        squares = columns.factors**2 + columns.variances
        value = float(weights @ scores.costs + (self.on_loadings * squares).sum() / 2)
        return PriorTerms(value, gradient, scores.precisions, self.on_loadings)
