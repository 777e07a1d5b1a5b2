"""What a model keeps of the loadings' posteriors, beside their means."""

from dataclasses import dataclass

import numpy as np

from anypca._factors.row_newton import RowPrior
from anypca._factors.variational.covariance import CovarianceForm, Covariances, Diagonal, Full
from anypca._saved import Saved
from anypca._types import Array


@dataclass(frozen=True)
class LoadingPosteriors(Saved):
    """They are held in the axes of the fit, in which the scores' prior is standard normal."""

    axes: Array  # kept x all components: from those scores to the reported ones
    covariances: Array  # each column's variances, or its lower triangle, in the link's units
    full_rows: bool  # whether a row's posterior has correlations
    _saved = "axes", "covariances", "full_rows"

    @property
    def row_form(self) -> CovarianceForm:
        return (Full if self.full_rows else Diagonal)(len(self.axes))

    @property
    def row_prior(self) -> RowPrior:
        """On the reported scores."""
        return RowPrior(np.linalg.pinv(self.axes.T @ self.axes))

    @property
    def spread(self) -> Covariances:
        rank = len(self.axes)
        form = Diagonal(rank) if self.covariances.shape[1] == rank else Full(rank)
        return Covariances(form, self.covariances)

    def check(self, rank: int, n_columns: int) -> None:
        wanted = (len(self.axes), rank), (n_columns, len(self.spread.form.first))
        if (self.axes.shape, self.covariances.shape) != wanted or not all(
            np.isfinite(one).all() for one in (self.axes, self.covariances)
        ):
            raise ValueError("The loadings' posteriors do not match the components.")
