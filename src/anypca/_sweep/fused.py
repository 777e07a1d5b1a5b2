"""The pass that keeps every tile on the GPU's chip, for counts and yes/no answers.

The loss is that of a matrix of zeros, plus a correction on the stored cells. Each of the two has a
kernel that sums along lines, and runs once over the rows and once over the columns, so that nothing
is added atomically and every run gives the same bits.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import triton

from anypca._data.device_cells import DeviceCells
from anypca._data.table import Block
from anypca._device.array import DeviceArray, upload
from anypca._device.compressed import Compressed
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
_LAUNCH = {"num_stages": 2, "num_warps": 4}
_ENOUGH_PROGRAMS = 2048


class _Factor(NamedTuple):
    at_zeros: torch.Tensor
    at_stored: torch.Tensor


def suits(block: Block, request: BlockRequest) -> bool:
    """No missing cell is taken: its loss at zero could dwarf the rest before it is removed."""
    assert isinstance(block.cells, DeviceCells)
    kind, variance = _KINDS.get(type(block.family)._formula), request.variance
    rank = request.right.shape[1] + (variance.right.shape[1] if variance else 0)
    widths = [
        _padded_width(rank) + sum(_padded_width(one.shape[1]) for one in thin)
        for thin in (request.for_rows, request.for_columns)
    ]
    return (
        (kind == kernels.POISSON.value if variance else kind is not None)
        and np.dtype(request.dtype) == np.float32
        and request.offset is None
        and max(widths) <= _MOST_WIDTH
        and not block.cells.has_gaps
    )


def fused_pass(block: Block, request: BlockRequest, results: RowResults) -> list[Array]:
    cells, kind = block.cells, _KINDS[type(block.family)._formula]
    assert isinstance(cells, DeviceCells)
    table = np.zeros((2, cells.shape[1]), np.float32)
    for place, values in enumerate(block.family._formula_parameters()):
        table[place] = values
    parameters = upload(table)
    left, right = (_Factor(own, own) for own in map(_padded, (request.left, request.right)))
    if (variance := request.variance) is not None:
        # E exp(link) = exp(mean + variance / 2), while a count multiplies the mean alone.
        left = left._replace(at_zeros=_padded(request.left, variance.left / 2))
        right = right._replace(at_zeros=_padded(request.right, variance.right))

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


def _padded(*parts: Array) -> torch.Tensor:
    """Side by side."""
    width = sum(part.shape[1] for part in parts)
    if not width:
        return upload(np.zeros((1, 16), np.float32))  # never read
    tensors = [upload(part, np.float32) for part in parts]
    return torch.hstack(
        [*tensors, tensors[0].new_zeros(len(parts[0]), _padded_width(width) - width)]
    )


def _along(
    stored: Compressed,
    own_factor: _Factor,
    other_factor: _Factor,
    thin: tuple[Array, ...],
    parameters: torch.Tensor,
    kind: int,
    by_row: bool,
) -> tuple[Any, list[Any]]:
    """The sums over ``other`` for each line of ``own``: the loss, and the two products."""
    own, other = own_factor.at_zeros, other_factor.at_zeros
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
        "SLOPES": padded[0].shape[1] if thin[0].shape[1] else 0,
        "CURVATURES": padded[1].shape[1] if thin[1].shape[1] else 0,
    }
    inputs = *padded, parameters, n_own, n_other
    kernels.over_zeros[n_tiles, n_spans](
        own,
        other,
        *inputs,
        loss,
        *sums,
        span,
        RANK=own.shape[1],
        LINES=_TILE_LINES,
        STEP=_TILE_STEP,
        **_LAUNCH,
        **shared,
    )
    own, other = own_factor.at_stored, other_factor.at_stored
    last = [one[-1] for one in (loss, *sums)]
    kernels.over_stored[(n_own,)](
        own, other, *inputs, *last, *stored, RANK=own.shape[1], STEP=_ENTRIES_AT_ONCE, **shared
    )
    products = [
        own_sums.sum(0)[:, : one.shape[1]] for own_sums, one in zip(sums, thin, strict=True)
    ]
    return DeviceArray(loss.sum(0)), [DeviceArray(one) for one in products]
