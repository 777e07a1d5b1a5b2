"""Each row's share of minus the ELBO, given the columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.table import Link, Table
from anypca._factors.row_newton import RowProblems
from anypca._factors.variational.covariance import CovarianceForm, Covariances
from anypca._factors.variational.priors import ScorePrior
from anypca._sweep.request import LinkVariance, Products
from anypca._types import Array


class Terms(NamedTuple):
    values: Array  # less half the log determinants of the covariances
    gradients: Array
    priors: Array  # the prior's precisions
    precisions: Array  # with the data's added
    blur: Array  # what the loadings' uncertainty adds to the precisions, in the loadings' form
    row_sums: Array  # the products that were asked for
    column_slopes: Array
    column_sums: Array


@dataclass(frozen=True)
class RowBounds(RowProblems):
    form: CovarianceForm
    prior: ScorePrior
    loadings: Covariances | None = None  # in the link's units; None if the loadings are known
    n_nodes: int = 12

    def variance(self, rows: Array, covariances: Array) -> LinkVariance:
        """w'Sw + tr(ST) + z'Tz, for scores of covariance S and loadings of covariance T."""
        form, moments = self.form, self.form.outer(self.right)
        if self.loadings is None:
            return LinkVariance(covariances, moments * form.copies, self.n_nodes)
        other, entries = self.loadings
        return LinkVariance(
            np.hstack([covariances, other.outer(rows)]),
            np.hstack(
                [(moments + other.converted(entries, form)) * form.copies, entries * other.copies]
            ),
            self.n_nodes,
        )

    def terms(
        self,
        rows: Array,
        covariances: Array,
        *,
        for_rows: Array | None = None,
        for_columns: tuple[Array, Array] | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Terms:
        """``for_rows`` asks for the curvature's products; ``for_columns`` for the slope's too."""
        form, means, variance = (
            self.form,
            rows[:, : self.form.rank],
            self.variance(rows, covariances),
        )
        for_slopes, for_curvatures = for_columns or (None, None)
        thin = variance.right if for_rows is None else np.hstack([variance.right, for_rows])
        swept = self.sweep(
            self.table,
            self.link.left(rows),
            self.right,
            gradient=Products(self.right[:, : rows.shape[1]], for_slopes),
            curvature=Products(thin, for_curvatures),
            dtype=dtype,
            variance=variance,
        )
        edges = [len(form.first), variance.right.shape[1]]
        own, blur, row_sums = np.hsplit(swept.curvature.for_rows, edges)
        costs, priors = self.prior(form, means, covariances)
        gradients = swept.gradient.for_rows.astype(np.float64)
        gradients[:, : form.rank] += form.times(priors, means)
        if self.loadings is not None:
            blur = blur / self.loadings.form.copies
            gradients[:, : form.rank] += self.loadings.form.times(blur, means)
        values, precisions = swept.row_loss + costs - form.rank / 2, own / form.copies + priors
        by_column = swept.gradient.for_columns, swept.curvature.for_columns
        return Terms(values, gradients, priors, precisions, blur, row_sums, *by_column)

    @np.errstate(all="ignore")
    def first_precisions(self, rows: Array) -> Array:
        """Laplace's, but never so low that an exponential's expectation could overflow."""
        form = self.form
        loadings = self.right[:, : form.rank] / self.link.units[:, None]
        floor = form.on_diagonal * (loadings**2).max(axis=0)[form.first]
        narrow = np.full((len(rows), 1), 1e-12) * form.on_diagonal
        return self.terms(rows, narrow, dtype=self._dtype(rows.shape[1])).precisions + floor


def link_of_means(table: Table, link: Link, variance: LinkVariance) -> Link:
    """Under a logarithm, half of a link's variance adds to the logarithm of the cell's mean."""
    logarithmic = table.per_column(lambda block: block.family._has_log_link())[:, None]
    if not logarithmic.any():
        return link
    return replace(
        link,
        offset_rows=np.hstack([link.offset_rows, np.asarray(variance.left) / 2]),
        offset_columns=np.hstack([link.offset_columns, np.asarray(variance.right) * logarithmic]),
    )
