"""A null model that is set up without exact sweeps."""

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
    """Returns one that is fitted on a sample, and then holds all the cells."""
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
