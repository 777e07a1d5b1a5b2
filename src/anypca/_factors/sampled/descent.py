"""Preconditioned steps with momentum, each on a new sample of the zeros.

A line search would fit the sample: it would raise the means of all the cells that were not drawn.
So steps are short, and their noise is averaged out as they fade. The factors keep the balanced
scale under both priors, since the steps' lengths are measured in it.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from anypca._data.table import Table
from anypca._data.thinned import Sample
from anypca._factors.axes import newton_shift, whitening_matrix
from anypca._factors.checkpoint import Start
from anypca._factors.dispersion import DispersionFit
from anypca._factors.factors import Factors
from anypca._factors.learnt.rank import Supported, margins
from anypca._factors.likelihood import Likelihood
from anypca._factors.plan import sizes
from anypca._factors.priors import Ridge
from anypca._factors.sampled.momentum import Momentum
from anypca._factors.sampled.rates import column_rates, row_rates, thinned
from anypca._factors.side import Side, link_variance
from anypca._numerics.block_curvature import MomentBlocks
from anypca._sweep.request import NO_PRODUCTS, Products
from anypca._types import Array

STRIDE = 2**0.5 - 1  # from one phase to the next, so that a cell's turns come evenly
_EARLY_PASSES = 2  # the curvature changes fastest at the start, so there every pass measures it
_PASSES_BETWEEN_REVISIONS = 4
_PASSES_BETWEEN_RIDGE_REVISIONS = 6  # where only the steps' lengths depend on them
_ZEROS_DRAWN = 1100  # by a typical row, beside two for each of its stored cells
_ROW_RADIUS, _COLUMN_RADIUS = 0.5, 0.3  # of a step


class SampledDescent:
    def __init__(
        self,
        likelihood: Likelihood,
        start: Factors,
        alpha: float,
        means: Array,
        phase: float,
        dispersions: DispersionFit | None,
    ) -> None:
        """It begins under the ridge ``alpha``. ``means`` are the columns' means."""
        link, dtype, self._table = likelihood.link, likelihood.dtype, likelihood.table
        narrow = {name: part.astype(dtype) for name, part in vars(link).items()}
        self.likelihood = replace(
            likelihood, link=replace(link, **narrow), weights=likelihood.weights.astype(dtype)
        )
        self.means, self.phase, self._dispersions = means, phase, dispersions
        self._totals = self._table.row_totals()
        self.factors, self.value = start.astype(dtype), np.inf
        weights = self.likelihood.weights, likelihood.free_columns.astype(dtype)
        # In the link's own units, or the commonest words, whose units are small, would crawl.
        radii: list[Array | float] = [_ROW_RADIUS, _COLUMN_RADIUS / self.likelihood.link.units]
        self.rows, self.columns = self._sides = tuple(
            Momentum(counted, np.full(start.rank, alpha, dtype), np.zeros_like(parameters), radius)
            for counted, parameters, radius in zip(
                weights, (self.factors.rows, self.factors.columns), radii, strict=True
            )
        )
        self._supported: Supported | None = None
        self._n_passes = 0

    def step(self, rate: float, patience: int) -> None:
        """``rate`` fades from 1 to 0. ``patience`` is that of `Supported`."""
        if revising := self._revises:
            self._rebalance()
        gradients = self._measure(curvature=revising)
        if revising:
            self._revise()
        parameters = self.factors.rows, self.factors.columns
        self._on_both_sides(Momentum.move, parameters, gradients, (rate, rate))
        if revising and self._n_passes >= _EARLY_PASSES:
            self.prune(patience)
        self._n_passes += 1

    @property
    def _revises(self) -> bool:
        """Whether this pass measures the curvature, which more than doubles its cost."""
        if self._supported is None and self._dispersions is None:
            every = _PASSES_BETWEEN_RIDGE_REVISIONS
            return self._n_passes < _EARLY_PASSES or self._n_passes % every == every - 1
        every = _PASSES_BETWEEN_REVISIONS // (1 if self.rank_is_settled else 2)
        return self._n_passes <= _EARLY_PASSES or self._n_passes % every == 0

    def learn_prior(self) -> None:
        """Learns it from now on, with diagonal posteriors on the present principal axes."""
        self._rebalance()
        factors = self.factors
        axes = np.linalg.eigh(factors.loadings.T @ factors.loadings)[1][:, ::-1]
        factors.turn(axes)
        for side in self._sides:
            side.velocity[:, : factors.rank] = side.velocity[:, : factors.rank] @ axes
            side.sums = side.sums[:, :0]
        self._measure(curvature=True)
        self.rows.begin_posteriors(factors.scores, factors.loadings)
        self.columns.begin_posteriors(factors.loadings, factors.scores)
        self._supported, self._n_passes = Supported(factors.rank), 0

    def prune(self, patience: int) -> None:
        if self._supported is None or not self.factors.rank:
            return
        factors, rows, columns = self.factors, self.rows, self.columns
        scores = factors.scores * np.sqrt(rows.precision)
        shares = (side.variances * side.precision for side in (rows, columns))
        kept = self._supported.kept(margins(self.likelihood, scores, *shares), patience)
        self.factors = factors.take(kept) if len(kept) < factors.rank else factors
        if 0 < len(kept) < factors.rank:
            for side in self._sides:
                side.keep(kept)
            self._build_solvers()

    @property
    def rank_is_settled(self) -> bool:
        is_early = self._n_passes <= 2 * _EARLY_PASSES  # while the posteriors are still too narrow
        if (supported := self._supported) is None:
            return True
        return supported.are_safe and not supported.are_falling and not is_early

    @property
    def share_drawn(self) -> float:
        """Of all cells, in one pass."""
        rates, counts = np.unique(self._row_rates, return_counts=True)
        drawn = np.array([np.minimum(1, rate * self.column_rates).mean() for rate in rates])
        return float(counts @ drawn / counts.sum())

    def new_sample(self) -> Table:
        self.phase = (self.phase + STRIDE) % 1
        sample = Sample(self._row_rates, self.column_rates, self.phase)
        return thinned(self._table.with_families(self.likelihood.table.families), sample)

    def as_start(self) -> Start:
        """Returns where it is, for exact iterations to go on from."""
        families = dict(enumerate(self.likelihood.table.families))
        return Start(self.factors.astype(np.float64), families)

    @property
    def _posteriors(self) -> tuple[Side, Side]:
        return self.rows.posteriors(self.factors.rows), self.columns.posteriors(
            self.factors.columns
        )

    def _rebalance(self) -> None:
        """Diagonal posteriors cannot follow a turn well, so they take one only to find the rank."""
        factors = self.factors
        if self._supported is None:
            balance = Ridge(0).best_symmetry(self.likelihood, factors)
            self.factors = balance.parameters(factors)
            moved = balance.step(Factors(self.rows.velocity, self.columns.velocity, factors.rank))
            self.rows.velocity, self.columns.velocity = moved.rows, moved.columns
        else:
            self._centre()
            if self._n_passes > _EARLY_PASSES and not self._supported.are_safe:
                self._turn()
        self._row_rates = row_rates(self._totals, self.means, self.factors.scores)
        n_drawn = _ZEROS_DRAWN + 2 * sizes.stored_shares(self.means).sum()
        n_drawn = max(n_drawn, sizes.MIN_CELLS_PER_PASS / len(self._totals))
        loadings = self.factors.loadings * self.likelihood.link.units[:, None]
        self.column_rates = column_rates(self.means, loadings, n_drawn, for_rows=False)

    def _centre(self) -> None:
        """Gives, in place, the intercepts the shifts that lower the bound most."""
        factors, link = self.factors, self.likelihood.link
        for side, means, design, other_means, intercepts in (
            (self.rows, factors.scores, link.covariates, factors.loadings, factors.coefficients),
            (
                self.columns,
                factors.loadings,
                link.row_intercept,
                factors.scores,
                factors.intercepts,
            ),
        ):
            ridges = side.weights[:, None] * side.ridges
            shifts = newton_shift(design, design.T @ (ridges * means), ridges).astype(means.dtype)
            means -= design @ shifts
            intercepts += other_means @ shifts.T

    def _turn(self) -> None:
        """Makes both sides' second moments diagonal. Weak components then fall."""
        rows, columns = self._posteriors
        moments = rows.moments(self.rows.weights), columns.moments(self.columns.weights)
        stretch = whitening_matrix(*moments)[:, ::-1]
        inverse, dtype = np.linalg.inv(stretch).T, rows.means.dtype
        of_scores = self.rows.weights @ (rows.factors @ stretch.astype(dtype)) ** 2
        of_loadings = self.columns.weights @ (columns.factors @ inverse.astype(dtype)) ** 2
        balance = ((of_loadings + 1e-30) / (of_scores + 1e-30)) ** 0.25
        stretch, inverse = (stretch * balance).astype(dtype), (inverse / balance).astype(dtype)
        self.rows.turn(rows.factors, stretch, inverse)
        self.columns.turn(columns.factors, inverse, stretch)

    def _measure(self, *, curvature: bool) -> Products:
        """Returns the loss's gradients, without the rows' weights in their own."""
        likelihood, factors, weights = self.likelihood, self.factors, self.rows.weights[:, None]
        right, size = likelihood.link.right(factors.columns), factors.rows.shape[1]
        design, thin = np.hstack([factors.scores, likelihood.link.covariates]), NO_PRODUCTS
        if curvature:
            by_column, by_row = (
                np.hstack([MomentBlocks(terms, factors.rank).thin, side.variances])
                for terms, side in ((right[:, :size], self.columns), (design, self.rows))
            )
            thin = Products(by_column, weights * by_row)
        likelihood.table = self.new_sample()
        swept = likelihood.sweep(
            likelihood.table,
            likelihood.link.left(factors.rows),
            right,
            gradient=Products(right, weights * design),  # one array costs the cache less than two
            curvature=thin,
            dtype=likelihood.dtype,
            variance=link_variance(*self._posteriors),
        )
        priors = self.rows.cost(factors.scores) + self.columns.cost(factors.loadings)
        self.value = float(likelihood.weights @ swept.row_loss) + likelihood.constant + priors
        units = likelihood.link.units[:, None]
        if curvature:
            self.rows.remember(swept.curvature.for_rows)
            self.columns.remember(units**2 * swept.curvature.for_columns)
        return Products(swept.gradient.for_rows[:, :size], units * swept.gradient.for_columns)

    def _revise(self) -> None:
        likelihood, factors = self.likelihood, self.factors
        if self._supported is not None:
            self.rows.update_posteriors(factors.scores)
            self.columns.update_posteriors(factors.loadings)
        if (dispersions := self._dispersions) is not None:
            dispersions.move(
                likelihood, dispersions.steps(likelihood, factors, link_variance(*self._posteriors))
            )
        self._build_solvers()

    def _build_solvers(self) -> None:
        designs, rank = self.likelihood.designs(self.factors), self.factors.rank
        self._on_both_sides(
            lambda side, design, masses: side.precondition(MomentBlocks(design, rank), masses),
            designs,
            (self.columns.masses / self.likelihood.link.units[:, None] ** 2, self.rows.masses),
        )

    def _on_both_sides(self, work: Callable[..., None], *pairs: Iterable[Any]) -> None:
        parts = zip(self._sides, *pairs, strict=True)
        list(self.likelihood.sweep.each(lambda arguments: work(*arguments), parts))
