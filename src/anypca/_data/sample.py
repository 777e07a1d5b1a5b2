"""Some of a table's rows, which are the same wherever and however the table is stored."""

from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.cells import Cells
from anypca._data.draw import Draw
from anypca._types import Array


def sample_of(cells: Cells, n_rows: float, weights: Array) -> Any:
    """Returns about this many of the rows that have weight, or all of them, as a sparse matrix."""
    draw = Draw(0, cells.shape[0], high=min(1.0, n_rows / np.count_nonzero(weights)))
    if cells.is_in_parts:
        matrix = sparse.vstack(list(cells.workers.each(cells.drawn(draw))), "csr")
    else:
        matrix = sparse.csr_array(cells.matrix[draw.rows()])
    return (matrix if weights.all() else matrix[weights[draw.rows()] > 0]).astype(np.float64)
