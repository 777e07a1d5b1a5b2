"""Tall data: the columns are fitted on a sample of the rows, and then meet further rows once.

Each batch is scored, and gives the columns a Newton step with the curvature of all rows so far, as
in recursive least squares. No row's state is kept.
"""

import time
from dataclasses import dataclass

import numpy as np

from anypca._data.design import Rows
from anypca._factors.null_model import NullModel
from anypca._factors.sampled.descent import SampledDescent
from anypca._factors.sampled.rates import in_memory, stored_shares
from anypca._types import Array

_CELLS_PER_LOADING = 300  # stored ones, in the first sample
_LEAST_CELLS, _MOST_CELLS = 2e6, 12e6
_LEAST_ROWS = 5000
# Of the gain over the intercepts: what leaving the last rows out may be expected to lose.
_TOLERANCE = 1e-3


def first_sample(used: Array, means: Array, rank: int, random: np.random.RandomState) -> Array:
    """All the rows, unless there are far more than the columns need."""
    n_cells = np.clip(_CELLS_PER_LOADING * len(means) * rank, _LEAST_CELLS, _MOST_CELLS)
    n_rows = max(int(n_cells / stored_shares(means).sum()), _LEAST_ROWS)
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
        columns.scale_data(1 / self.stood_for)
        whole_prior, share = columns.precision, 1 / self.stood_for
        for batch in np.array_split(chosen, -(-len(chosen) // n_first)) if len(chosen) else []:
            if time.monotonic() >= null_model.limits.deadline:
                break
            added = min(len(batch) / n_rows, 1 - share)  # a ridge is shared out among the rows
            share += added
            columns.precision = whole_prior * share
            rows = in_memory(self.rows.take(batch)).with_terms(null_model.whitening)
            descent.absorb(rows, self.weights[batch], whole_prior * added)
        descent.score_again(null_model.rows.with_terms(null_model.whitening))
