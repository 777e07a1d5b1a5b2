"""Preconditioned steps with momentum, each on a new sample of the zeros.

A line search would fit the sample: it would raise the means of all the cells that were not drawn.
So steps are short, and their noise is averaged out as they fade. The factors keep the balanced
scale under both priors, since the steps' lengths are measured in it.
"""

from dataclasses import replace

import numpy as np

from anypca._data.design import Rows
from anypca._data.table import Table
from anypca._data.thinned import Sample
from anypca._factors.dispersion import DispersionFit
from anypca._factors.factors import Factors
from anypca._factors.learnt.bound import N_NODES
from anypca._factors.learnt.rank import Supported, margins
from anypca._factors.likelihood import Likelihood
from anypca._factors.priors import Ridge
from anypca._factors.sampled.rates import P, column_rates, row_rates, stored_shares, thinned
from anypca._factors.sampled.scoring import SampledRows
from anypca._factors.sampled.side import Side
from anypca._numerics.block_curvature import MomentBlocks
from anypca._numerics.eigen import symmetric_power
from anypca._sweep.request import NO_PRODUCTS, LinkVariance, Products
from anypca._types import Array

_STRIDE = 2**0.5 - 1  # from one phase to the next, so that a cell's turns come evenly
_EARLY_PASSES = 2  # the curvature changes fastest at the start, so there every pass measures it
_PASSES_BETWEEN_REVISIONS = 4
_LEAST_MASS = 0.1  # a rare column's sample may hold next to none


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
        narrow = {name: own.astype(dtype) for name, own in vars(link).items()}
        self.likelihood = replace(
            likelihood, link=replace(link, **narrow), weights=likelihood.weights.astype(dtype)
        )
        self._means, self._phase, self._dispersions = means, phase, dispersions
        self._totals = self._table.row_totals()
        self.factors, self.value = start.astype(dtype), np.inf
        weights = self.likelihood.weights, likelihood.free_columns.astype(dtype)
        self.rows, self.columns = self._sides = tuple(
            Side(own, np.full(start.rank, alpha, dtype), np.zeros_like(parameters), radius)
            for own, parameters, radius in zip(
                weights, (self.factors.rows, self.factors.columns), (P["radz"], P["radw"]), strict=True
            )
        )
        self._supported: Supported | None = None
        self._n_passes = 0

    def step(self, rate: float, patience: int) -> None:
        """``rate`` fades from 1 to 0. ``patience`` is that of `Supported`."""
        is_pruning = self._supported is not None and rate == 1
        every = _PASSES_BETWEEN_REVISIONS // (2 if is_pruning else 1)
        if revising := self._n_passes <= _EARLY_PASSES or self._n_passes % every == 0:
            self._rebalance()
        gradients = self._measure(curvature=revising)
        if revising:
            self._revise()
        parts = zip(self._sides, (self.factors.rows, self.factors.columns), gradients, strict=True)
        list(self.likelihood.sweep.each(lambda own: own[0].move(*own[1:], rate), parts))
        if revising and self._n_passes > _EARLY_PASSES:
            self.prune(patience)
        self._n_passes += 1

    def learn_prior(self) -> None:
        """From now on, with diagonal posteriors on the present principal axes."""
        self._rebalance()
        factors = self.factors
        axes = np.linalg.eigh(factors.loadings.T @ factors.loadings)[1][:, ::-1]
        factors.turn(axes)
        for side in self._sides:
            side.velocity[:, : factors.rank] = side.velocity[:, : factors.rank] @ axes
            side.sums = None
        self._measure(curvature=True)
        self.rows.begin_posteriors(factors.scores, factors.loadings)
        self.columns.begin_posteriors(factors.loadings, factors.scores)
        self._supported, self._n_passes = Supported(factors.rank), 0

    def prune(self, patience: int) -> None:
        if self._supported is None:
            return
        factors, rows, columns = self.factors, self.rows, self.columns
        scores = factors.scores * np.sqrt(rows.precision)
        shares = (side.variances * side.precision for side in (rows, columns))
        kept = self._supported.kept(margins(self.likelihood, scores, *shares), patience)
        if len(kept) < factors.rank:
            self.factors = factors.take(kept)
            for side in self._sides:
                side.keep(kept)
            self._build_solvers()

    def absorb(self, rows: Rows, weights: Array, ridge: Array) -> None:
        """One step on the columns, for rows that are seen once. ``ridge`` is their share of it."""
        own, columns, rank = self.likelihood, self.columns, self.factors.rank
        rows = replace(rows, table=rows.table.with_families(own.table.families))
        parameters, variances = self._scored(rows)
        factors, rates = replace(self.factors, rows=parameters), self._rates_of(rows.table, parameters)
        design = np.hstack([factors.scores, rows.link.covariates])
        blocks = MomentBlocks(design.astype(own.dtype), rank)
        swept = own.sweep(
            self.drawn(rows.table, 2 * rates),
            rows.link.left(parameters),
            rows.link.right(factors.columns),
            gradient=Products(for_columns=weights[:, None] * design),
            curvature=Products(
                np.ones((len(factors.columns), 1)),
                weights[:, None] * np.hstack([blocks.thin, variances]),
            ),
            dtype=own.dtype,
            variance=self._variance(factors, variances),
        )
        gradient = swept.gradient.for_columns
        gradient[:, :rank] += ridge * factors.loadings
        columns.absorb(factors.columns, gradient, swept.curvature.for_columns, blocks, weights[:, None] * swept.curvature.for_rows)

    def score_again(self, rows: Rows) -> None:
        """These must be its own rows."""
        rows = replace(rows, table=rows.table.with_families(self.likelihood.table.families))
        self.factors.rows[:], self.rows.variances[:] = self._scored(rows)

    def _scored(self, rows: Rows) -> tuple[Array, Array]:
        variances, rank = self.columns.variances, self.factors.rank
        solver = SampledRows.of(
            self.likelihood.sweep, rows, self.factors.columns, self.rows.precision, variances, self._means
        )
        return solver.posteriors(rows.start(rank), rows.informative)

    def _rates_of(self, table: Table, parameters: Array) -> Array:
        totals = table.row_totals()
        return row_rates(totals, self._means, parameters[:, : self.factors.rank])

    @property
    def cost(self) -> float:
        """Of a pass, over that of an exact one."""
        rates, counts = np.unique(self._row_rates, return_counts=True)
        drawn = np.array([np.minimum(1, rate * self._column_rates).mean() for rate in rates])
        return float(counts @ drawn / counts.sum())

    def last_sample(self) -> Table:
        return self.drawn(self._table, 2 * self._row_rates)

    def drawn(self, table: Table, rates: Array) -> Table:
        self._phase = (self._phase + _STRIDE) % 1
        sample = Sample(rates, self._column_rates, self._phase)
        return thinned(table.with_families(self.likelihood.table.families), sample)

    def _variance(self, factors: Factors, of_scores: Array) -> LinkVariance | None:
        if not (of_loadings := self.columns.variances).size:
            return None
        return LinkVariance(
            np.hstack([of_scores, factors.scores**2]),
            np.hstack([factors.loadings**2 + of_loadings, of_loadings]),
            N_NODES,
        )

    def _rebalance(self) -> None:
        """Diagonal posteriors could not follow a turn, so under the learnt prior it only shifts."""
        factors = self.factors
        balance = Ridge(0).best_symmetry(self.likelihood, factors)
        if self._supported is None:
            self.factors = balance.parameters(factors)
            moved = balance.step(Factors(self.rows.velocity, self.columns.velocity, factors.rank))
            self.rows.velocity, self.columns.velocity = moved.rows, moved.columns
        else:
            self.factors = balance.shifts_alone().parameters(factors)
            if P["turn"] and self._n_passes:
                self._turn()
        self._row_rates = row_rates(self._totals, self._means, self.factors.scores)
        n_drawn = P["M"] + 2 * stored_shares(self._means).sum()
        self._column_rates = column_rates(self._means, self.factors.loadings, n_drawn, for_rows=False)

    def _turn(self) -> None:
        """To principal axes, on which both sides' second moments are diagonal."""
        factors, pairs = self.factors, ((self.rows, self.factors.scores), (self.columns, self.factors.loadings))
        of_scores, of_loadings = (side.moments(means) for side, means in pairs)
        root = symmetric_power(of_scores, 0.5)
        stretch = np.linalg.solve(root, np.linalg.eigh(root @ of_loadings @ root)[1])
        squares = [(own.T @ means.T @ (side.weights[:, None] * means) @ own).diagonal() for own, (side, means) in zip((stretch, np.linalg.inv(stretch).T), pairs)]
        stretch *= (squares[1] / squares[0]) ** 0.25
        inverse = np.linalg.inv(stretch).T
        for (side, means), own, other in zip(pairs, (stretch, inverse), (inverse, stretch)):
            side.turn(means, own.astype(means.dtype), other.astype(means.dtype))

    def _measure(self, *, curvature: bool) -> Products:
        """The loss's gradients, without the rows' weights in their own."""
        own, factors, weights = self.likelihood, self.factors, self.rows.weights[:, None]
        right, size = own.link.right(factors.columns), factors.rows.shape[1]
        design, thin = np.hstack([factors.scores, own.link.covariates]), NO_PRODUCTS
        if curvature:
            by_column, by_row = (
                np.hstack([MomentBlocks(one, factors.rank).thin, side.variances])
                for one, side in ((right[:, :size], self.columns), (design, self.rows))
            )
            thin = Products(by_column, weights * by_row)
        own.table = self.drawn(self._table, self._row_rates)
        swept = own.sweep(
            own.table,
            own.link.left(factors.rows),
            right,
            gradient=Products(right, weights * design),  # one array costs the cache less than two
            curvature=thin,
            dtype=own.dtype,
            variance=self._variance(factors, self.rows.variances),
        )
        priors = self.rows.cost(factors.scores) + self.columns.cost(factors.loadings)
        self.value = float(own.weights @ swept.row_loss) + own.constant + priors
        if curvature:
            self.rows.remember(swept.curvature.for_rows)
            self.columns.remember(swept.curvature.for_columns)
        return Products(swept.gradient.for_rows[:, :size], swept.gradient.for_columns)

    def _revise(self) -> None:
        own, factors = self.likelihood, self.factors
        if self._supported is not None:
            self.rows.update_posteriors(factors.scores)
            self.columns.update_posteriors(factors.loadings)
        if (dispersions := self._dispersions) is not None:
            dispersions.move(own, dispersions.steps(own, factors, self._variance(factors, self.rows.variances)))
        self._build_solvers()

    def _build_solvers(self) -> None:
        designs, rank = self.likelihood.designs(self.factors), self.factors.rank
        floors = 0.0, _LEAST_MASS * float(self.rows.weights.mean())
        parts = zip(self._sides, designs, self._sides[::-1], floors, strict=True)
        list(
            self.likelihood.sweep.each(
                lambda own: own[0].precondition(MomentBlocks(own[1], rank), *own[2:]), parts
            )
        )
