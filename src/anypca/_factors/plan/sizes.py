"""The thresholds on size. Each trades accuracy for time or memory where the data are large."""

import math

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.design import Design
from anypca._data.table import Table
from anypca._types import Array

Shape = tuple[int, int]

# Exact Hessians cost cells x parameters squared. Up to this, they are cheap enough to always pay.
MAX_EXACT_WORK = 5e8
# Sparse loadings leave a row's Hessian nearly diagonal, so there exact ones seldom pay.
MAX_EXACT_WORK_IF_SPARSE = 2e7
# With so few columns, a row's gaps leave its scores correlated, and diagonal posteriors fit badly.
MAX_NARROW_COLUMNS = 64
# Multiplications for a step with full covariances on both sides, that nobody would notice.
MAX_CHEAP_WORK = 1e7
# Full covariances for more rows than this allows would take gigabytes.
MAX_COVARIANCE_NUMBERS = 5e7

# Up to this many columns and levels, their whole covariance matrix is quick to find and to keep.
MAX_COVARIANCE_COLUMNS = 256

# With fewer cells, an exact iteration is as quick as a sampled pass.
MIN_CELLS_TO_SAMPLE = 4e6
# A pass visits every stored cell, so it saves time only on the zeros. Exact iterations under a
# ridge are a third of the price, so there it must save more.
MAX_STORED_SHARE, MAX_STORED_SHARE_UNDER_A_RIDGE = 0.5, 0.02
# Each worker holds the whole sample, which it need not for the exact solver.
MAX_SAMPLED_CELLS_ON_A_WORKER = 1e8
# A sample could miss the rows of a rarer level, or a row of more than this many mean weights.
MIN_SAMPLED_ROWS_OF_A_LEVEL, MAX_SAMPLED_WEIGHT = 30, 30
# A calibrated sample takes the place of a table with this many times its rows.
MIN_ROWS_FOR_EACH_STAND_IN = 3
# A pass over fewer cells would add noise and save next to no time.
MIN_CELLS_PER_PASS = 6e6
# From this share of the cells in a pass, an exact iteration costs under three passes.
MIN_SHARE_TO_FINISH_EXACTLY = 0.15
# Above this share, a row's stored cells are too many to visit while it is only getting near.
MAX_STORED_SHARE_FOR_FIRST_SCORES = 0.08


def is_large(shape: Shape) -> bool:
    """Whether a sweep takes long enough for short cuts to pay."""
    return math.prod(shape) >= 1e6


def has_large_hessians(n_parameters: int, n_columns: int) -> bool:
    """Whether a row's Hessian is worth float32, and its scores' last digits not worth a sweep."""
    return n_parameters * (n_parameters + 1) / 2 * n_columns > 1e5


def sweep_dtype(design: Design, table: Table) -> DTypeLike:
    """Returns float32 for a fit's start, unless it would save little or blur the values."""
    largest = max(block.cells.largest() for block in table.blocks)
    quadratic = table.per_column(lambda block: block.family._quadratic)
    far_from_zero = (quadratic * np.abs(design.column_means) / design.units).max() > 100
    # Too little is saved to pay for a second compilation. Sampled scores are in float32 anyway.
    small = not is_large(table.shape) and not table.blocks[0].cells.is_thinned
    odd_units = np.abs(np.log10(design.units)).max() > 5
    return np.float64 if small or far_from_zero or odd_units or largest > 1e5 else np.float32


def tolerance(tol: float | str, shape: Shape, *, learns_prior: bool = False) -> float:
    """Makes "auto" tight where iterations cost nothing, and looser as the table grows."""
    if not isinstance(tol, str):
        return tol
    # Along a very long side, the parameters cost more than the cells.
    longest = max(shape)
    work = longest * max(min(shape), 200 if longest >= 10_000 else 1)
    magnitude = math.floor(math.log10(work))
    tol = {4: 1e-9, 5: 1e-7, 6: 1e-6, 7: 3e-5}.get(magnitude, 1e-11 if magnitude < 4 else 2e-4)
    if learns_prior:
        # Nothing visible changes along the ELBO's flat directions, so it stops sooner. In a very
        # wide table the scores settle long before the last loadings do.
        least = 1e-3 if shape[1] >= 10_000 else 1e-4 if math.prod(shape) >= 10_000 else 1e-5
        return max(10 * tol, least)
    return tol


def start_count(n_init: int | str, shape: Shape) -> int:
    """Makes "auto" several starts where they take moments, since small tables have many minima."""
    if not isinstance(n_init, str):
        return n_init
    return 6 if math.prod(shape) <= 20_000 else 1


def ridge_iterations(shape: Shape, *, learns_prior: bool) -> int:
    """Returns the length of the ridge fit from which another objective starts.

    On text, the nearer it gets to its own minimum, the better the learnt prior's scores end up.
    For the other objectives it would only tune itself to rare words, and a sparse fit ends higher.
    """
    if not is_large(shape):
        # So many columns fix a few rows' scores at the start, and the ridge only tunes loadings.
        return 5 if learns_prior and shape[1] >= 10_000 else 30
    return 60 if learns_prior else 4


def stored_shares(means: Array) -> Array:
    """Returns each column's share of cells that are not zero, were they Poisson counts."""
    return -np.expm1(-np.abs(means))


def are_rare(means: Array) -> bool:
    """Whether the columns are many and nearly all zeros, like the words of short texts."""
    return bool(len(means) > MAX_NARROW_COLUMNS and stored_shares(means).mean() < 0.05)


def rows_to_stand_in(n_columns: int) -> int:
    """Returns the size of a calibrated sample, with five rows for each product of two columns."""
    return max(5 * n_columns**2 // 2, 15_000)


def rows_needed(means: Array, rank: int) -> int:
    """Returns the rows for a first sample with 150 stored cells for each loading.

    It has at least 5,000 rows and 2 million stored cells, which take moments. Beyond
    12 million, further rows are cheaper to meet once, in rounds.
    """
    n_cells = np.clip(150 * len(means) * rank, 2e6, 12e6)
    return max(int(n_cells / (stored_shares(means).sum() + 1e-9)), 5000)
