"""A pass over a block whose cells are on the GPU."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from anypca._data.device_cells import DeviceCells
from anypca._data.table import Block
from anypca._device.array import on_device
from anypca._sweep.request import BlockRequest, RowResults
from anypca._types import Array

_TILE_CELLS = 1 << 25


def on_gpu(block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
    """Add to the rows' results, and return the columns' sums."""
    if find_spec("triton") is not None:
        from anypca._sweep import fused

        if fused.suits(block, request):
            return fused.fused_pass(block, request, results)
    return tiled_pass(block, request, results)


def tiled_pass(block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
    """Plain PyTorch, through the family's own NumPy formulas."""
    cells, family = block.cells, block.family
    assert isinstance(cells, DeviceCells)
    # As on the CPU, a family that is not compiled may need float64.
    dtype: Any = np.float64 if type(family)._formula is None else request.dtype
    left, right = (on_device(factor, dtype) for factor in (request.left, request.right))
    for_rows, for_columns = (
        [on_device(x, dtype) for x in thin] for thin in (request.for_rows, request.for_columns)
    )
    n_rows, n_columns = cells.shape
    column_sums = [np.zeros((n_columns, thin.shape[1]), like=left) for thin in for_columns]
    height = max(1, _TILE_CELLS // n_columns)
    for start in range(0, n_rows, height):
        rows = slice(start, min(start + height, n_rows))
        x, link = cells.panel(rows, dtype), left[rows] @ right.T
        if request.offset is not None:
            link += request.offset[rows][:, block.columns]
        tiles = [on_device(tile, dtype) for tile in family._evaluate(x, link)]
        if cells.has_gaps:
            missing = np.isnan(x)
            tiles = [np.where(missing, 0, tile) for tile in tiles]
        results.loss[rows] += tiles[0].sum(axis=1)
        for order, tile in enumerate(tiles[1:]):
            results.sums[order][rows] += tile @ for_rows[order]
            column_sums[order] += tile.T @ for_columns[order][rows]
    return column_sums
