"""The compiled walk over panels of rows, each with columns of its own.

In a tile, each line is one column, and the panel's rows lie along it. So the scattered columns'
numbers are only ever copied in whole runs, and never transposed. Stored cells are blanked wherever
a column was not certain to be drawn, and `stored_kernel` then adds those.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from anypca._compiled.jit import kernel, part_of_kernels
from anypca._compiled.lanes import lane_access, store, where_observed
from anypca._compiled.products import add_product
from anypca._sweep.stored_kernel import stored_walk
from anypca._sweep.tile_kernel import Formula, compiled_formulas

_load, _fill = lane_access(64)


@part_of_kernels
def _gather(matrix: Any, lines: Any, out: Any) -> None:
    for number in range(len(lines)):
        for first in range(0, matrix.shape[1], 64 // out.itemsize):
            store(out, number, first, _load(matrix, lines[number], first))


@part_of_kernels
def _scatter(sums: Any, lines: Any, out: Any) -> None:
    for number in range(len(lines)):
        line = lines[number]
        for first in range(0, out.shape[1], 64 // out.itemsize):
            store(out, line, first, _load(out, line, first) + _load(sums, number, first))


@part_of_kernels
def _gather_transposed(matrix: Any, rows: Any, depth: int, out: Any) -> None:
    for number in range(len(rows)):
        row = np.uintp(rows[number])
        for entry in range(depth):
            out[entry, number] = matrix[row, entry]


@part_of_kernels
def _read_tile(x: Any, first: int, n_lines: int, stored: Any, cursor: Any) -> None:
    ends, places, values = stored
    for line in range(n_lines):
        for row in range(0, x.shape[1], 64 // x.itemsize):
            store(x, line, row, _fill(x.dtype.type(0)))
    for row in range(len(ends)):
        cell = np.uintp(cursor[row])
        while cell < np.uintp(ends[row]) and places[cell] < first + n_lines:
            x[np.uintp(places[cell] - first), row] = values[cell]
            cell += np.uintp(1)
        cursor[row] = cell


@part_of_kernels
def _room_to_split(stored: Any, row_ends: Any, all_rows: Any) -> Any:
    """For all panels. A Dask worker's allocator would ask the system anew for each one's."""
    pointers, _, values = stored
    most = 0
    for panel in range(len(row_ends) - 1):
        count = 1
        for row in all_rows[row_ends[panel] : row_ends[panel + 1]]:
            count += pointers[row + 1] - pointers[row]
        most = max(most, count)
    return np.empty((2, most), np.int32), np.empty((2, most), values.dtype)


@part_of_kernels
def _split(stored: Any, rows: Any, places: Any, rate: float, column_rates: Any, room: Any) -> Any:
    """The rows' stored cells in the panel's columns, and those whose columns are not certain."""
    (pointers, indices, values), (found, held) = stored, room
    ends = np.zeros((2, len(rows) + 1), np.int64)
    n_inside = n_apart = np.uintp(0)
    for number in range(len(rows)):
        for cell in range(np.uintp(pointers[rows[number]]), np.uintp(pointers[rows[number] + 1])):
            column, value = np.uintp(indices[cell]), values[cell]
            is_apart = rate * column_rates[column] < 1
            # Written always and kept sometimes, since branches here could not be predicted.
            found[0, n_inside], held[0, n_inside] = places[column], np.nan if is_apart else value
            found[1, n_apart], held[1, n_apart] = column, value
            n_inside += np.uintp(places[column] >= 0)
            n_apart += np.uintp(is_apart)
        ends[0, number + 1], ends[1, number + 1] = n_inside, n_apart
    return (ends[0, 1:], found[0], held[0]), ends[0, :-1].copy(), (ends[1], found[1], held[1])


@cache
def panel_kernel(formula: Formula, expected_formula: Formula | None) -> Callable[..., None]:
    """The kernel for one family's formulas."""
    expected = compiled_formulas(formula, expected_formula)
    add_stored = part_of_kernels(stored_walk(formula, expected_formula))

    @part_of_kernels
    def evaluate(
        tile: Any, n_lines: int, settings: Any, uncertain: bool, rule: Any, losses: Any
    ) -> None:
        """Replaces the links by weighted slopes, and any half variances by weighted curvatures."""
        links, curvatures, x, totals = tile
        for row in range(0, len(losses), 64 // x.itemsize):
            total = _fill(x.dtype.type(0))
            for line in range(n_lines):
                values, mean = _load(x, line, row), _load(links, line, row)
                one, other = _fill(settings[line, 0]), _fill(settings[line, 1])
                if uncertain:
                    half = _load(curvatures, line, row)
                    loss, slope, curvature = expected(values, mean, half, one, other, rule)
                else:
                    loss, slope, curvature = formula(values, mean, one, other)
                weight = _fill(settings[line, 2])
                total = total + where_observed(values, weight * loss)
                store(links, line, row, where_observed(values, weight * slope))
                store(curvatures, line, row, where_observed(values, weight * curvature))
            store(totals, 0, row, total)
        for row in range(len(losses)):
            losses[row] += totals[0, row]

    def walk(
        ends: Any,
        all_rows: Any,
        all_columns: Any,
        rates: Any,
        keeps_stored: bool,
        stored: Any,
        parameters: Any,
        by_row: Any,
        by_column: Any,
        depths: Any,
        rule: Any,
        buffers: Any,
        row_loss: Any,
        row_sums: Any,
        column_sums: Any,
    ) -> None:
        (panel_rates, column_rates), origin = rates, np.intp(0)
        of_rows, of_columns, tile, sums_of_rows, sums_of_columns = buffers
        places, step = np.full(len(column_rates), -1, np.int32), len(tile[0])
        settings, uncertain = np.empty((step, 3), parameters.dtype), depths[1] > 0
        room, keep = _room_to_split(stored, ends[0], all_rows), step > 0
        for panel in range(len(panel_rates)):
            rows, rate = all_rows[ends[0][panel] : ends[0][panel + 1]], panel_rates[panel]
            columns = all_columns[ends[1][panel] : ends[1][panel + 1]]
            for number in range(len(columns)):
                places[columns[number]] = number
            inside, cursor, apart = _split(
                stored, rows, places, rate if keeps_stored else np.inf, column_rates, room
            )
            for column in columns:
                places[column] = -1

            losses, n_rows = np.zeros(len(rows)), len(rows)
            for order in range(2):
                _gather_transposed(by_row[order], rows, depths[order], of_rows[order])
                _gather(by_row[2 + order], rows, of_rows[2 + order])
            for first in range(0, len(columns), step):
                own = columns[first : first + step]
                n_lines = len(own)
                for line in range(n_lines):
                    source = min(own[line], len(parameters) - 1)
                    settings[line, 0] = parameters[source, 0]
                    settings[line, 1] = parameters[source, 1]
                    settings[line, 2] = 1 / min(1.0, rate * column_rates[own[line]])
                for part in range(4):
                    _gather(by_column[part], own, of_columns[part])
                for part in range(1 + uncertain):
                    left, sizes = of_columns[part], (n_lines, depths[part], n_rows)
                    add_product(left, of_rows[part], origin, tile[part], origin, sizes, not keep)
                _read_tile(tile[2], first, n_lines, inside, cursor)
                evaluate(tile, n_lines, settings, uncertain, rule, losses)
                for order in range(2):
                    thin, sizes = of_columns[2 + order].T, (depths[2 + order], n_lines, n_rows)
                    add_product(
                        thin, tile[order], origin, sums_of_rows[order], origin, sizes, first > 0
                    )
                    thin, sizes = of_rows[2 + order], (n_lines, n_rows, by_row[2 + order].shape[1])
                    add_product(tile[order], thin, origin, sums_of_columns, origin, sizes, not keep)
                    _scatter(sums_of_columns, own, column_sums[order])
            for number in range(n_rows * (len(columns) > 0)):
                row = np.uintp(rows[number])
                row_loss[row] += losses[number]
                for order in range(2):
                    total, found = row_sums[order], sums_of_rows[order]
                    for entry in range(total.shape[1]):
                        total[row, entry] += found[entry, number]
            add_stored(
                apart, rows, parameters, by_row, by_column, rule, row_loss, row_sums, column_sums
            )

    return kernel(walk)
