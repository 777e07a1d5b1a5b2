"""Each row's share of minus the ELBO, and its best posterior given the columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from anypca._factors.row_newton import RowProblems
from anypca._factors.variational.covariance import Spread
from anypca._factors.variational.priors import ScorePrior
from anypca._numerics.block_curvature import ExactBlocks, hessians_from_pairs
from anypca._sweep.expected import expected_sweep
from anypca._sweep.request import Products
from anypca._types import Array


class Terms(NamedTuple):
    values: Array
    gradients: Array
    priors: Array  # the prior's precisions
    precisions: Array  # with the data's added
    row_sums: Array  # the products that were asked for
    column_slopes: Array
    column_sums: Array


@dataclass(frozen=True)
class RowBounds(RowProblems):
    """A row's parameters are its posterior mean, its free intercepts, and its covariance's root."""

    right: Array
    spread: Spread
    prior: ScorePrior

    def split(self, parameters: Array) -> list[Array]:
        return np.hsplit(parameters, [self.spread.rank + self.link.row_intercept.shape[1]])

    def variance_factor(self) -> Array:
        """The links' variances are the covariances' entries times its transpose."""
        return self.spread.outer(self.right) * self.spread.copies

    def terms(
        self,
        rows: Array,
        roots: Array,
        across: Array | None = None,
        down: tuple[Array, Array] | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Terms:
        """``across`` asks for the curvature's products; ``down`` for the slope's and for its."""
        spread, means = self.spread, rows[:, : self.spread.rank]
        covariances, down = spread.covariances(roots), down or (rows[:, :0], rows[:, :0])
        swept = expected_sweep(
            self.sweep,
            self.table,
            (self.link.left(rows), self.right),
            (covariances, self.variance_factor()),
            Products(self.right[:, : rows.shape[1]], down[0]),
            Products(self.right[:, :0] if across is None else across, down[1]),
            dtype,
        )
        own, row_sums = np.hsplit(swept.curvature.for_rows, [roots.shape[1]])
        costs, priors = self.prior(spread, spread.outer(means) + covariances)
        precisions, diagonal = own / spread.copies + priors, roots[:, spread.on_diagonal]
        gradients = swept.gradient.for_rows.astype(np.float64)
        gradients[:, : spread.rank] += spread.times(priors, means)
        values = swept.row_loss + costs - np.log(diagonal).sum(axis=1) - spread.rank / 2
        by_column = swept.gradient.for_columns, swept.curvature.for_columns
        return Terms(values, gradients, priors, precisions, row_sums, *by_column)

    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        rows, roots = self.split(parameters)
        terms = self.terms(rows, roots)
        return terms.values, np.hstack(
            [terms.gradients, self.spread.root_gradients(terms.precisions, roots)]
        )

    def hessians(self, parameters: Array) -> Array:
        rows, roots = self.split(parameters)
        size = rows.shape[1]
        dtype = np.float32 if self.is_large(size) and np.abs(self.right).max() < 1e3 else np.float64
        terms = self.terms(rows, roots, ExactBlocks(self.right[:, :size]).thin, dtype=dtype)
        hessians = np.zeros((len(rows), parameters.shape[1], parameters.shape[1]))
        priors = self.spread.symmetric(terms.priors)
        hessians[:, :size, :size] = hessians_from_pairs(terms.row_sums, size, priors)
        hessians[:, size:, size:] = self.spread.hessians(terms.precisions, roots)
        return hessians

    @np.errstate(all="ignore")
    def first_roots(self, rows: Array) -> Array:
        """Laplace's, but never so wide that an exponential's expectation could overflow."""
        spread = self.spread
        loadings = self.right[:, : spread.rank] / self.link.units[:, None]
        floor = spread.on_diagonal * (loadings**2).max(axis=0)[spread.first]
        narrow = np.full((len(rows), 1), 1e-6) * spread.on_diagonal
        return spread.best_roots(self.terms(rows, narrow).precisions + floor)

    def posteriors(self, start: Array, informative: Array) -> Array:
        """The other rows keep the prior mean."""
        parameters = np.hstack([start, self.first_roots(start)])
        parameters = self.solve(parameters, np.arange(len(start)))
        parameters[~informative, : self.spread.rank] = 0
        return parameters
