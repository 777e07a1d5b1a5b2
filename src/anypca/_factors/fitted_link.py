"""A fitted link model: all that it takes to score rows and to predict their cells."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anypca._data.damping import Damping
from anypca._data.design import Design, Rows
from anypca._data.table import Link, Table
from anypca._factors.null_model import Solution
from anypca._factors.plan.sampling import obstacle_in_cells
from anypca._factors.row_newton import RowPosteriors
from anypca._factors.sampled.scoring import SampledRows
from anypca._factors.score_priors import RowPrior
from anypca._factors.scoring import Projection, Scoring
from anypca._factors.side import Side, link_of_means, link_variance
from anypca._saved import Saved
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array


@dataclass(frozen=True)
class FittedLink(Saved):
    """link = offset + size factor + intercept + covariates' effect + scores @ components."""

    design: Design
    components: Array
    intercept: Array
    covariate_coefficients: Array
    scoring: Scoring
    damping: Damping | None = None  # of the counts that the scores are fitted to

    @classmethod
    def of(cls, design: Design, solution: Solution) -> Self:
        coefficients = solution.coefficients[:, : design.covariates.n_fitted_terms]
        return cls(
            design.with_families(solution.families),
            np.ascontiguousarray(solution.loadings.T),
            coefficients[:, 0].copy(),
            np.ascontiguousarray(coefficients[:, 1:].T),
            solution.scoring,
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"design": Design, "scoring": Scoring}
        state = state | {"damping": state["damping"] and Damping(**state["damping"])}
        return cls(**state | {key: part.from_state(state[key]) for key, part in parts.items()})

    def undamped(self, damping: Damping | None) -> Self:
        """Returns the model of the counts as they are, from that of the damped ones."""
        return replace(self._times(damping.ratios), damping=damping) if damping else self

    def damped(self) -> Self:
        """Returns the model that was fitted, and that scores rows."""
        return replace(self._times(1 / self.damping.ratios), damping=None) if self.damping else self

    def _times(self, ratios: Array) -> Self:
        intercept = self.intercept + np.log(ratios)
        return replace(self, design=self.design.times(ratios), intercept=intercept)

    def damped_rows(self, rows: Rows) -> Rows:
        damping = self.damping
        return self.design.sized(damping.table(rows.table), rows.link) if damping else rows

    def check(self, n_features: int) -> None:
        """Raises ValueError unless the parts hang together, as they may not in a damaged file."""
        design, scoring = self.design, self.scoring
        # Before any work, since these two counts set how much there is.
        if design.columns.inputs[-1] + 1 != n_features or (
            design.covariates.n_columns > len(self.covariate_coefficients)
        ):
            raise ValueError("The design does not match the columns.")
        n_columns, rank = len(design.columns.inputs), len(scoring.axes)
        parts: list[tuple[Array, tuple[int, ...]]] = [
            (self.covariate_coefficients, (design.covariates.n_fitted_terms - 1, n_columns)),
            (self.fitted_columns, (n_columns, rank + self.coefficients.shape[1])),
        ]
        if isinstance(scoring.prior, RowPrior):
            parts.append((scoring.prior.precision, (rank, rank)))
        if scoring.loading_covariances is not None:
            n_entries = scoring.forms[1].of_rank(rank).n_entries
            parts.append((scoring.loading_covariances, (n_columns, n_entries)))
        if self.damping:
            parts.append((np.log(self.damping.ratios), (n_columns,)))
        if projection := scoring.projection:
            normal = projection.normal
            parts += [(normal.mean, (n_columns,)), (normal.units, (n_columns,))]
            parts += [(normal.covariance, (n_columns,) * 2), (projection.matrix, (n_columns, rank))]
        if not 0 <= scoring.n_weak <= rank or any(
            part.shape != shape or not np.isfinite(part).all() for part, shape in parts
        ):
            raise ValueError("The components do not match the columns.")

    @property
    def n_live(self) -> int:
        """The number of components that are not zero."""
        return int(self.components.any(axis=1).sum())

    @property
    def n_strong(self) -> int:
        """The number of those that stand out from the noise. They come first."""
        return max(self.n_live - self.scoring.n_weak, 0)

    @property
    def chosen_ridge(self) -> float | None:
        """The ridge, if hidden cells chose it. Only then has each column one of its own."""
        is_chosen = not self.scoring.is_uncertain and self.design.first_units is not None
        return self.scoring.precision if is_chosen else None

    def strong(self) -> Self:
        return self.first(self.n_strong) if self.scoring.n_weak else self

    def first(self, rank: int) -> Self:
        """Drops the later components, which must be weak or zero."""
        scoring = self.scoring.with_fewer_weak(max(rank - self.n_strong, 0))
        scoring = replace(scoring, axes=scoring.axes[:, :rank])
        return replace(self, components=self.components[:rank], scoring=scoring)

    @property
    def coefficients(self) -> Array:
        fitted = np.column_stack([self.intercept, self.covariate_coefficients.T])
        return self.design.covariates.with_new_levels(fitted)

    def parameters(self, components: Array) -> Array:
        """Returns each column's loadings on these and its coefficients, in its own unit."""
        return np.hstack([components.T, self.coefficients]) / self.design.units[:, None]

    @property
    def fitted_columns(self) -> Array:
        """The columns' parameters in the axes of the fit."""
        return self.parameters(self.scoring.axes @ self.components)

    def columns(self, link: Link) -> Side:
        """Returns their posteriors, as the link's right factor."""
        right, covariances = link.right(self.fitted_columns), self.scoring.loading_covariances
        form = self.scoring.forms[1].of_rank(len(self.scoring.axes))
        return Side(right, form, right[:, :0] if covariances is None else covariances)

    def row_problems(self, rows: Rows, sweep: Sweep) -> RowPosteriors:
        scoring, columns = self.scoring, self.columns(rows.link)
        form = scoring.forms[0].of_rank(len(scoring.axes))
        table, link, is_rough = rows.table, rows.link, scoring.is_sampled
        return RowPosteriors(sweep, table, link, columns, scoring.prior, form, is_rough=is_rough)

    def score_rows(self, rows: Rows, sweep: Sweep, start: Array | None = None) -> Side:
        """Returns the posteriors in the fit's axes. A ``start``, in the reported, saves time."""
        rank = len(self.scoring.axes)
        if self.damping:
            posteriors = self.damped().score_rows(self.damped_rows(rows), sweep, start)
            return self.at_totals(posteriors, rows, sweep)
        if projection := self._projection(rows):
            scores, form = rows.table.map_dense(projection.scores), self.scoring.forms[0]
            shrunk = (projection.matrix * self._slopes(projection)).sum(axis=0)
            return Side(scores, form.of_rank(rank), np.tile(1 - shrunk, (len(scores), 1)))
        if not self.scoring.is_uncertain and (modes := self._sampled(rows, sweep)) is not None:
            return Side.certain(modes, rank)
        return self.row_problems(rows, sweep).posteriors(self._start(rows, start), rows.informative)

    def _start(self, rows: Rows, start: Array | None) -> Array:
        return (
            rows.start(len(self.scoring.axes)) if start is None else self.scoring.as_fitted(start)
        )

    def at_totals(self, posteriors: Side, rows: Rows, sweep: Sweep) -> Side:
        """Moves damped rows' intercepts, so that their means add up to their counts."""
        if not self.damping:
            return posteriors
        parameters, right = posteriors.means.copy(), self.columns(rows.link).means
        ones = Products(np.ones((len(right), 1)))
        swept = sweep(rows.table, rows.link.left(parameters), right, curvature=ones)
        totals, fitted = rows.table.row_totals(), np.asarray(swept.curvature.for_rows)[:, 0]
        parameters[totals > 0, -1] += np.log(totals[totals > 0] / fitted[totals > 0])
        return replace(posteriors, means=parameters)

    def _projection(self, rows: Rows) -> Projection | None:
        has_offset = rows.link.offset_rows.shape[1] or rows.table.cell_offset is not None
        return None if has_offset else self.scoring.projection

    def _slopes(self, projection: Projection) -> Array:
        """Returns those of the columns' means in the scores. A level's link is a logarithm."""
        shares = np.where(self.design.columns.is_level, projection.normal.mean, 1)
        return (self.scoring.axes @ self.components * shares).T

    def row_parameters(self, rows: Rows, sweep: Sweep, start: Array | None = None) -> Array:
        """Returns each row's reported scores, then its free intercept if it has one."""
        if self.damping:
            return self.damped().row_parameters(self.damped_rows(rows), sweep, start)
        if projection := self._projection(rows):
            means = rows.table.map_dense(projection.scores)
        elif (sampled := self._sampled(rows, sweep)) is not None:
            means = sampled
        else:
            means = self.row_problems(rows, sweep).solve(self._start(rows, start), rows.informative)
        return self.scoring.reported(means)

    def samples_cells(self, table: Table) -> bool:
        """Rows with full covariances are too short to be scored from samples of their cells."""
        is_wide = not self.scoring.forms[0].follows_turns
        return self.scoring.is_sampled and is_wide and not obstacle_in_cells(table)

    def _sampled(self, rows: Rows, sweep: Sweep) -> Array | None:
        """Returns the rows' means from samples of their cells, after a fit that took samples.

        They take no start, so that `fit_transform` gives just what `transform` does.
        """
        rank = len(self.scoring.axes)
        if not rank or not self.samples_cells(rows.table):
            return None
        columns, means = self.columns(rows.link), self.design.column_means
        problems = SampledRows.of(sweep, rows, columns, self.scoring.precision, means)
        return problems.solve(rows.start(rank), rows.informative)

    def means(self, rows: Rows, sweep: Sweep) -> Array:
        """Returns each cell's posterior mean, the missing ones included."""
        if projection := self._projection(rows):
            return self._projected_means(projection, rows.table.dense())
        posteriors, columns = self.score_rows(rows, sweep), self.columns(rows.link)
        links = rows.links(rows.link.left(posteriors.means), columns.means)
        if (variance := link_variance(posteriors, columns)) is None:
            return self.design.columns.means(links)
        for block in rows.table.blocks:
            if not block.family._quadratic:
                variances = variance.left @ variance.right[block.columns].T
                links[:, block.columns] = block.family._expected_mean(
                    links[:, block.columns], variances
                )
        return links

    def _projected_means(self, projection: Projection, values: Array) -> Array:
        """A gap is predicted from the whole covariance, and not from the components alone."""
        completed, inputs = projection.normal.completed(values), self.design.columns.inputs
        means = np.tile(self.intercept, (len(values), 1))
        levels = np.flatnonzero(self.design.columns.is_level)
        means[:, levels] = projection.normal.mean[levels]
        means += projection.scores(completed) @ self._slopes(projection).T
        means = np.where(np.isnan(values), completed, means)
        shares = means[:, levels].clip(1e-6)
        means[:, levels] = shares / (shares @ (inputs[levels, None] == inputs[levels]))
        return means

    def losses(self, rows: Rows, posteriors: Side, sweep: Sweep) -> Array:
        """Returns each row's loss at its cells' posterior means."""
        variance = link_variance(posteriors, self.columns(rows.link))
        link = link_of_means(rows.table, rows.link, variance)
        left, right = link.left(posteriors.means), link.right(self.fitted_columns)
        return sweep(rows.table, left, right).row_loss
