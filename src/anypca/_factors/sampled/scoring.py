"""Each row's scores, to a small part of their uncertainty: first from a few columns, then more.

The columns that a row draws depend on the model and on the row's own total, and every decision is
made row by row. So a row's result does not depend on the rows that come with it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.design import Rows
from anypca._data.thinned import Sample
from anypca._factors.plan.sizes import MAX_STORED_SHARE_FOR_FIRST_SCORES, stored_shares
from anypca._factors.row_problems import FIRST_RADIUS, MOST_STEPS, RowProblems, check_finite
from anypca._factors.sampled.rates import column_rates, row_rates, thinned
from anypca._factors.sampled.row_pairs import RowPairs
from anypca._factors.side import NODES_WITH_UNCERTAIN_LOADINGS, Side
from anypca._numerics.block_curvature import DAMPING, MomentBlocks
from anypca._sweep.request import LinkVariance, Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Poisson

_MOST_ROWS = 8192


class _Stage(NamedTuple):
    column_rates: Array
    keeps_stored: bool
    last_gain: float  # a row stops after a step that is expected to gain less than this, in nats


@dataclass
class _State:
    """Of the rows that are still on their way."""

    parameters: Array
    precisions: Array  # of the posteriors; none under a ridge
    values: Array
    gradients: Array
    moments: Array  # of the curvature, as `MomentBlocks` has them
    ridges: Array

    def take(self, rows: Array) -> "_State":
        return _State(*(part[rows] for part in vars(self).values()))

    def put(self, rows: Array, other: "_State") -> None:
        for part, new in zip(vars(self).values(), vars(other).values(), strict=True):
            part[rows] = new


@dataclass(frozen=True)
class SampledRows(RowProblems):
    size: int  # of a row's parameters
    precision: Array | float  # of the scores' prior, which is diagonal
    means: Array  # of the columns
    spread: Array  # the right factor of the links' variance; no columns under a ridge
    thin: Array  # for the curvature's moments, and for the loadings' variances
    correlations: tuple[Array, Array]  # of the loadings: eigenvalues and eigenvectors
    stages: tuple[_Stage, ...]

    @classmethod
    def of(
        cls, sweep: Sweep, rows: Rows, columns: Side, precision: Array | float, means: Array
    ) -> Self:
        """``columns`` is the link's right factor, with diagonal covariances or none."""
        dtype: DTypeLike = (
            np.float32 if np.abs(columns.means).max() < 1e3 and means.max() < 1e4 else np.float64
        )
        right, variances = columns.means.astype(dtype), columns.covariances.astype(dtype)
        rank = columns.form.rank
        loadings, size = right[:, :rank], rank + rows.intercepts.shape[1]
        spread = np.hstack([loadings**2 + variances, variances]) if variances.size else variances
        thin = np.hstack([MomentBlocks(right[:, :size], rank).thin, variances])

        covariance = np.atleast_2d(np.cov(loadings.T, aweights=np.abs(means) + DAMPING, ddof=0))
        deviations = np.sqrt(np.diag(covariance) + DAMPING)
        values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
        if stored_shares(means).mean() < MAX_STORED_SHARE_FOR_FIRST_SCORES:
            first = _Stage(column_rates(means, loadings, 1000, for_rows=True), True, 1)
        else:  # only to get near, which a few columns do, stored or not
            rates = column_rates(means, loadings, 400, for_rows=True, keeps_stored=False)
            first = _Stage(rates, False, 100)
        stages = first, _Stage(column_rates(means, loadings, 6000, for_rows=True), True, 2)
        correlations = np.maximum(values, 1e-2), vectors
        return cls(
            sweep,
            rows.table,
            rows.link,
            Side(right, columns.form, variances),
            size,
            precision,
            means,
            spread,
            thin,
            correlations,
            stages,
        )

    def posteriors(self, start: Array, wanted: Array) -> Side:
        padded = np.pad(start, ((0, 0), (0, self.columns.form.n_entries)))
        means, variances = np.hsplit(self.solve(padded, wanted), [start.shape[1]])
        return Side(means, self.columns.form, variances)

    def _batches(self, rows: Array, start: Array) -> tuple[list[Array], bool]:
        n_threads = min(self.sweep.n_threads, 1 + len(rows) // 200)
        return np.array_split(rows, -(-len(rows) // (_MOST_ROWS * n_threads)) * n_threads), True

    def _solve_batch(self, start: Array) -> Array:
        """Returns the variances too, if ``start`` has room for them."""
        (n_rows, width), rank = start.shape, self.columns.form.n_entries
        start, totals = start[:, : self.size], self.table.row_totals()
        # Near Laplace's, but never so low that an exponential's mean could overflow.
        squares = self.spread[:, :rank]
        typical = self.means @ squares / (self.means.sum() + DAMPING)
        precisions = (
            np.outer(totals, typical) + squares.max(axis=0) + (self.precision if rank else 0)
        )
        rates = np.maximum(row_rates(totals, self.means), 1)
        pairs, earlier = RowPairs(n_rows, self.size), None
        for stage in self.stages:
            table = self.table
            if np.isfinite(stage.column_rates).any():
                table = thinned(table, Sample(rates, stage.column_rates, None, stage.keeps_stored))
            staged = replace(self, table=table)
            state = staged._descend(staged._at(start, precisions, earlier), pairs, stage.last_gain)
            start, precisions = state.parameters, state.precisions
            earlier = state if stage.keeps_stored else None
        return np.hstack([start, 1 / precisions])[:, :width]

    def _at(self, parameters: Array, precisions: Array, earlier: _State | None = None) -> _State:
        """``earlier`` lends its curvature, which spares two fifths of the sweep."""
        rank, size = self.link.rank(parameters), parameters.shape[1]
        scores, variance = parameters[:, :rank], None
        if precisions.size:
            variance = LinkVariance(
                np.hstack([1 / precisions, scores**2]), self.spread, NODES_WITH_UNCERTAIN_LOADINGS
            )
        swept = self.sweep(
            self.table,
            self.link.left(parameters),
            self.columns.means,
            gradient=Products(self.columns.means),
            curvature=Products(None if earlier else self.thin),
            dtype=self.columns.means.dtype,
            variance=variance,
        )
        values, gradients = swept.row_loss, swept.gradient.for_rows[:, :size].astype(np.float64)
        sums = swept.curvature.for_rows.astype(np.float64)
        if (
            not earlier
            and size > rank
            and type(self.table.blocks[0].family)._formula is Poisson._formula
        ):
            # The best intercept scales all means alike, which takes no second sweep.
            totals = np.maximum(sums[:, 0] - gradients[:, rank], DAMPING)
            shifts = np.clip(np.log(totals / sums[:, 0]), -5, 5)
            growths = np.expm1(shifts)
            values = values + growths * sums[:, 0] - totals * shifts
            gradients += growths[:, None] * sums[:, np.r_[1:size, 0]]
            sums *= 1 + growths[:, None]
            parameters = np.column_stack([scores, parameters[:, rank] + shifts])
        moments, from_loadings = np.hsplit(sums, [1 + 2 * rank])
        ridges = self.precision + (from_loadings if from_loadings.size else 0 * scores)
        if earlier:
            moments, ridges = earlier.moments, earlier.ridges
        gradients[:, :rank] += ridges * scores
        values = values + (self.precision * scores**2).sum(axis=1) / 2
        if precisions.size:
            values += (self.precision / precisions + np.log(precisions)).sum(axis=1) / 2
        return _State(parameters, precisions, values, gradients, moments, ridges)

    def _preconditioned(self, state: _State, targets: Array) -> Array:
        """As in `MomentBlocks`, but the correlations are the model's and not the other rows'."""
        rank, (values, vectors) = state.ridges.shape[1], self.correlations
        mass = state.moments[:, :1] + DAMPING
        mean, squares = state.moments[:, 1 : rank + 1] / mass, state.moments[:, rank + 1 :]
        spread = np.maximum(squares - mass * mean**2, 1e-5 * squares)
        diagonal = spread + state.ridges + DAMPING
        scale, share = diagonal**-0.5, (spread / diagonal).mean(axis=1, keepdims=True)

        def centred(slopes: Array) -> Array:
            return ((slopes * scale) @ vectors / (1 + share * (values - 1))) @ vectors.T * scale

        if targets.shape[1] > rank:
            steps = centred(targets[:, :rank] - mean * targets[:, rank:])
            return np.hstack([steps, targets[:, rank:] / mass - _dot(mean, steps)])
        steps, along = centred(targets), centred(mean)
        return steps - along * _dot(mean, steps) / (1 / mass + _dot(mean, along))

    def _descend(self, state: _State, pairs: RowPairs, last_gain: float) -> _State:
        """The result has the last step taken, and the measurements from before it."""
        check_finite(state.values)
        active = np.arange(len(state.values))
        radii, rank = np.full((len(active), 1), FIRST_RADIUS), state.precisions.shape[1]
        result = state.take(active)
        parameters, precisions = result.parameters, result.precisions
        for _ in range(MOST_STEPS):
            steps = pairs.steps(active, state.gradients, partial(self._preconditioned, state))
            lengths = np.sqrt(_dot(steps, steps))
            shares = np.minimum(1, radii / (lengths + 1e-300))
            steps *= shares
            implied = state.moments[:, rank + 1 : 2 * rank + 1] + state.ridges[:, :rank]
            changes = np.sqrt(shares) * (implied - state.precisions)
            gains = -_dot(steps, state.gradients) / 2
            gains += _dot(changes / implied, changes / implied) / 4
            going = gains[:, 0] > last_gain
            parameters[active] = state.parameters + np.nan_to_num(steps)
            precisions[active] = state.precisions + np.nan_to_num(changes)
            result.moments[active], result.ridges[active] = state.moments, state.ridges
            if not going.any():
                break
            active, state, radii = active[going], state.take(going), radii[going]

            new = self.take(active)._at(parameters[active], precisions[active])
            better = new.values < state.values + 1e-6 * np.abs(state.values)
            lengths = (shares * lengths)[going]
            radii = np.where(better[:, None], np.maximum(radii, 2 * lengths), lengths / 3)
            moves, responses = new.parameters - state.parameters, new.gradients - state.gradients
            pairs.remember(active, moves, responses, better)
            state.put(better, new.take(better))
        return result


def _dot(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[:, None]
