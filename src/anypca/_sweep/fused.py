"""The pass that keeps every tile on the GPU's chip, for counts and yes/no answers.

The loss is that of a matrix of zeros, plus a correction on the stored cells. Each of the two has a
kernel that sums along lines, and runs once over the rows and once over the columns, so that nothing
is added atomically and every run gives the same bits.
"""

import os
from typing import Any

import numpy as np
import torch
import triton

from anypca._data.device_cells import DeviceCells, Stored
from anypca._data.table import Block
from anypca._device.array import DeviceArray, upload
from anypca._sweep import fused_kernels as kernels
from anypca._sweep.request import BlockRequest, RowResults
from anypca._types import Array
from anypca.families import Binomial, NegativeBinomial, Poisson
from anypca.families._negative_binomial import DispersionDerivatives

_KINDS: dict[Any, int] = {
    family._formula: kind.value
    for family, kind in (
        (Poisson, kernels.POISSON),
        (Binomial, kernels.BINOMIAL),
        (NegativeBinomial, kernels.NEGATIVE_BINOMIAL),
        (DispersionDerivatives, kernels.DISPERSION),
    )
}
# Of a factor and the two thin matrices together. More would not fit in a small card's chip.
_MOST_WIDTH = 256
_TILE_LINES, _TILE_STEP, _ENTRIES_AT_ONCE = 64, 32, 64
_ENOUGH_PROGRAMS = 2048


def suits(block: Block, request: BlockRequest) -> bool:
    """No missing cell is taken: its loss at zero could dwarf the rest before it is removed."""
    assert isinstance(block.cells, DeviceCells)
    widths = [
        sum(_padded_width(one.shape[1]) for one in (request.right, *thin))
        for thin in (request.for_rows, request.for_columns)
    ]
    return (
        type(block.family)._formula in _KINDS
        and np.dtype(request.dtype) == np.float32
        and request.offset is None
        and max(widths) <= _MOST_WIDTH
        and not block.cells.has_gaps
        and (block.cells.by_row.values.is_cuda or os.environ.get("TRITON_INTERPRET") == "1")
    )


def fused_pass(block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
    cells, kind = block.cells, _KINDS[type(block.family)._formula]
    assert isinstance(cells, DeviceCells)
    table = np.zeros((2, cells.shape[1]), np.float32)
    for place, values in enumerate(block.family._formula_parameters()):
        table[place] = values
    parameters, left, right = upload(table), _padded(request.left), _padded(request.right)

    loss, sums = _along(cells.by_row, left, right, request.for_rows, parameters, kind, by_row=True)
    results.loss[:] += loss
    for total, share in zip(results.sums, sums, strict=True):
        total += share
    if not any(thin.shape[1] for thin in request.for_columns):
        return [np.zeros((cells.shape[1], 0))] * 2
    return _along(
        cells.by_column, right, left, request.for_columns, parameters, kind, by_row=False
    )[1]


def _padded_width(width: int) -> int:
    """A power of two, and at least the 16 columns that Triton's products need."""
    return max(16, triton.next_power_of_2(width))


def _padded(matrix: Array) -> torch.Tensor:
    width = matrix.shape[1]
    if not width:
        return upload(np.zeros((1, 16), np.float32))  # never read
    padding = _padded_width(width) - width
    return torch.nn.functional.pad(upload(matrix, np.float32), (0, padding)).contiguous()


def _along(
    stored: Stored,
    own: torch.Tensor,
    other: torch.Tensor,
    thin: tuple[Array, ...],
    parameters: torch.Tensor,
    kind: int,
    by_row: bool,
) -> tuple[Any, list[Any]]:
    """The sums over ``other`` for each line of ``own``: the loss, and the two products."""
    padded, n_own, n_other = [_padded(one) for one in thin], len(own), len(other)
    n_tiles = triton.cdiv(n_own, _TILE_LINES)
    # Few lines would leave most of the GPU idle, so long ones are cut into spans.
    n_steps = triton.cdiv(triton.cdiv(n_other, _TILE_STEP), triton.cdiv(_ENOUGH_PROGRAMS, n_tiles))
    span = max(n_steps, 8) * _TILE_STEP
    n_spans = triton.cdiv(n_other, span)
    # The last layer is the correction's.
    loss = own.new_zeros((n_spans + 1, n_own), dtype=torch.float64)
    sums = [
        own.new_zeros((n_spans + 1, n_own, wide.shape[1] if one.shape[1] else 1))
        for one, wide in zip(thin, padded, strict=True)
    ]
    shared = {
        "KIND": kind,
        "BY_ROW": by_row,
        "RANK": own.shape[1],
        "SLOPES": padded[0].shape[1] if thin[0].shape[1] else 0,
        "CURVATURES": padded[1].shape[1] if thin[1].shape[1] else 0,
    }
    inputs = own, other, *padded, parameters, n_own, n_other
    kernels.over_zeros[n_tiles, n_spans](
        *inputs, loss, *sums, span, LINES=_TILE_LINES, STEP=_TILE_STEP, num_stages=2, **shared
    )
    last = [one[-1] for one in (loss, *sums)]
    kernels.over_stored[(n_own,)](*inputs, *last, *stored, STEP=_ENTRIES_AT_ONCE, **shared)
    products = [
        own_sums.sum(0)[:, : one.shape[1]] for own_sums, one in zip(sums, thin, strict=True)
    ]
    return DeviceArray(loss.sum(0)), [DeviceArray(one) for one in products]
