"""Scoring rows by a normal approximation to their posteriors."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import block_diag

from anypca._base.link_fit import LinkFit
from anypca._data.design import Rows
from anypca._data.numbers import refuse_beyond
from anypca._data.table import Table
from anypca._factors.variational import priors
from anypca._factors.variational.covariance import Diagonal, Full
from anypca._factors.variational.row_posteriors import RowPosteriors, RowSolver
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data

_MOST_COVARIANCE_NUMBERS = 10_000_000


class PosteriorScores(LinkFit):
    """A row's scores are its posterior mean, and a cell's fitted mean is its posterior mean."""

    @abstractmethod
    def _axes(self) -> Array:
        """From the scores that the posteriors are fitted in to the reported ones."""

    @abstractmethod
    def _row_solver(self, sweep: Sweep, rows: Rows) -> RowSolver: ...

    def _fitted_columns(self) -> Array:
        """The columns' parameters, in the posteriors' axes."""
        axes = self._axes()
        loadings, coefficients = np.hsplit(self._column_parameters(), [axes.shape[1]])
        return np.hstack([loadings @ axes.T, coefficients])

    def _posteriors(
        self, sweep: Sweep, rows: Rows, start: Array | None = None
    ) -> tuple[RowSolver, RowPosteriors]:
        solver, axes = self._row_solver(sweep, rows), self._axes()
        start = rows.start(len(axes)) if start is None else turned(start, np.linalg.pinv(axes))
        return solver, solver.posteriors(start, rows.informative)

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        return turned(self._posteriors(sweep, rows, start)[1].parameters, self._axes())

    def _fitted_means(self, sweep: Sweep, rows: Rows) -> Array:
        solver, (parameters, precisions) = self._posteriors(sweep, rows)
        variance = solver.variance(parameters, solver.form.inverted(precisions)[0])
        links = rows.link.left(parameters) @ solver.right.T
        if rows.table.cell_offset is not None:
            links += rows.table.cell_offset
        self._warn_of_wild_means(links, rows.table)
        for block in (one for one in rows.table.blocks if not one.family._quadratic):
            own = block.columns
            variances = variance.left @ variance.right[own].T
            links[:, own] = block.family._expected_mean(links[:, own], variances)
        return links

    def _score_covariances(self, sweep: Sweep, rows: Rows) -> Array:
        """In the posteriors' axes."""
        solver, posteriors = self._posteriors(sweep, rows)
        return solver.form.symmetric(solver.form.inverted(posteriors.precisions)[0])

    def posterior_covariance(self, X: Data, *, offset: Any = None, covariates: Any = None) -> Array:
        """The uncertainty of `transform`'s scores, with the components' axes taken as known.

        Returns
        -------
        ndarray of shape (rows, components, components)
        """
        rows = self._rows(X, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            covariances = self._score_covariances(sweep, rows)
        axes = self._axes()[:, : len(self.components_)]
        return axes.T @ covariances @ axes


def turned(parameters: Array, axes: Array) -> Array:
    others = np.eye(parameters.shape[1] - len(axes))
    result = parameters @ block_diag(axes, others)
    result += 0.0  # never minus zero
    return result


class Variational(PosteriorScores):
    """The methods that integrate the scores out, and take the loadings as known."""

    _accepts = "text, counts, yes/no answers, measurements and labels; sparse input, gaps"
    _fits_noise = True
    _form: ClassVar[type[Full | Diagonal]] = Full

    def _score_prior(self) -> priors.ScorePrior:
        return priors.normal

    def _check_size(self, table: Table, rank: int) -> None:
        if self._form is Full:
            numbers, what = sum(table.shape) * rank**2, "for (rows + columns) x components squared"
            name = type(self).__name__
            refuse_beyond(name, numbers, _MOST_COVARIANCE_NUMBERS, what, "ExponentialPCA")

    def _axes(self) -> Array:
        return np.eye(self._column_parameters().shape[1] - self._coefficients().shape[1])

    def _row_solver(self, sweep: Sweep, rows: Rows) -> RowSolver:
        right, form = rows.link.right(self._fitted_columns()), self._form(len(self._axes()))
        return RowSolver(sweep, rows.table, rows.link, right, form, self._score_prior())

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        return super()._row_parameters(sweep, rows)  # a heavy-tailed prior has local minima

    def _row_losses(self, sweep: Sweep, rows: Rows) -> Array:
        solver, posteriors = self._posteriors(sweep, rows)
        return solver.at(posteriors).values
