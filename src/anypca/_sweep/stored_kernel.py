"""The compiled walk over scattered cells, which costs about four times as much a cell as a tile.

A column's numbers are read in runs, of which the last ends with them and so may overlap the one
before. A row's numbers are laid out to match.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from anypca._compiled.jit import part_of_kernels
from anypca._compiled.lanes import add_lanes, lane_access, store, where_observed
from anypca._sweep.tile_kernel import Formula, compiled_formulas

_load, _fill = lane_access(32)
_load_wide, _fill_wide = lane_access(64)  # what the formulas take
_X, _LINK, _HALF_VARIANCE, _FIRST, _SECOND, _SLOPE, _CURVATURE = range(7)
_AT_ONCE = 128  # cells, whose columns' numbers then stay in the nearest cache


@part_of_kernels
def _place(entry: int, width: int, step: int) -> int:
    """Where one of a row's numbers lies in its runs."""
    return entry + (-width % step if step <= width - width % step <= entry else 0)


@part_of_kernels
def _dot_products(runs: Any, part: int, by_column: Any, columns: Any, n: int, out: Any) -> None:
    step = 32 // runs.itemsize
    width, last = by_column.shape[1], by_column.shape[1] - step
    for cell in range(n):
        total, column = _load(runs, part, 0) * _load(by_column, columns[cell], 0), columns[cell]
        for first in range(step, width, step):
            total = total + _load(runs, part, first) * _load(by_column, column, min(first, last))
        out[_LINK + part, cell] = add_lanes(total)


@part_of_kernels
def _gather(cells: Any, order: int, by_column: Any, columns: Any, n: int, runs: Any) -> None:
    """An odd last cell is paired with one whose share is zero."""
    step, shares = 32 // runs.itemsize, _SLOPE + order
    for first in range(0, by_column.shape[1], step):
        source = min(first, by_column.shape[1] - step)
        even, odd = _load(runs, 4 + order, first), _fill(runs.dtype.type(0))
        for pair in range((n + 1) // 2):
            a, b = np.uintp(2 * pair), np.uintp(2 * pair + 1)
            even = even + _fill(cells[shares, a]) * _load(by_column, columns[a], source)
            odd = odd + _fill(cells[shares, b]) * _load(by_column, columns[b], source)
        store(runs, 4 + order, first, even + odd)


@part_of_kernels
def _scatter(cells: Any, order: int, runs: Any, columns: Any, n: int, out: Any) -> None:
    for cell in range(n):
        column, share = columns[cell], _fill(cells[_SLOPE + order, cell])
        for first in range(0, out.shape[1], 32 // out.itemsize):
            added = share * _load(runs, 2 + order, first)
            store(out, column, first, _load(out, column, first) + added)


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
        uncertain, step = by_row[1].shape[1] > 0, 32 // values.itemsize
        cells = np.zeros((7, _AT_ONCE + 2 * step), values.dtype)
        columns, widest = np.zeros(_AT_ONCE + 1, np.intp), 0
        for part in range(4):
            widest = max(widest, by_row[part].shape[1], by_column[part].shape[1])
        runs = np.zeros((6, widest + step), values.dtype)  # the row's four parts, and its two sums
        for number in range(len(rows)):
            row = rows[number]
            if pointers[number] == pointers[number + 1]:
                continue
            for part in range(4):
                own = by_row[part]
                for entry in range(own.shape[1]):
                    place = _place(entry, own.shape[1], step) if part < 2 else entry
                    runs[part, place] = own[row, entry]
            for start in range(pointers[number], pointers[number + 1], _AT_ONCE):
                n = min(_AT_ONCE, pointers[number + 1] - start)
                for cell in range(n):
                    columns[cell] = column = indices[start + cell]
                    source = min(column, len(parameters) - 1)
                    cells[_X, cell] = values[start + cell]
                    cells[_FIRST, cell] = parameters[source, 0]
                    cells[_SECOND, cell] = parameters[source, 1]
                for cell in range(n, n + 2 * step):
                    cells[_X, cell] = np.nan
                for part in range(1 + uncertain):
                    _dot_products(runs, part, by_column[part], columns, n, cells)
                total = _fill_wide(cells.dtype.type(0))
                for first in range(0, n, 2 * step):
                    x, mean = _load_wide(cells, _X, first), _load_wide(cells, _LINK, first)
                    one, other = _load_wide(cells, _FIRST, first), _load_wide(cells, _SECOND, first)
                    if uncertain:
                        half = _load_wide(cells, _HALF_VARIANCE, first)
                        loss, slope, curvature = expected(x, mean, half, one, other, rule)
                    else:
                        loss, slope, curvature = formula(x, mean, one, other)
                    total = total + where_observed(x, loss)
                    store(cells, _SLOPE, first, where_observed(x, slope))
                    store(cells, _CURVATURE, first, where_observed(x, curvature))
                row_loss[row] += add_lanes(total)
                for order in range(2):
                    _gather(cells, order, by_column[2 + order], columns, n, runs)
                    if column_sums[order].shape[1]:
                        _scatter(cells, order, runs, columns, n, column_sums[order])
            for order in range(2):
                sums = row_sums[order]
                for entry in range(sums.shape[1]):
                    sums[row, entry] += runs[4 + order, _place(entry, sums.shape[1], step)]
                runs[4 + order] = 0

    return walk
