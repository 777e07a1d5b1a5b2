"""The compiled walk from left to right across one tile's height of rows.

A whole crossing is one call without the GIL. With a call per tile, threads spend a third of their
time handing the GIL to each other.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from anypca._compiled import elementary  # noqa: F401 - it teaches numba the formulas' functions
from anypca._compiled.jit import kernel, part_of_kernels
from anypca._compiled.lanes import add_lanes, lane_access, store, where_observed
from anypca._sweep.padding import COLUMN_STEP
from anypca._sweep.tile_products import add_dot_products, add_product

TILE_COLUMNS = 512

# Two AVX registers wide, so that the long chains of dependent instructions overlap.
_RUN_BYTES = 64
_load, _fill = lane_access(_RUN_BYTES)


@part_of_kernels
def _read_row(
    x: Any, row: int, first: int, width: int, dense: Any, stored: Any, cursor: Any
) -> None:
    """Write one row of a tile into ``x``, and mark the padding after it as missing."""
    if len(dense):
        source = dense[row, first : first + width]
        for column in range(width):
            x[0, column] = source[column]
    else:
        for column in range(width):
            x[0, column] = 0
        ends, indices, values = stored
        position = cursor[row]
        while position < ends[row] and indices[position] < first + width:
            x[0, indices[position] - first] = values[position]
            position += 1
        cursor[row] = position
    for column in range(width, width + -width % COLUMN_STEP):
        x[0, column] = np.nan


@cache
def crossing(formula: Callable[..., Any]) -> Callable[..., None]:
    """The crossing for one family's formula."""
    part_of_kernels(formula, inline=True)

    def cross(
        n_columns: int,
        dense: Any,
        stored: Any,
        cursor: Any,
        offset: Any,
        parameters: Any,
        left: Any,
        right: Any,
        across: Any,
        down: Any,
        buffers: Any,
        row_loss: Any,
        row_sums: Any,
        column_sums: Any,
    ) -> None:
        link, curvature, x = buffers
        wants_curvature = len(across[1]) + len(down[1]) > 0
        origin = np.intp(0)
        for first in range(0, n_columns, TILE_COLUMNS):
            width = min(TILE_COLUMNS, n_columns - first)
            for row in range(len(offset)):
                for column in range(width):
                    link[row, column] = offset[row, first + column]
            add_product(left, right, first, link, origin, width, len(offset) > 0)
            for row in range(len(row_loss)):
                _read_row(x, row, first, width, dense, stored, cursor)
                total = _fill(link.dtype.type(0))
                for column in range(0, width, _RUN_BYTES // link.itemsize):
                    values = _load(x, 0, column)
                    loss, slope, bend = formula(
                        values,
                        _load(link, row, column),
                        _load(parameters, 0, first + column),
                        _load(parameters, 1, first + column),
                    )
                    total = total + where_observed(values, loss)
                    store(link, row, column, where_observed(values, slope))
                    if wants_curvature:
                        store(curvature, row, column, where_observed(values, bend))
                row_loss[row] += add_lanes(total)
            for order in range(2):
                tile = buffers[order]
                add_dot_products(tile, across[order], first, row_sums[order], width)
                add_product(down[order], tile, origin, column_sums[order], first, width, width > 0)

    return kernel(cross)
