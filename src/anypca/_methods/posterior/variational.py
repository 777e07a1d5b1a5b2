"""The methods that give each row a normal posterior."""

from typing import Any, ClassVar

import numpy as np

from anypca._base.link_fit import LinkFit
from anypca._data.design import Rows
from anypca._data.numbers import refuse_beyond
from anypca._data.table import Table
from anypca._factors.variational import priors
from anypca._factors.variational.covariance import Diagonal, Full
from anypca._factors.variational.rows import RowBounds
from anypca._sweep.expected import expected_means
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data

_MOST_QUADRATURE_CELLS = 2_000_000
_MOST_COVARIANCE_NUMBERS = 10_000_000


class Variational(LinkFit):
    _accepts = "text, counts, yes/no answers, measurements and labels; sparse input, gaps"
    _fits_noise = True
    _form: ClassVar[type[Full | Diagonal]] = Full

    def _score_prior(self) -> priors.ScorePrior:
        return priors.normal

    def _check_size(self, table: Table, rank: int) -> None:
        name, slow = type(self).__name__, [b for b in table.blocks if not b.family._has_closed_form]
        if slow:
            cells = table.shape[0] * sum(len(block.columns) for block in slow)
            what = f"{slow[0].family} cells"
            refuse_beyond(name, cells, _MOST_QUADRATURE_CELLS, what, "family='poisson'")
        if self._form is Full:
            numbers, what = sum(table.shape) * rank**2, "for (rows + columns) x components squared"
            refuse_beyond(name, numbers, _MOST_COVARIANCE_NUMBERS, what, "ExponentialPCA")

    def _axes(self) -> Array:
        """The rotation from the scores that the posteriors are fitted in to the reported ones."""
        return np.eye(self._column_parameters().shape[1] - self._coefficients().shape[1])

    def _posteriors(self, sweep: Sweep, rows: Rows) -> tuple[RowBounds, Array]:
        axes, columns = self._axes(), self._column_parameters()
        columns[:, : len(axes)] = columns[:, : len(axes)] @ axes.T
        form = self._form(len(axes))
        right, prior = rows.link.right(columns), self._score_prior()
        bounds = RowBounds(sweep, rows.table, rows.link, right, form, prior)
        return bounds, bounds.posteriors(rows.start(len(axes)), rows.informative)

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        bounds, posteriors = self._posteriors(sweep, rows)
        parameters, rank = bounds.split(posteriors)[0], bounds.form.rank
        return np.hstack([parameters[:, :rank] @ self._axes(), parameters[:, rank:]])

    def _row_losses(self, sweep: Sweep, rows: Rows) -> Array:
        bounds, posteriors = self._posteriors(sweep, rows)
        return bounds.evaluate(posteriors)[0]

    def _fitted_means(self, sweep: Sweep, rows: Rows) -> Array:
        bounds, posteriors = self._posteriors(sweep, rows)
        parameters, roots = bounds.split(posteriors)
        variances = bounds.form.covariances(roots) @ bounds.variance_factor().T
        links = rows.link.left(parameters) @ bounds.right.T
        if rows.table.cell_offset is not None:
            links += rows.table.cell_offset
        self._warn_of_wild_means(links, rows.table)
        for block in rows.table.blocks:
            own = block.columns
            links[:, own] = expected_means(block.family, links[:, own], variances[:, own])
        return links

    def posterior_covariance(self, X: Data, *, offset: Any = None, covariates: Any = None) -> Array:
        """The uncertainty of `transform`'s scores, with the components taken as known.

        Returns
        -------
        ndarray of shape (rows, components, components)
        """
        rows = self._rows(X, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            bounds, posteriors = self._posteriors(sweep, rows)
        form, axes = bounds.form, self._axes()[:, : len(self.components_)]
        return axes.T @ form.symmetric(form.covariances(bounds.split(posteriors)[1])) @ axes
