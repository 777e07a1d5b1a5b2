"""A pass over a block whose cells are on the GPU."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from anypca._data.device_cells import DeviceCells
from anypca._data.table import Block
from anypca._device.array import on_device
from anypca._sweep.request import BlockRequest, LinkVariance, RowResults
from anypca._types import Array
from anypca.families import Poisson

_TILE_CELLS = 1 << 25


def on_gpu(block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
    """Add to the rows' results, and return the columns' sums."""
    if find_spec("triton") is not None:
        from anypca._sweep import fused

        if request.variance is None and fused.suits(block, request):
            return fused.fused_pass(block, request, results)
        if request.variance is not None and type(block.family)._formula is Poisson._formula:
            shifted = _shifted(request, request.variance)
            if fused.suits(block, shifted):
                own = RowResults.zeros(request.left, shifted.for_rows, request.dtype)
                column_sums = fused.fused_pass(block, shifted, own)
                _add_unshifted(block, request.variance, own, results)
                return column_sums
    return tiled_pass(block, request, results)


def _shifted(request: BlockRequest, variance: LinkVariance) -> BlockRequest:
    """E exp(link) = exp(mean + variance / 2), so the plain Poisson kernels serve."""
    return request._replace(
        left=np.hstack([request.left, variance.left / 2]),
        right=np.hstack([request.right, variance.right]),
        variance=None,
    )


def _add_unshifted(
    block: Block, variance: LinkVariance, shifted: RowResults, results: RowResults
) -> None:
    """The shift also took x * variance / 2 from each cell's loss."""
    assert isinstance(block.cells, DeviceCells)
    owed = np.einsum("ij,ij->i", block.cells.times(variance.right), variance.left) / 2
    results.loss[:] += shifted.loss + owed
    for total, share in zip(results.sums, shifted.sums, strict=True):
        total += share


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
