"""A pass over a block whose family runs on NumPy, as a user's own does."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from anypca._data.table import Block
from anypca._sweep.request import BlockRequest, RowResults
from anypca._types import Array

_TILE_COLUMNS = 256
_TILE_CELLS = 1 << 16


class NumpyPass:
    """Tiles are float64 whatever the request, since the family's formulas may need it."""

    def __init__(self, block: Block, request: BlockRequest) -> None:
        self._block, self._request = block, request
        edges = block.family._tile_edges(len(block.columns), _TILE_COLUMNS)
        strips = [slice(first, last) for first, last in pairwise(edges)]
        self._strips = [(strip, block.family._take(strip)) for strip in strips]

    def walk(self, part: slice, results: RowResults) -> list[Array]:
        """Add to these rows' results, and return their share of the columns' sums."""
        block, request = self._block, self._request
        height = _TILE_CELLS // min(_TILE_COLUMNS, len(block.columns))
        column_sums = [
            np.zeros((len(block.columns), thin.shape[1])) for thin in request.for_columns
        ]
        for start in range(part.start, part.stop, height):
            rows = slice(start, min(start + height, part.stop))
            panel = block.cells.matrix[rows]
            panel = panel.tocsc() if sparse.issparse(panel) else panel
            for strip, family in self._strips:
                x = panel[:, strip]
                x = np.asarray(x.toarray() if sparse.issparse(x) else x, np.float64)
                link = request.left[rows].astype(np.float64, copy=False) @ request.right[strip].T
                if request.offset is not None:
                    link += request.offset[rows, block.columns[strip]]
                missing = np.isnan(x)
                loss, *derivatives = (np.where(missing, 0, a) for a in family._evaluate(x, link))
                results.loss[rows] += loss.sum(axis=1)
                for order, tile in enumerate(derivatives):
                    results.sums[order][rows] += tile @ request.for_rows[order][strip]
                    column_sums[order][strip] += tile.T @ request.for_columns[order][rows]
        return column_sums
