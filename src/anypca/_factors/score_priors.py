"""Priors on a row's scores, in expectation over its posterior."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from anypca._factors.side import Side
from anypca._saved import Saved
from anypca._types import Array


class ScoreTerms(NamedTuple):
    costs: Array  # each row's expected minus log density, less log(2 pi) / 2 for each score
    gradients: Array
    precisions: Array  # twice the slopes in the second moments: one matrix, or one for each row


class ScorePrior(Protocol):
    def terms(self, rows: Side, covariates: Array) -> ScoreTerms: ...


@dataclass(frozen=True)
class RowPrior(Saved):
    """Normal: it costs ``z' precision z / 2 + (covariates @ pull)' z`` for the scores z."""

    precision: Array
    pull: Array | None = None  # terms of the covariates x components

    def terms(self, rows: Side, covariates: Array) -> ScoreTerms:
        form, ridge = rows.form, rows.factors @ self.precision
        pulled = 0 if self.pull is None else covariates @ self.pull
        costs = (rows.factors * (ridge / 2 + pulled)).sum(axis=1)
        costs += rows.covariances @ form.for_traces(form.entries(self.precision)) / 2
        return ScoreTerms(costs, ridge + pulled, self.precision)


class HeavyTailed(Saved):
    """The density 1 / (pi cosh s). log cosh is concave in s^2, so the cost is an upper bound."""

    _saved = ()

    @staticmethod
    def precisions(sizes: Array) -> Array:
        """Takes the roots of the scores' second moments."""
        return np.tanh(sizes) / sizes

    def terms(self, rows: Side, covariates: Array) -> ScoreTerms:
        sizes = np.sqrt(rows.factors**2 + rows.variances)
        costs = (np.logaddexp(sizes, -sizes) + np.log(np.pi / 8) / 2).sum(axis=1)
        precisions = self.precisions(sizes)
        return ScoreTerms(
            costs, precisions * rows.factors, precisions[..., None] * np.eye(rows.form.rank)
        )


@dataclass(frozen=True)
class Correlated:
    """Normal, with its covariance at the best value for these rows.

    One row's worth is taken as unpaired. Otherwise a weak direction drives its correlation to 1.
    """

    views: Array  # each score's
    weights: Array

    def terms(self, rows: Side, covariates: Array) -> ScoreTerms:
        kept = 1 - (self.views[:, None] != self.views) / max(self.weights.sum(), 2)
        covariance = kept * rows.moments(self.weights) / self.weights.sum()
        cost = (np.linalg.slogdet(covariance)[1] + rows.form.rank) / 2
        precision = kept * np.linalg.inv(covariance)
        return ScoreTerms(np.full(len(rows.means), cost), rows.factors @ precision, precision)
