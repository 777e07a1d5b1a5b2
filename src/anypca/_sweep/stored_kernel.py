"""The compiled walk over scattered cells, which costs several times as much a cell as a tile.

The numbers of each row and of each column are padded to whole runs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from anypca._compiled.jit import part_of_kernels
from anypca._compiled.lanes import add_lanes, lane_access, store, where_observed
from anypca._sweep.tile_kernel import Formula, compiled_formulas

_load, _fill = lane_access(64)
_X, _LINK, _HALF_VARIANCE, _FIRST, _SECOND, _SLOPE, _CURVATURE = range(7)
_AT_ONCE = 128  # cells, whose columns' numbers then stay in the nearest cache


@part_of_kernels
def _dot_products(by_row: Any, row: int, by_column: Any, columns: Any, n: int, out: Any) -> None:
    step = 64 // out.itemsize
    for cell in range(n):
        total, column = _fill(out.dtype.type(0)), columns[cell]
        for first in range(0, by_column.shape[1], step):
            total = total + _load(by_row, row, first) * _load(by_column, column, first)
        out[cell] = add_lanes(total)


@part_of_kernels
def _gather(shares: Any, by_column: Any, columns: Any, n: int, sums: Any, order: int) -> None:
    """An odd last cell is paired with one whose share is zero."""
    for first in range(0, by_column.shape[1], 64 // sums.itemsize):
        even, odd = _load(sums, order, first), _fill(sums.dtype.type(0))
        for pair in range((n + 1) // 2):
            a, b = np.uintp(2 * pair), np.uintp(2 * pair + 1)
            even = even + _fill(shares[a]) * _load(by_column, columns[a], first)
            odd = odd + _fill(shares[b]) * _load(by_column, columns[b], first)
        store(sums, order, first, even + odd)


@part_of_kernels
def _scatter(shares: Any, by_row: Any, row: int, columns: Any, n: int, out: Any) -> None:
    for cell in range(n if out.shape[1] else 0):
        column, share = columns[cell], _fill(shares[cell])
        for first in range(0, out.shape[1], 64 // out.itemsize):
            store(out, column, first, _load(out, column, first) + share * _load(by_row, row, first))


def stored_walk(formula: Formula, expected_formula: Formula | None) -> Callable[..., None]:
    expected = compiled_formulas(formula, expected_formula)

    def walk(
        stored: Any,
        rows: Any,
        parameters: Any,
        by_row: Any,
        by_column: Any,
        rule: Any,
        row_loss: Any,
        row_sums: Any,
        column_sums: Any,
    ) -> None:
        pointers, indices, values = stored
        uncertain, step = by_row[1].shape[1] > 0, 64 // values.itemsize
        cells, columns = (
            np.zeros((7, _AT_ONCE + step), values.dtype),
            np.zeros(_AT_ONCE + 1, np.intp),
        )
        links, shares = (cells[_LINK], cells[_HALF_VARIANCE]), (cells[_SLOPE], cells[_CURVATURE])
        sums = np.zeros((2, max(by_column[2].shape[1], by_column[3].shape[1])), values.dtype)
        for number in range(len(rows)):
            row = rows[number]
            for start in range(pointers[number], pointers[number + 1], _AT_ONCE):
                n = min(_AT_ONCE, pointers[number + 1] - start)
                for cell in range(n):
                    columns[cell] = column = indices[start + cell]
                    source = min(column, len(parameters) - 1)
                    cells[_X, cell] = values[start + cell]
                    cells[_FIRST, cell] = parameters[source, 0]
                    cells[_SECOND, cell] = parameters[source, 1]
                store(cells, _X, n, _fill(cells.dtype.type(np.nan)))
                for part in range(1 + uncertain):
                    _dot_products(by_row[part], row, by_column[part], columns, n, links[part])
                total = _fill(cells.dtype.type(0))
                for first in range(0, n, step):
                    x, mean = _load(cells, _X, first), _load(cells, _LINK, first)
                    one, other = _load(cells, _FIRST, first), _load(cells, _SECOND, first)
                    if uncertain:
                        half = _load(cells, _HALF_VARIANCE, first)
                        loss, slope, curvature = expected(x, mean, half, one, other, rule)
                    else:
                        loss, slope, curvature = formula(x, mean, one, other)
                    total = total + where_observed(x, loss)
                    store(cells, _SLOPE, first, where_observed(x, slope))
                    store(cells, _CURVATURE, first, where_observed(x, curvature))
                row_loss[row] += add_lanes(total)
                for order in range(2):
                    _gather(shares[order], by_column[2 + order], columns, n, sums, order)
                    _scatter(shares[order], by_row[2 + order], row, columns, n, column_sums[order])
            for order in range(2 * (pointers[number] < pointers[number + 1])):
                total_sums = row_sums[order]
                for entry in range(total_sums.shape[1]):
                    total_sums[row, entry] += sums[order, entry]
                    sums[order, entry] = 0

    return walk
