"""A pass over a block whose cells are on the GPU."""

import os
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from anypca._data.device_cells import DeviceCells
from anypca._data.table import Block
from anypca._device.array import on_device
from anypca._device.choice import torch_device
from anypca._notice import notify
from anypca._sweep.request import BlockRequest, RowResults
from anypca._types import Array

_TILE_CELLS = 1 << 25
_OLDEST_CARD = 80  # as a compute capability: the first with TF32


def on_gpu(block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
    """Add to the rows' results, and return the columns' sums."""
    if _has_triton(torch_device()):
        from anypca._sweep import fused

        if fused.suits(block, request):
            return fused.fused_pass(block, request, results)
    return tiled_pass(block, request, results)


@cache
def _has_triton(device: str) -> bool:
    """Whether it is installed and can build kernels for the device."""
    if find_spec("triton") is None:
        return False
    try:
        import triton

        if device == "cpu":
            return os.environ.get("TRITON_INTERPRET") == "1"
        # Starting its driver takes a C compiler and Python's headers.
        if triton.runtime.driver.active.get_current_target().arch >= _OLDEST_CARD:
            return True
        cause = "the card is older than the A100"
    except Exception as error:
        cause = str(error).partition("\n")[0]
    notify(f"Triton cannot run here, so the GPU's fit is several times slower. The cause: {cause}")
    return False


def tiled_pass(block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
    """Plain PyTorch, through the family's own NumPy formulas."""
    cells, family = block.cells, block.family
    assert isinstance(cells, DeviceCells)
    # As on the CPU, a family that is not compiled may need float64.
    dtype: Any = request.dtype if type(family)._formula and family._formula_travels else np.float64
    left, right = (on_device(factor, dtype) for factor in (request.left, request.right))
    for_rows, for_columns = (
        [on_device(x, dtype) for x in thin] for thin in (request.for_rows, request.for_columns)
    )
    (n_rows, n_columns), variance = cells.shape, request.variance
    spread = [on_device(factor, dtype) for factor in variance[:2]] if variance else []
    column_sums = [np.zeros((n_columns, thin.shape[1]), like=left) for thin in for_columns]
    height = max(1, _TILE_CELLS // n_columns)
    for start in range(0, n_rows, height):
        rows = slice(start, min(start + height, n_rows))
        x, link = cells.panel(rows, dtype), left[rows] @ right.T
        if request.offset is not None:
            link += request.offset[rows][:, block.columns]
        if variance is None:
            evaluated = family._evaluate(x, link)
        else:
            evaluated = family._expected(x, link, spread[0][rows] @ spread[1].T, variance.n_nodes)
        tiles = [on_device(tile, dtype) for tile in evaluated]
        if cells.has_gaps:
            missing = np.isnan(x)
            tiles = [np.where(missing, 0, tile) for tile in tiles]
        results.loss[rows] += tiles[0].sum(axis=1)
        for order, tile in enumerate(tiles[1:]):
            results.sums[order][rows] += tile @ for_rows[order]
            column_sums[order] += tile.T @ for_columns[order][rows]
    return column_sums
