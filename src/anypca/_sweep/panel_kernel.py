"""The compiled walk over panels of rows, each with columns of its own.

A panel's columns are gathered a tile at a time for `tile_kernel`, with its stored cells blanked
wherever a column was not certain to be drawn. `stored_kernel` then adds those cells.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from anypca._compiled.jit import kernel, part_of_kernels
from anypca._sweep.compiled_pass import ROW_STEP, TILE_COLUMNS
from anypca._sweep.stored_kernel import stored_walk
from anypca._sweep.tile_kernel import Formula, tile_walk


@part_of_kernels
def _whole_steps(length: int) -> int:
    return length + -length % ROW_STEP


@part_of_kernels
def _rows_of(matrix: Any, rows: Any) -> Any:
    taken = np.zeros((_whole_steps(len(rows)), matrix.shape[1]), matrix.dtype)
    for number in range(len(rows)):
        for entry in range(matrix.shape[1]):
            taken[number, entry] = matrix[rows[number], entry]
    return taken


@part_of_kernels
def _transposed_rows_of(matrix: Any, rows: Any) -> Any:
    taken = np.zeros((_whole_steps(matrix.shape[1]), len(rows)), matrix.dtype)
    for number in range(len(rows)):
        for entry in range(matrix.shape[1]):
            taken[entry, number] = matrix[rows[number], entry]
    return taken


@part_of_kernels
def _gather(by_column: Any, columns: Any, weights: Any, tile: Any) -> None:
    for number in range(len(columns)):
        column, weight = np.uintp(columns[number]), weights[number]
        for entry in range(min(by_column.shape[1], len(tile))):
            tile[entry, number] = weight * by_column[column, entry]


@part_of_kernels
def _scatter(tile: Any, columns: Any, weights: Any, by_column: Any) -> None:
    for number in range(len(columns)):
        column, weight = np.uintp(columns[number]), weights[number]
        for entry in range(min(by_column.shape[1], len(tile))):
            by_column[column, entry] += weight * tile[entry, number]
    tile[:] = 0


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
    cross = part_of_kernels(tile_walk(formula, expected_formula))
    add_stored = part_of_kernels(stored_walk(formula, expected_formula))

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
        rule: Any,
        tiles: Any,
        buffers: Any,
        row_loss: Any,
        row_sums: Any,
        column_sums: Any,
    ) -> None:
        (panel_rates, column_rates), dtype = rates, parameters.dtype
        places, nothing = np.full(len(column_rates), -1, np.int32), np.empty((0, 0), dtype)
        ones, settings = np.ones(TILE_COLUMNS, dtype), tiles[6]
        room = _room_to_split(stored, ends[0], all_rows)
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

            left, spread = _rows_of(by_row[0], rows), _rows_of(by_row[1], rows)
            thin = _transposed_rows_of(by_row[2], rows), _transposed_rows_of(by_row[3], rows)
            losses = np.zeros(len(rows))
            sums = (
                np.zeros((len(left), len(tiles[2])), dtype),
                np.zeros((len(left), len(tiles[3])), dtype),
            )
            for first in range(0, len(columns), TILE_COLUMNS):
                own, weights = columns[first : first + TILE_COLUMNS], settings[2]
                for number in range(len(own)):
                    source = min(own[number], len(parameters) - 1)
                    settings[0, number] = parameters[source, 0]
                    settings[1, number] = parameters[source, 1]
                    weights[number] = 1 / min(1.0, rate * column_rates[own[number]])
                for part in range(4):
                    _gather(by_column[part], own, ones if part < 2 else weights, tiles[part])
                cross(
                    first,
                    len(own),
                    nothing,
                    inside,
                    cursor,
                    nothing,
                    settings,
                    left,
                    tiles[0],
                    (spread, tiles[1]),
                    rule,
                    (tiles[2], tiles[3]),
                    thin,
                    buffers,
                    losses,
                    sums,
                    (tiles[4], tiles[5]),
                )
                for order in range(2):
                    _scatter(tiles[4 + order], own, weights, column_sums[order])
            for number in range(len(rows)):
                row_loss[rows[number]] += losses[number]
                for order in range(2):
                    total, found = row_sums[order], sums[order]
                    for entry in range(total.shape[1]):
                        total[rows[number], entry] += found[number, entry]
            add_stored(
                apart, rows, parameters, by_row, by_column, rule, row_loss, row_sums, column_sums
            )

    return kernel(walk)
