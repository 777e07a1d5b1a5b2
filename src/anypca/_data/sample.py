"""Some of a table's rows, which are the same wherever and however the table is stored."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.cells import Cells, as_cells
from anypca._data.draw import Draw
from anypca._data.table import Table
from anypca._types import Array


def sample_of(cells: Cells, n_rows: float, weights: Array) -> Any:
    """Returns about this many of the rows that have weight, or all of them, as a sparse matrix."""
    draw = Draw(0, cells.shape[0], high=min(1.0, n_rows / np.count_nonzero(weights)))
    if cells.is_in_parts:
        matrix = sparse.vstack(list(cells.workers.each(cells.drawn(draw))), "csr")
    else:
        matrix = sparse.csr_array(cells.matrix[draw.rows()])
    return (matrix if weights.all() else matrix[weights[draw.rows()] > 0]).astype(np.float64)


def copied_rows(table: Table, places: Array) -> Table:
    """Returns these rows in memory, as a copy that outlives their file."""
    taken, ones = table.take_rows(places), np.ones(len(places))
    blocks = [
        block
        if block.cells.is_in_memory
        else replace(block, cells=as_cells(sample_of(block.cells, len(ones), ones)))
        for block in taken.blocks
    ]
    return replace(taken, blocks=blocks)
