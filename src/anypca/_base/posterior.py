"""The methods that integrate the scores out, and take the loadings as known."""

from typing import Any, ClassVar

from anypca._base.link_model import LinkModel
from anypca._base.parameters import LinkParameters
from anypca._data.design import Rows
from anypca._data.numbers import refuse_beyond
from anypca._data.table import Table
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data

_MOST_COVARIANCE_NUMBERS = 10_000_000


class Variational(LinkModel, LinkParameters):
    _fits_noise = True
    _has_full_covariances: ClassVar[bool] = True

    def _check_size(self, table: Table, rank: int) -> None:
        if self._has_full_covariances:
            numbers, what = sum(table.shape) * rank**2, "for (rows + columns) x components squared"
            name = type(self).__name__
            refuse_beyond(name, numbers, _MOST_COVARIANCE_NUMBERS, what, "ExponentialPCA")

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        return super()._row_parameters(sweep, rows)  # a heavy-tailed prior has local minima

    def _row_losses(self, sweep: Sweep, rows: Rows) -> Array:
        """Returns each row's share of minus the ELBO."""
        posteriors = self._fitted.score_rows(rows, sweep)
        # Inverting a covariance turns the sign of its log determinant.
        entropies = posteriors.form.rank - posteriors.form.inverted(posteriors.covariances)[1]
        return self._fitted.row_problems(rows, sweep).evaluate(posteriors).values - entropies

    def posterior_covariance(self, X: Data, *, offset: Any = None, covariates: Any = None) -> Array:
        """The uncertainty of `transform`'s scores, with the components' axes taken as known.

        Returns
        -------
        ndarray of shape (rows, components, components)
        """
        rows = self._rows(X, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            posteriors = self._fitted.score_rows(rows, sweep)
        axes = self._fitted.scoring.axes[:, : len(self.components_)]
        return axes.T @ posteriors.form.symmetric(posteriors.covariances) @ axes
