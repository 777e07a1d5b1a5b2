"""A null model that is set up without exact sweeps, where it can be."""

from dataclasses import replace

import numpy as np

from anypca._data.cells import SparseCells, sparse_matrix
from anypca._data.design import Design, Rows
from anypca._data.table import Table
from anypca._data.thinned import Sample
from anypca._factors.null_model import NullModel
from anypca._factors.sampled.rates import column_rates, narrowed, row_rates, thinned
from anypca._numerics.loop import Limits
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Poisson

_NULL_COLUMNS = 1000  # that a typical row draws


def sampled_null_model(
    sweep: Sweep, design: Design, rows: Rows, weights: Array, limits: Limits, estimated: list[int]
) -> NullModel:
    """Returns one that holds all the cells, though it may have been set up on a sample."""
    (block,), means = rows.table.blocks, design.column_means
    table = Table([replace(block, cells=SparseCells(narrowed(sparse_matrix(block.cells))))])
    has_covariates = rows.link.covariates.shape[1] > 1
    rows_are_alike = not (rows.intercepts.size or rows.link.offset_rows.size or estimated)
    # The column means then give the intercepts.
    is_solved = (
        (isinstance(block.family, Poisson) or rows_are_alike)
        and not has_covariates
        and not len(block.cells.missing()[0])
    )
    # Without a prior, iterations run off along the cells that are not drawn. That is harmless only
    # with an estimated dispersion, where this is a start that `solution` fits again.
    n_drawn = _NULL_COLUMNS if is_solved or (estimated and not has_covariates) else np.inf
    rates = column_rates(means, np.zeros((len(means), 0)), n_drawn, for_rows=False)
    drawn = thinned(table, Sample(row_rates(table.row_totals(), means), rates, 0.5))
    null_model = NullModel(
        sweep, design, replace(rows, table=drawn), weights, limits, estimated, is_solved=is_solved
    )
    null_model.take_cells(table)
    return null_model
