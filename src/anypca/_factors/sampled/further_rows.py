"""Tall data: the columns are fitted on a sample of the rows, and then meet further rows once.

Each batch is scored, and gives the columns a Newton step with the curvature of all rows so far, as
in recursive least squares. No row's state is kept.
"""

import time
from dataclasses import dataclass, replace

import numpy as np

from anypca._data.design import Rows
from anypca._factors.null_model import NullModel
from anypca._factors.sampled.descent import SampledDescent
from anypca._factors.sampled.rates import in_memory, row_rates, stored_shares
from anypca._factors.sampled.scoring import SampledRows
from anypca._numerics.block_curvature import MomentBlocks
from anypca._sweep.request import Products
from anypca._types import Array

_CELLS_PER_LOADING = 150  # stored ones, in the first sample
_LEAST_CELLS, _MOST_CELLS = 2e6, 12e6
_LEAST_ROWS = 5000
# Of the gain over the intercepts: what leaving the last rows out may be expected to lose.
_TOLERANCE = 3e-4


def rows_needed(means: Array, rank: int) -> int:
    """For the first sample, from the columns' means."""
    n_cells = np.clip(_CELLS_PER_LOADING * len(means) * rank, _LEAST_CELLS, _MOST_CELLS)
    return max(int(n_cells / (stored_shares(means).sum() + 1e-9)), _LEAST_ROWS)


def first_sample(used: Array, means: Array, rank: int, random: np.random.RandomState) -> Array:
    """All the rows, unless there are far more than the columns need."""
    n_rows = rows_needed(means, rank)
    return used if len(used) < 1.5 * n_rows else np.sort(random.choice(used, n_rows, replace=False))


@dataclass(frozen=True)
class FurtherRows:
    rows: Rows  # all of them
    weights: Array
    left_out: Array  # of the first sample
    # How many rows each of the first sample stood for. Under the learnt prior it is 1, since
    # more would make its noise look like components.
    stood_for: float

    def learn(
        self, descent: SampledDescent, null_model: NullModel, random: np.random.RandomState
    ) -> None:
        """Improves the descent's columns, and scores its own rows on them again."""
        columns, n_first = descent.columns, len(descent.factors.rows)
        n_rows = n_first + len(self.left_out)
        gain = max(null_model.value - descent.value, 1.0) * n_rows / n_first / self.stood_for
        # A parameter that is fitted on t of n rows loses (n / t - 1) / 2 nats on average.
        n_wanted = n_rows / (1 + 2 * _TOLERANCE * gain / descent.factors.columns.size)
        chosen = np.sort(random.permutation(self.left_out)[: max(int(n_wanted) - n_first, 0)])
        columns.sums /= self.stood_for
        whole_prior, share = columns.precision, 1 / self.stood_for
        for batch in np.array_split(chosen, -(-len(chosen) // n_first)) if len(chosen) else []:
            if time.monotonic() >= null_model.limits.deadline:
                break
            added = min(len(batch) / n_rows, 1 - share)  # a ridge is shared out among the rows
            share += added
            columns.precision = whole_prior * share
            rows = in_memory(self.rows.take(batch)).with_terms(null_model.whitening)
            _absorb(descent, rows, self.weights[batch], whole_prior * added)
        first = null_model.rows.with_terms(null_model.whitening)
        descent.factors.rows[:], descent.rows.variances[:] = _scored(descent, first)


def _scored(descent: SampledDescent, rows: Rows) -> tuple[Array, Array]:
    own, factors = descent.likelihood, descent.factors
    rows = replace(rows, table=rows.table.with_families(own.table.families))
    prior = descent.rows.precision, descent.columns.variances
    solver = SampledRows.of(own.sweep, rows, factors.columns, *prior, descent.means)
    return solver.posteriors(rows.start(factors.rank), rows.informative)


def _absorb(descent: SampledDescent, rows: Rows, weights: Array, ridge: Array) -> None:
    """``ridge`` is these rows' share of the loadings'."""
    own, link, weights = descent.likelihood, rows.link, weights[:, None]
    parameters, variances = _scored(descent, rows)
    factors = replace(descent.factors, rows=parameters)
    design = np.hstack([factors.scores, link.covariates])
    blocks = MomentBlocks(design.astype(own.dtype), factors.rank)
    rates = 2 * row_rates(rows.table.row_totals(), descent.means, factors.scores)
    swept = own.sweep(
        descent.drawn(rows.table, rates),
        link.left(parameters),
        link.right(factors.columns),
        gradient=Products(for_columns=weights * design),
        curvature=Products(
            np.ones((len(factors.columns), 1)), weights * np.hstack([blocks.thin, variances])
        ),
        dtype=own.dtype,
        variance=descent.variance(factors, variances),
    )
    gradient, (masses, sums) = swept.gradient.for_columns, swept.curvature
    gradient[:, : factors.rank] += ridge * factors.loadings
    descent.columns.absorb(factors.columns, gradient, sums, blocks, weights * masses)
