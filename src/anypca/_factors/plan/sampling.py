"""Where samples of the cells can serve, and where they save time."""

import math

import numpy as np

from anypca._data.covariates import whitening
from anypca._data.table import Link, Table
from anypca._factors.plan import sizes
from anypca._types import Array


def obstacle_in_cells(table: Table) -> str | None:
    """Completes "The sampled solver does not take ...", unless it takes these cells."""
    family, cells = table.blocks[0].family, table.blocks[0].cells
    if len(table.blocks) > 1:
        return "a table of several families"
    if family._quadratic or type(family)._formula is None or not family._formula_travels:
        return f"the {family.name} family"
    if table.cell_offset is not None:
        return "an offset per cell"
    return "data on a GPU" if cells.is_on_gpu else None


def obstacle_in_rows(
    table: Table, link: Link, weights: Array, means: Array, n_needed: int
) -> str | None:
    """Does the same for rows that no sample of ``n_needed`` could stand for, or hold."""
    terms, n_rows = link.covariates, np.count_nonzero(weights)
    if terms.shape[1] > 1:
        # One over the share of the rows that has a row's level.
        leverages = ((terms @ whitening(terms, weights)) ** 2).sum(axis=1)[weights > 0]
        if min(n_rows, n_needed) < sizes.MIN_SAMPLED_ROWS_OF_A_LEVEL * leverages.max():
            return "a covariate with a rare level or an outlying value"
    if n_rows > n_needed and weights.max() > sizes.MAX_SAMPLED_WEIGHT * weights.sum() / n_rows:
        return "tall data with very uneven weights"
    n_stored = min(table.shape[0], n_needed) * sizes.stored_shares(means).sum()
    if table.blocks[0].cells.workers.is_remote and n_stored > sizes.MAX_SAMPLED_CELLS_ON_A_WORKER:
        return "a sample of over 100 million stored cells on Dask"
    return None


def sampling_is_faster(table: Table, means: Array, n_needed: int, *, learns_prior: bool) -> bool:
    """It is on a large table that is mostly zeros, or has several times the rows needed."""
    shape, share = table.shape, sizes.stored_shares(means).mean()
    most = sizes.MAX_STORED_SHARE if learns_prior else sizes.MAX_STORED_SHARE_UNDER_A_RIDGE
    is_worth_it = share <= most or shape[0] >= 4 * n_needed
    return bool(math.prod(shape) >= sizes.MIN_CELLS_TO_SAMPLE and is_worth_it)
