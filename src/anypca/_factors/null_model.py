"""The model without components, from which every fit starts and by which it is judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logsumexp

from anypca._data.covariates import whitening
from anypca._data.design import Design, Rows
from anypca._data.table import Link, Table
from anypca._factors.dispersion import DispersionFit
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.map_stepper import MapStepper
from anypca._factors.plan.sizes import is_large, sweep_dtype
from anypca._factors.priors import Flat
from anypca._factors.score_priors import RowPrior
from anypca._factors.scoring import Scoring
from anypca._numerics.loop import Limits, Report, Trace, iterate
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family

_NULL_ITERATIONS = 100


@dataclass(frozen=True, kw_only=True)
class Solution:
    """Loadings and coefficients are in the link's own units and on the covariates' own scale."""

    row_parameters: Array
    loadings: Array
    coefficients: Array
    families: list[Family]  # with the estimated dispersions
    explained_deviance: Array
    trace: Trace
    order: Array  # each component's place in the solver's parameters
    scoring: Scoring
    used: Array = field(default_factory=lambda: np.zeros(0, int))  # the rows of row_parameters
    sparsity: Array = field(default_factory=lambda: np.zeros(0))  # a penalty's weights
    score_moments: Array | None = None  # the scores' mean products, which outlast the rows

    def with_moments(self, weights: Array) -> "Solution":
        scores = self.row_parameters[:, : self.loadings.shape[1]]
        return replace(self, score_moments=scores.T @ (weights[:, None] * scores) / weights.sum())

    def of_a_sample(self) -> "Solution":
        """Returns it marked as such, and without its rows, whose places are in the sample."""
        scoring, rows = replace(self.scoring, is_sampled=True), self.row_parameters[:0]
        return replace(self, scoring=scoring, row_parameters=rows, used=self.used[:0])


class NullModel:
    """Takes informative rows of positive weight only.

    Solvers see the covariates whitened, which makes their coefficients well conditioned.
    ``estimated_blocks`` are the table's blocks whose families' parameters are left to the fit.
    ``is_solved`` says that the intercepts which match the column means are the best ones.
    """

    def __init__(
        self,
        sweep: Sweep,
        design: Design,
        rows: Rows,
        weights: Array,
        limits: Limits,
        estimated_blocks: list[int],
        *,
        is_solved: bool = False,
    ) -> None:
        self.design, self.rows, self.weights, self.limits = design, rows, weights, limits
        self.whitening, table = whitening(rows.link.covariates, weights), rows.table
        self.estimated_blocks = estimated_blocks
        self.dispersions = DispersionFit(table, weights, estimated_blocks, design.free_columns)
        likelihood = likelihood_of(sweep, design, rows, weights)
        self._likelihood = replace(
            likelihood,
            link=replace(rows.link, covariates=rows.link.covariates @ self.whitening),
            highest_dtype=likelihood.dtype,
        )
        self._least_value = -math.inf  # it moves with a dispersion
        if not estimated_blocks:
            self._least_value = likelihood.constant + float(weights @ table.saturated_losses())
        start = Factors(rows.intercepts, self._first_coefficients(), 0)
        # So they are for plain Poisson counts, which spares a large table its iterations.
        has_offset = rows.link.offset_rows.size or table.cell_offset is not None
        if is_large(table.shape) and table.families == ["poisson"] and not has_offset:
            is_solved |= rows.link.covariates.shape[1] == 1 and not len(
                table.blocks[0].cells.missing()[0]
            )
        if is_solved:
            self.factors, self.value = start, self._likelihood.value(start)
        else:
            self._fit(start, self.dispersions)

    def _first_coefficients(self) -> Array:
        """Matches the intercepts to the column means, which is exact for plain Poisson counts."""
        table, link, means = self.rows.table, self._likelihood.link, self.design.column_means
        shares = self.weights / self.weights.sum()
        intercepts = table.per_column(lambda block: block.family._finite_link(means[block.columns]))
        logarithmic = table.per_column(lambda block: block.family._has_log_link()) > 0
        by_row = np.hstack([self.rows.intercepts, link.offset_rows])
        by_column = np.hstack([link.row_intercept * link.units[:, None], link.offset_columns])
        typical = logsumexp(by_row, axis=0, b=shares[:, None]) if by_row.size else np.zeros(0)
        intercepts -= np.where(logarithmic, by_column @ typical, by_column @ (shares @ by_row))
        if table.cell_offset is not None:
            intercepts -= shares.astype(table.cell_offset.dtype) @ table.cell_offset
        return np.outer(intercepts / link.units, np.eye(1, link.covariates.shape[1]))

    def _fit(self, start: Factors, dispersions: DispersionFit | None) -> None:
        stepper = MapStepper(self._likelihood, Flat(), start, dispersions)
        # Its own progress is the gain scale, as there is no simpler model to compare with.
        limits = Limits(_NULL_ITERATIONS, (self.limits.tol or 1e-6) / 10, self.limits.deadline)
        first = stepper.value
        iterate(stepper, limits, lambda value: first - value)
        self.factors, self.value = stepper.point.parameters, stepper.value

    def likelihood(self) -> Likelihood:
        """Returns a copy for one fit, at this model's dispersions."""
        return replace(self._likelihood, highest_dtype=np.float64)

    def take_cells(self, table: Table) -> None:
        """Takes them in place of the sample of them on which it was fitted."""
        self.rows = replace(self.rows, table=table)
        self._likelihood.table = table.with_families(self._likelihood.table.families)

    def of_rows(self, chosen: Array, limits: Limits) -> "NullModel":
        """Returns the null model of some of the rows, at these dispersions."""
        rows = replace(self.rows, table=self._likelihood.table).take(chosen)
        return NullModel(
            self._likelihood.sweep, self.design, rows, self.weights[chosen], limits, []
        )

    def gain_scale(self, value: float) -> float:
        """Returns the gain over the intercepts, or what is left to gain if that is less.

        One dominant component would otherwise make the others' gains look negligible.
        """
        return min(abs(self.value - value), abs(value - self._least_value))

    def column_parameters(self, loadings: Array, coefficients: Array) -> Array:
        """Returns an earlier solution's columns, on this fit's scale."""
        link, free = self._likelihood.link, self.design.free_columns
        columns = np.hstack([0 * loadings, self.factors.columns])
        terms = np.linalg.lstsq(link.covariates, self.rows.link.covariates, rcond=None)[0]
        columns[free] = (np.hstack([loadings, coefficients @ terms.T]) / link.units[:, None])[free]
        return columns

    def centre_row_intercepts(self, factors: Factors) -> None:
        """Free row intercepts can trade a shift with the columns'. Keep them near log(total)."""
        link, shares = self._likelihood.link, self.weights / self.weights.sum()
        shift = (link.covariates.T * shares) @ (factors.intercepts - self.rows.intercepts)
        factors.intercepts[:] -= link.covariates @ shift
        factors.coefficients[:] += link.row_intercept @ shift.T

    def solution(
        self,
        likelihood: Likelihood,
        factors: Factors,
        trace: Trace,
        *,
        row_prior: RowPrior | None = None,
        sort: bool = True,
        fitted_link: Link | None = None,
    ) -> Solution:
        """Returns the factors as they are reported, for scoring by the mode under ``row_prior``.

        ``sort`` puts the components in the order of the deviance that they explain.
        ``fitted_link`` gives the fitted means, if the likelihood's own link does not.
        """
        if self.estimated_blocks or likelihood.table.families != self._likelihood.table.families:
            # Deviances can be compared only at the same dispersion.
            self._likelihood.table = likelihood.table
            self._likelihood.constant = likelihood.constant
            self._fit(self.factors, None)
        fitted = replace(likelihood, link=fitted_link or likelihood.link)
        explained, order = self._explained_deviance(fitted, factors), np.arange(factors.rank)
        if sort:
            order = np.lexsort([~factors.loadings.any(axis=0), -explained])
        factors, units = factors.take(order), likelihood.link.units[:, None]
        prior = row_prior or RowPrior(np.eye(factors.rank))
        pull = None if prior.pull is None else self.whitening @ prior.pull[:, order]
        prior = RowPrior(prior.precision[np.ix_(order, order)], pull)
        return Solution(
            row_parameters=factors.rows,
            loadings=factors.loadings * units,
            coefficients=factors.coefficients * units @ self.whitening.T,
            families=likelihood.table.families,
            explained_deviance=explained[order],
            trace=trace,
            order=order,
            scoring=Scoring(prior, np.eye(factors.rank)),
        )

    def _explained_deviance(self, likelihood: Likelihood, factors: Factors) -> Array:
        """Share out 1 - deviance / null deviance among the components.

        Fits of different rank are not nested, so components cannot be added one at a time. Each
        gets its part of the loss's fall along the straight path from the null link to the fitted
        one, by the trapezoid rule. That is exact for Gaussian data and counts nothing twice where
        components correlate. The intercepts get no part, since both ends are stationary in them.
        """
        thin = Products(for_rows=factors.loadings * likelihood.link.units[:, None])
        losses, parts = [], np.zeros(factors.rank)
        for end, link in ((self.factors, self._likelihood.link), (factors, likelihood.link)):
            swept = replace(likelihood, link=link).swept(end, gradient=thin)
            losses.append(self.weights @ swept.row_loss)
            parts -= self.weights @ (factors.scores * swept.gradient.for_rows)
        parts, gain = np.maximum(parts, 0), losses[0] - losses[1]
        if gain <= 0 or not parts.any():
            return np.zeros(factors.rank)
        least = self.weights @ likelihood.table.saturated_losses()
        return parts / parts.sum() * gain / max(losses[0] - least, gain)


@dataclass(frozen=True, kw_only=True)
class FitProblem:
    """What every solver of a linear link is given."""

    null_model: NullModel
    rank: int
    random: np.random.RandomState
    report: Report
    earlier: Array | None  # the columns' parameters to start from, of any rank
    starts_alike: bool = False  # whether to spend time on a start that no seed changes
    keeps_support: bool = False  # whether the zero loadings of ``earlier`` must stay zero
    target: Array | None = None  # the rows' labels as numbers, for a supervised method


@dataclass(frozen=True, kw_only=True)
class ProblemOutline:
    """A `FitProblem` but for its rows, which can be sent to where those are."""

    make_null_model: Callable[..., NullModel] = NullModel
    design: Design
    estimated_blocks: list[int]
    limits: Limits
    rank: int
    random: np.random.RandomState
    earlier: tuple[Array, Array] | None  # the loadings and coefficients to start from
    starts_alike: bool = False

    def problem(self, sweep: Sweep, rows: Rows, weights: Array, report: Report) -> FitProblem:
        null_model = self.make_null_model(
            sweep, self.design, rows, weights, self.limits, self.estimated_blocks
        )
        earlier = None if self.earlier is None else null_model.column_parameters(*self.earlier)
        return FitProblem(
            null_model=null_model,
            rank=self.rank,
            random=self.random,
            report=report,
            earlier=earlier,
            starts_alike=self.starts_alike,
        )


def likelihood_of(sweep: Sweep, design: Design, rows: Rows, weights: Array) -> Likelihood:
    table = rows.table
    return Likelihood(
        sweep=sweep,
        table=table,
        link=rows.link,
        weights=weights,
        free_columns=design.free_columns,
        constant=float(weights @ table.row_constants()),
        dtype=sweep_dtype(design, table),
    )
