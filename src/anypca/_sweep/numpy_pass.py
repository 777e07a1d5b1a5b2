"""A pass on NumPy: for a family that is not compiled, such as a user's own, and for tiny tables."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from anypca._data.table import Block
from anypca._sweep.request import BlockRequest, RowResults
from anypca._types import Array

_TILE_COLUMNS = 256
_TILE_CELLS = 1 << 13  # so that a formula's temporary arrays stay in the cache
_LEAST_TILE_ROWS = 128


class NumpyPass:
    """Tiles are float64 whatever the request, since the family's formulas may need it."""

    def __init__(self, block: Block, request: BlockRequest) -> None:
        self._block, self._request = block, request
        self._strips = [(slice(None), block.family)]
        if len(block.columns) > _TILE_COLUMNS:
            edges = pairwise(block.family._tile_edges(len(block.columns), _TILE_COLUMNS))
            self._strips = [(own := slice(*pair), block.family._take(own)) for pair in edges]

    def walk(self, part: slice, results: RowResults) -> list[Array]:
        """Add to these rows' results, and return their share of the columns' sums."""
        block, request = self._block, self._request
        height = max(_TILE_CELLS // len(block.columns), _LEAST_TILE_ROWS)
        column_sums = [
            np.zeros((len(block.columns), thin.shape[1])) for thin in request.for_columns
        ]
        for start in range(part.start, part.stop, height):
            rows = slice(start, min(start + height, part.stop))
            panel = block.cells.matrix
            if rows != slice(0, panel.shape[0]):  # slicing sparse rows is slow
                panel = panel[rows]
            if sparse.issparse(panel):
                panel = panel.tocsc() if len(self._strips) > 1 else panel.toarray()
            for strip, family in self._strips:
                x = panel[:, strip]
                x = np.asarray(x.toarray() if sparse.issparse(x) else x, np.float64)
                link = request.left[rows].astype(np.float64, copy=False) @ request.right[strip].T
                if request.offset is not None:
                    link += request.offset[rows, block.columns[strip]]
                if (variance := request.variance) is None:
                    loss, *derivatives = family._evaluate(x, link)
                else:
                    own_variance = variance.left[rows] @ variance.right[strip].T
                    loss, *derivatives = family._expected(x, link, own_variance, variance.n_nodes)
                if (missing := np.isnan(x)).any() or any(
                    np.shape(a) != x.shape for a in derivatives
                ):
                    loss, *derivatives = (np.where(missing, 0, a) for a in (loss, *derivatives))
                results.loss[rows] += loss.sum(axis=1)
                for order, tile in enumerate(derivatives):
                    results.sums[order][rows] += tile @ request.for_rows[order][strip]
                    column_sums[order][strip] += tile.T @ request.for_columns[order][rows]
        return column_sums
