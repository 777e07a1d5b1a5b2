"""What the two dense fits with free scores share: a ridge or a learnt prior, and imputing."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from anypca._base.gaps import filled, find_gaps
from anypca._base.link_fit import Prepared
from anypca._base.method import ZeroComponentsWarning
from anypca._base.parameters import AUTO_OR_AMOUNT, Rule, is_count
from anypca._base.posterior import PosteriorScores
from anypca._base.scoring import FreeScores
from anypca._data.choose_family import settle
from anypca._data.design import Rows
from anypca._data.ranges import Ranges
from anypca._data.source import any_source
from anypca._data.table import Table
from anypca._data.text.documents import as_documents, is_text
from anypca._factors.checkpoint import Checkpoint
from anypca._factors.learnt.bound import N_NODES
from anypca._factors.learnt.fit import LearntFit
from anypca._factors.learnt.loadings import LoadingPosteriors
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.predictive import NormalRows, column_noise
from anypca._factors.row_newton import RowModes
from anypca._factors.variational import priors
from anypca._factors.variational.row_posteriors import RowSolver
from anypca._factors.variational.rows import link_of_means
from anypca._notice import notify, some
from anypca._numerics.loop import Limits
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data
from anypca.families import Family, Gaussian

_LEAST_TOTAL_BESIDE_GAPS = 10
_ROWS_FOR_A_MEDIAN = 20_000
_CELLS_AT_ONCE = 1 << 22


class RidgeOrLearnt(PosteriorScores, FreeScores):
    """Under a ridge a row's scores are its mode, and under a learnt prior its posterior mean."""

    _own_rules: ClassVar[dict[str, Rule]] = {"alpha": AUTO_OR_AMOUNT}

    alpha: float | str
    rotation: str | None
    tol: float | str
    _loadings: LoadingPosteriors | None = None  # None after a ridge fit
    _ranges: Ranges | None = None  # None in a model from a file of version 1

    @property
    def n_components_(self) -> int:
        return int(self.components_.any(axis=1).sum())

    @property
    def _learns_prior(self) -> bool:
        return isinstance(self.alpha, str)

    def _with_noise(self, table: Table, weights: Array, rank: int) -> list[Family]:
        """A noise that is to be learnt starts at the data's variance, which is then their unit."""
        families = table.families
        for place in self._noisy_blocks(table) if self._learns_prior else []:
            if families[place] == Gaussian():
                each: Any = settle(Gaussian("per_column"), table.blocks[place].cells, weights)
                varying = each.variance[each.variance != 1]  # which a constant column is given
                families[place] = Gaussian(float(varying.mean()) if len(varying) else 1.0)
        return families

    def _limits(self, shape: tuple[int, int], started: float) -> Limits:
        """Nothing visible changes along the bound's flat directions, so "auto" stops sooner."""
        limits = super()._limits(shape, started)
        if not (self._learns_prior and isinstance(self.tol, str)) or math.prod(shape) < 10_000:
            return limits
        return replace(limits, tol=min(1000 * limits.tol, max(10 * limits.tol, 1e-4)))

    def _learnt_solution(
        self, problem: FitProblem, n_starts: int, checkpoint: Checkpoint | None = None
    ) -> Solution:
        fit = LearntFit(problem, self._noisy_blocks(problem.null_model.rows.table))
        return fit.solve(n_starts, checkpoint, rotate=self.rotation == "varimax")

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        super()._keep(prepared, solution)
        self._loadings = solution.loading_posteriors
        table, weights = prepared.table, prepared.weights
        self._ranges = Ranges.of(
            table if weights.all() else table.take_rows(np.flatnonzero(weights))
        )

    def _keep_first(self, rank: int) -> None:
        """Drop later components, which must be zero."""
        assert self._loadings is not None
        self._loadings = replace(self._loadings, axes=self._loadings.axes[:, :rank])
        self._prior, self.n_components = self._loadings.row_prior, rank
        self.components_ = self.components_[:rank]
        self.explained_deviance_ratio_ = self.explained_deviance_ratio_[:rank]

    def _warn_of_zero_components(self, condition: str = "") -> None:
        if self._loadings is None:
            super()._warn_of_zero_components(condition)
        elif surplus := len(self.components_) - self.n_components_:
            notify(
                f"{surplus} of the {len(self.components_)} components are zero: the data support "
                f"{self.n_components_ or 'none'}. A numeric alpha, such as alpha=2, fits them all.",
                ZeroComponentsWarning,
            )

    def _axes(self) -> Array:
        return np.eye(len(self.components_)) if self._loadings is None else self._loadings.axes

    def _row_solver(self, sweep: Sweep, rows: Rows) -> RowSolver:
        kept = self._loadings
        assert kept is not None
        right = rows.link.right(self._fitted_columns())
        return RowSolver(
            sweep, rows.table, rows.link, right, kept.row_form, priors.normal, kept.spread, N_NODES
        )

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        scoring = FreeScores if self._loadings is None else PosteriorScores
        return scoring._row_parameters(self, sweep, rows, start)

    def _fitted_means(self, sweep: Sweep, rows: Rows) -> Array:
        scoring = FreeScores if self._loadings is None else PosteriorScores
        return scoring._fitted_means(self, sweep, rows)

    def _row_losses(self, sweep: Sweep, rows: Rows) -> Array:
        return self._scores_and_losses(sweep, rows)[1]

    def _scores_and_losses(self, sweep: Sweep, rows: Rows) -> tuple[Array, Array]:
        if self._loadings is None:
            parameters, link = self._row_parameters(sweep, rows), rows.link
        else:
            solver, (parameters, precisions) = self._posteriors(sweep, rows)
            variance = solver.variance(parameters, solver.form.inverted(precisions)[0])
            link = link_of_means(rows.table, rows.link, variance)
        axes = self._axes()
        losses = sweep(
            rows.table, link.left(parameters), link.right(self._fitted_columns())
        ).row_loss
        return parameters[:, : len(axes)] @ axes + 0.0, losses

    def _normal_rows(self, sweep: Sweep, rows: Rows) -> NormalRows:
        """With the whole Hessians, even where the fit kept their diagonals alone."""
        right = rows.link.right(self._fitted_columns())
        if self._loadings is None:
            means = self._row_parameters(sweep, rows)
            problems = RowModes(sweep, rows.table, rows.link, right, self._prior)
            return NormalRows(rows, right, means, problems.hessians(means))
        solver, posteriors = self._posteriors(sweep, rows)
        found = solver.at(posteriors)
        hessians = solver.hessians(posteriors, found.implied, found.ridges)
        return NormalRows(rows, right, posteriors.parameters, hessians)

    def _score_covariances(self, sweep: Sweep, rows: Rows) -> Array:
        rank = len(self._axes())
        return np.linalg.inv(self._normal_rows(sweep, rows).hessians)[:, :rank, :rank]

    def impute(
        self,
        X: Data,
        *,
        n_draws: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> Any:
        """Fill the gaps of X, and change nothing else.

        A filled value is one that its column could hold: a label, a whole number where all the
        training values were whole, and within their range. `reconstruct` gives the plain means.

        Parameters
        ----------
        n_draws : int, optional
            For multiple imputation: give this many tables, whose gaps are drawn from the posterior
            predictive distribution. Without it, each gap gets its best prediction.
        random_state : int, RandomState or None
            Seeds the draws.

        Returns
        -------
        A table of the type of X, or a list of ``n_draws`` of them.
        """
        if n_draws is not None and not is_count(n_draws):
            raise ValueError(
                f"n_draws must be None or a whole number of 1 or more; got {n_draws!r}."
            )
        if is_text(as_documents(X, fitted_on_text=False)):
            raise ValueError("Documents have no gaps to fill: a word that is absent counts as 0.")
        source = self._read_input(any_source(X, refuser="impute"))
        rows, gaps = self._design.prepare(source, offset, covariates), find_gaps(source)
        self._check_gaps(rows.table, gaps[1], draws=n_draws is not None)
        random = np.random.default_rng(check_random_state(random_state).randint(2**31))
        values = np.empty(
            (n_draws or 1, len(gaps[0])), object if self._design.columns.labels else float
        )
        with open_sweep(self.n_jobs) as sweep:
            for number, own, found in self._fills(sweep, rows, gaps, n_draws, random):
                values[number, own] = found
        tables = [filled(X, *gaps, own) for own in values]
        return tables if n_draws else tables[0]

    def _check_gaps(self, table: Table, inputs: Array, *, draws: bool) -> None:
        unknown = self._noisy_blocks(table) if draws and self._loadings is None else []
        if any(table.families[place] == Gaussian() for place in unknown):
            raise ValueError(
                "A ridge fit does not learn the Gaussian noise, which draws need. Fit with "
                "alpha='auto', or give the variance: family=Gaussian(variance)."
            )
        if self._ranges is not None:
            unseen = self._design.columns.inputs[self._ranges.lowest > self._ranges.highest]
            if len(unseen := np.intersect1d(unseen, inputs)):
                notify(
                    f"The fit saw no value of {some([self._names()[place] for place in unseen])}, "
                    "so what is filled in there is only typical of the other columns."
                )

    def _size_factor_choice(self, table: Table) -> str | None:
        """A free size needs counts to fix it, or it would fill a row of zeros with zeros alone."""
        if self.size_factor != "auto" or not self._learns_prior:
            return self.size_factor
        if not (table.observed() < (n_rows := table.shape[0])).any():
            return "auto"
        totals = table.take_rows(slice(0, n_rows, 1 + n_rows // _ROWS_FOR_A_MEDIAN)).row_totals()
        return None if np.median(totals) < _LEAST_TOTAL_BESIDE_GAPS else "auto"

    def _fills(
        self,
        sweep: Sweep,
        rows: Rows,
        gaps: tuple[Array, Array],
        n_draws: int | None,
        random: np.random.Generator,
    ) -> Iterator[tuple[int, slice, Array]]:
        """Each table's values for a run of gaps. Only rows that have gaps are scored."""
        design, ranges = self._design, self._ranges or Ranges.of(rows.table)
        gappy, height = np.unique(gaps[0]), max(1, _CELLS_AT_ONCE // rows.table.shape[1])
        seeds = random.integers(2**63, size=n_draws or 0)  # a table's rows share their loadings
        for first in range(0, len(gappy), height):
            chosen = gappy[first : first + height]
            own = slice(*np.searchsorted(gaps[0], [chosen[0], chosen[-1] + 1]))
            places = np.searchsorted(chosen, gaps[0][own]), gaps[1][own]
            if n_draws is None:
                tables: Any = [self._fitted_means(sweep, rows.take(chosen))]
            else:
                normal = self._normal_rows(sweep, rows.take(chosen))
                tables = (normal.draw(column_noise(self._loadings, seed), random) for seed in seeds)
            for number, cells in enumerate(tables):
                yield (
                    number,
                    own,
                    design.columns.values_at(cells, *places, ranges, design.size_factor.shares),
                )

    def _fitted_state(self) -> dict[str, Any]:
        parts = {"loading_posteriors": self._loadings, "ranges": self._ranges}
        return super()._fitted_state() | {key: own and own.state() for key, own in parts.items()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._loadings = (own := state["loading_posteriors"]) and LoadingPosteriors(**own)
        self._ranges = (own := state["ranges"]) and Ranges(**own)
        if self._loadings is not None:
            self._loadings.check(*self.components_.shape)
        if self._ranges and any(np.shape(one) != self.intercept_.shape for one in own.values()):
            raise ValueError("The ranges do not match the columns.")
