"""Each row's share of minus the ELBO, and its best posterior given the columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from anypca._factors.row_newton import RowProblems
from anypca._factors.variational.covariance import CovarianceForm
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
    form: CovarianceForm
    prior: ScorePrior

    def split(self, parameters: Array) -> list[Array]:
        return np.hsplit(parameters, [self.form.rank + self.link.row_intercept.shape[1]])

    def variance_factor(self) -> Array:
        """The links' variances are the covariances' entries times its transpose."""
        return self.form.outer(self.right) * self.form.copies

    def terms(
        self,
        rows: Array,
        roots: Array,
        for_rows: Array | None = None,
        for_columns: tuple[Array, Array] | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Terms:
        """``for_rows`` asks for the curvature's products; ``for_columns`` for the slope's too."""
        form, means = self.form, rows[:, : self.form.rank]
        covariances = form.covariances(roots)
        for_columns = for_columns or (rows[:, :0], rows[:, :0])
        swept = expected_sweep(
            self.sweep,
            self.table,
            (self.link.left(rows), self.right),
            (covariances, self.variance_factor()),
            Products(self.right[:, : rows.shape[1]], for_columns[0]),
            Products(self.right[:, :0] if for_rows is None else for_rows, for_columns[1]),
            dtype,
        )
        own, row_sums = np.hsplit(swept.curvature.for_rows, [roots.shape[1]])
        costs, priors = self.prior(form, form.outer(means) + covariances)
        precisions, diagonal = own / form.copies + priors, roots[:, form.on_diagonal]
        gradients = swept.gradient.for_rows.astype(np.float64)
        gradients[:, : form.rank] += form.times(priors, means)
        values = swept.row_loss + costs - np.log(diagonal).sum(axis=1) - form.rank / 2
        by_column = swept.gradient.for_columns, swept.curvature.for_columns
        return Terms(values, gradients, priors, precisions, row_sums, *by_column)

    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        rows, roots = self.split(parameters)
        terms = self.terms(rows, roots)
        return terms.values, np.hstack(
            [terms.gradients, self.form.root_gradients(terms.precisions, roots)]
        )

    def hessians(self, parameters: Array) -> Array:
        rows, roots = self.split(parameters)
        size = rows.shape[1]
        dtype = np.float32 if self.is_large(size) and np.abs(self.right).max() < 1e3 else np.float64
        terms = self.terms(rows, roots, ExactBlocks(self.right[:, :size]).thin, dtype=dtype)
        hessians = np.zeros((len(rows), parameters.shape[1], parameters.shape[1]))
        priors = self.form.symmetric(terms.priors)
        hessians[:, :size, :size] = hessians_from_pairs(terms.row_sums, size, priors)
        hessians[:, size:, size:] = self.form.hessians(terms.precisions, roots)
        return hessians

    @np.errstate(all="ignore")
    def first_roots(self, rows: Array) -> Array:
        """Laplace's, but never so wide that an exponential's expectation could overflow."""
        form = self.form
        loadings = self.right[:, : form.rank] / self.link.units[:, None]
        floor = form.on_diagonal * (loadings**2).max(axis=0)[form.first]
        narrow = np.full((len(rows), 1), 1e-6) * form.on_diagonal
        return form.best_roots(self.terms(rows, narrow).precisions + floor)

    def posteriors(self, start: Array, informative: Array) -> Array:
        """The other rows keep the prior mean."""
        parameters = np.hstack([start, self.first_roots(start)])
        parameters = self.solve(parameters, np.arange(len(start)))
        parameters[~informative, : self.form.rank] = 0
        return parameters
