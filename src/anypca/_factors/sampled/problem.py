"""Where samples can serve and where they pay, and a problem that is set up without exact sweeps."""

from dataclasses import replace

import numpy as np

from anypca._data.cells import SparseCells, sparse_matrix
from anypca._data.covariates import whitening
from anypca._data.design import Design, Rows
from anypca._data.table import Link, Table
from anypca._data.thinned import Sample
from anypca._factors.learnt.fit import NARROW
from anypca._factors.null_model import NullModel
from anypca._factors.sampled.rates import column_rates, narrowed, row_rates, stored_shares, thinned
from anypca._numerics.loop import Limits
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Poisson

_LEAST_CELLS = 4e6
_MOST_STORED_SHARE = 0.5
_MOST_STORED_SHARE_UNDER_A_RIDGE = 0.02
_LEAST_ROWS_OF_A_LEVEL = 30
_MOST_WEIGHT = 30  # over the mean
_NULL_COLUMNS = 1000
_CELLS_PER_LOADING = 150  # stored ones, in the first sample of the rows
_FIRST_SAMPLE_CELLS = 2e6, 12e6
_LEAST_ROWS = 5000
_MOST_CELLS_ON_A_WORKER = 1e8


def obstacle(table: Table, *, learns_prior: bool) -> str | None:
    """Completes "The sampled solver does not take ...", unless it takes this table."""
    family, cells = table.blocks[0].family, table.blocks[0].cells
    if len(table.blocks) > 1:
        return "a table of several families"
    if family._quadratic or type(family)._formula is None or not family._formula_travels:
        return f"the {family.name} family"
    if table.cell_offset is not None:
        return "an offset per cell"
    if cells.location == "gpu":
        return "data on a GPU"
    if learns_prior and table.shape[1] <= NARROW:
        return f"{NARROW} columns or fewer under the learnt prior"
    return None


def rows_needed(means: Array, rank: int) -> int:
    """For the first sample, from the columns' means."""
    n_cells = np.clip(_CELLS_PER_LOADING * len(means) * rank, *_FIRST_SAMPLE_CELLS)
    return max(int(n_cells / (stored_shares(means).sum() + 1e-9)), _LEAST_ROWS)


def long_rows(table: Table, means: Array, n_needed: int) -> str | None:
    """As `obstacle`. Each worker holds the whole sample, which it need not for the exact solver."""
    n_stored = min(table.shape[0], n_needed) * stored_shares(means).sum()
    is_too_large = table.blocks[0].cells.workers.is_remote and n_stored > _MOST_CELLS_ON_A_WORKER
    return "a sample of over 100 million stored cells on Dask" if is_too_large else None


def uneven_rows(link: Link, weights: Array, n_needed: int) -> str | None:
    """As `obstacle`, for a few rows that count for so much that no sample could stand for them."""
    terms, n_rows = link.covariates, np.count_nonzero(weights)
    if terms.shape[1] > 1:
        # One over the share of the rows that has a row's level.
        leverages = ((terms @ whitening(terms, weights)) ** 2).sum(axis=1)[weights > 0]
        if min(n_rows, n_needed) < _LEAST_ROWS_OF_A_LEVEL * leverages.max():
            return "a covariate with a rare level or an outlying value"
    if n_rows > n_needed and weights.max() > _MOST_WEIGHT * weights.sum() / n_rows:
        return "tall data with very uneven weights"
    return None


def pays(table: Table, means: Array, rank: int, *, learns_prior: bool) -> bool:
    """Exact iterations under a ridge are a third of the price, so samples must save more."""
    (n_rows, n_columns), share = table.shape, stored_shares(means).mean()
    if n_rows * n_columns < _LEAST_CELLS:
        return False
    most = _MOST_STORED_SHARE if learns_prior else _MOST_STORED_SHARE_UNDER_A_RIDGE
    return bool(share <= most or n_rows >= 4 * rows_needed(means, rank))


def sampled_null_model(
    sweep: Sweep, design: Design, rows: Rows, weights: Array, limits: Limits, estimated: list[int]
) -> NullModel:
    """It is fitted on a sample, and then holds all the cells."""
    (block,), means = rows.table.blocks, design.column_means
    table = Table([replace(block, cells=SparseCells(narrowed(sparse_matrix(block.cells))))])
    totals = table.row_totals()
    # Covariates' coefficients have no prior, and would run off along the cells that are not drawn.
    n_drawn = _NULL_COLUMNS if rows.link.covariates.shape[1] == 1 else np.inf
    rates = column_rates(means, np.zeros((len(means), 0)), n_drawn, for_rows=False)
    sample = replace(rows, table=thinned(table, Sample(row_rates(totals, means), rates, 0.5)))
    # The column means give these intercepts, and iterating would only fit them to the sample.
    is_solved = (
        isinstance(table.blocks[0].family, Poisson)
        and rows.link.covariates.shape[1] == 1
        and not len(table.blocks[0].cells.missing()[0])
    )
    null_model = NullModel(sweep, design, sample, weights, limits, estimated, is_solved=is_solved)
    null_model.take_cells(table)
    return null_model
