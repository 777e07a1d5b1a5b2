"""Normal posteriors for all rows or all columns, and how the two sides meet in the links.

The loss is symmetric in the two, so each formula here serves both.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from anypca._data.table import Link, Table
from anypca._factors.covariance import CovarianceForm, PointMass
from anypca._sweep.request import LinkVariance
from anypca._types import Array

# Of the Gauss-Hermite rule. Where both sides are uncertain, a link is only roughly normal anyway.
_NODES, NODES_WITH_UNCERTAIN_LOADINGS = 12, 5


@dataclass(frozen=True)
class Side:
    means: Array  # the scores or the loadings; then intercepts or coefficients, which are certain
    form: CovarianceForm
    covariances: Array

    @classmethod
    def certain(cls, means: Array, rank: int) -> Self:
        return cls(means, PointMass.of_rank(rank), means[:, :0])

    @property
    def factors(self) -> Array:
        """The means of the scores, or of the loadings."""
        return self.means[:, : self.form.rank]

    @property
    def variances(self) -> Array:
        return self.form.diagonal(self.covariances)

    def moments(self, weights: Array) -> Array:
        """Returns the weighted sum of the factors' second moments, as a matrix."""
        gram = np.asarray(self.factors.T @ (weights[:, None] * self.factors))
        return gram + self.form.total(self.covariances, weights)

    def in_link(self, link: Link) -> Self:
        """Returns the columns as the link's right factor, in its units."""
        covariances = self.covariances * link.units[:, None] ** 2
        return replace(self, means=link.right(self.means), covariances=covariances)

    def thin(self, other_form: CovarianceForm, extra: Array | None = None) -> Array:
        """Returns what to multiply the curvature with, for the other side's `SideTerms`."""
        return side_by_side(other_form.outer(self.means), self.covariances, extra)


class SideTerms(NamedTuple):
    """The expected loss's slopes in one side's posteriors."""

    gradients: Array  # in the means
    precisions: Array  # twice the slopes in the covariances
    precisions_from_other_side: Array  # the part due to its uncertainty, in its form
    extra_sums: Array

    @classmethod
    def of(cls, side: Side, other_form: CovarianceForm, gradients: Array, sums: Array) -> Self:
        """``sums`` are the curvature's products with the other side's `Side.thin`."""
        own, both = side.form.n_entries, side.form.n_entries + other_form.n_entries
        from_means, from_other_side, extra_sums = sums[:, :own], sums[:, own:both], sums[:, both:]
        gradients = gradients.astype(np.float64, copy=False)
        if other_form.is_uncertain:
            gradients[:, : side.form.rank] += other_form.times(from_other_side, side.factors)
        precisions = from_means + other_form.converted(from_other_side, side.form)
        return cls(gradients, precisions, from_other_side, extra_sums)


def link_variance(rows: Side, columns: Side) -> LinkVariance | None:
    """Returns w'Sw + tr(ST) + z'Tz, for scores of covariance S and loadings of covariance T."""
    if not rows.form.n_entries:
        return None
    moments = rows.form.outer(columns.means) + columns.form.converted(
        columns.covariances, rows.form
    )
    return LinkVariance(
        side_by_side(rows.covariances, columns.form.outer(rows.means)),
        side_by_side(rows.form.for_traces(moments), columns.form.for_traces(columns.covariances)),
        NODES_WITH_UNCERTAIN_LOADINGS if columns.form.is_uncertain else _NODES,
    )


def link_of_means(table: Table, link: Link, variance: LinkVariance | None) -> Link:
    """Under a logarithm, half of a link's variance adds to the logarithm of the cell's mean."""
    logarithmic = table.per_column(lambda block: block.family._has_log_link())[:, None]
    if variance is None or not logarithmic.any():
        return link
    return replace(
        link,
        offset_rows=np.hstack([link.offset_rows, np.asarray(variance.left) / 2]),
        offset_columns=np.hstack([link.offset_columns, np.asarray(variance.right) * logarithmic]),
    )


def side_by_side(first: Array, *others: Array | None) -> Array:
    """Stacks the matrices, and copies nothing if only one has columns."""
    parts = [part for part in (first, *others) if part is not None and part.shape[1]] or [first]
    return parts[0] if len(parts) == 1 else np.hstack(parts)
