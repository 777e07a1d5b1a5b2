"""The compiled walk over all the cells of some rows, a tile at a time.

A whole walk is one call without the GIL. With a call per tile, threads spend a third of their
time handing the GIL to each other.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from anypca._compiled import elementary  # noqa: F401 - it teaches numba the formulas' functions
from anypca._compiled.jit import kernel, part_of_kernels
from anypca._compiled.lanes import (
    add_lanes,
    lane_access,
    positive_part,
    square_root,
    store,
    where_observed,
)
from anypca._compiled.products import add_dot_products, add_product
from anypca._sweep.compiled_pass import COLUMN_STEP, TILE_COLUMNS

Formula = Callable[..., Any]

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


@part_of_kernels
def _normalise(links: Any, halves: Any, uncertain: bool, is_last: Any, width: int) -> None:
    """Shift each run of levels so that exp(link + half its variance) sums to 1."""
    start = 0
    for last in range(width):
        if is_last[last] or last == width - 1:
            peak, total = links[start], links.dtype.type(0)
            for level in range(start, last + 1):
                peak = max(peak, links[level] + halves[level] if uncertain else links[level])
            for level in range(start, last + 1):
                total += np.exp(
                    (links[level] + halves[level] if uncertain else links[level]) - peak
                )
            shift = peak + np.log(total)
            for level in range(start, last + 1):
                links[level] -= shift
            start = last + 1


@cache
def compiled_formulas(formula: Formula, closed_form: Formula | None) -> Formula:
    """Lets kernels call the formula, and returns the compiled twin of `Family._expected`."""
    part_of_kernels(formula, inline=True)

    def in_closed_form(x: Any, mean: Any, half: Any, first: Any, second: Any, _rule: Any) -> Any:
        return closed_form(x, mean, half, first, second)  # type: ignore[misc]

    def by_quadrature(x: Any, mean: Any, half: Any, first: Any, second: Any, rule: Any) -> Any:
        points, least_variance = rule
        spread = square_root(positive_part(half + half) + _fill(least_variance))
        loss = slope = moment = _fill(points.dtype.type(0))
        for place in range(points.shape[1]):
            node, weight = _fill(points[0, place]), _fill(points[1, place])
            own_loss, own_slope, _ = formula(x, mean + node * spread, first, second)
            loss, slope = loss + weight * own_loss, slope + weight * own_slope
            moment = moment + weight * node * own_slope
        return loss, slope, positive_part(moment / spread)

    if closed_form is not None:
        part_of_kernels(closed_form, inline=True)
    return part_of_kernels(in_closed_form if closed_form else by_quadrature, inline=True)


@cache
def tile_kernel(
    formula: Formula, expected_formula: Formula | None, normalises: bool = False
) -> Callable[..., None]:
    """The kernel for one family's formulas. If it ``normalises``, all columns are one tile."""
    expected = compiled_formulas(formula, expected_formula)

    def cross(
        n_columns: int,
        dense: Any,
        stored: Any,
        cursor: Any,
        offset: Any,
        parameters: Any,
        left: Any,
        right: Any,
        half_variance: Any,
        rule: Any,
        for_rows: Any,
        for_columns: Any,
        buffers: Any,
        row_loss: Any,
        row_sums: Any,
        column_sums: Any,
    ) -> None:
        link, curvatures, x = buffers
        wants_curvature = len(for_rows[1]) + for_columns[1].shape[1] > 0
        origin, uncertain = np.intp(0), half_variance[0].shape[1] > 0
        n_across, step = -(-n_columns // TILE_COLUMNS), len(link)
        for tile_number in range(-(-len(row_loss) // step) * n_across):
            top, first = tile_number // n_across * step, tile_number % n_across * TILE_COLUMNS
            rows, width = slice(top, top + step), min(TILE_COLUMNS, n_columns - first)
            height = min(step, len(row_loss) - top)
            for row in range(height * (len(offset) > 0)):
                for column in range(width):
                    link[row, column] = offset[top + row, first + column]
            sizes = height, left.shape[1], width
            add_product(left[rows], right, first, link, origin, sizes, len(offset) > 0)
            if uncertain:  # each half variance lies where its curvature will
                by_row, by_column = half_variance
                sizes = height, by_row.shape[1], width
                add_product(by_row[rows], by_column, first, curvatures, origin, sizes, width < 0)
            for row in range(height):
                _read_row(x, top + row, first, width, dense, stored, cursor)
                if normalises:
                    _normalise(link[row], curvatures[row], uncertain, parameters[0], width)
                total = _fill(link.dtype.type(0))
                for column in range(0, width, _RUN_BYTES // link.itemsize):
                    values, mean = _load(x, 0, column), _load(link, row, column)
                    one = _load(parameters, 0, first + column)
                    other = _load(parameters, 1, first + column)
                    if uncertain:
                        half = _load(curvatures, row, column)
                        loss, slope, curvature = expected(values, mean, half, one, other, rule)
                    else:
                        loss, slope, curvature = formula(values, mean, one, other)
                    total = total + where_observed(values, loss)
                    store(link, row, column, where_observed(values, slope))
                    if wants_curvature:
                        store(curvatures, row, column, where_observed(values, curvature))
                row_loss[top + row] += add_lanes(total)
            for order in range(2):
                tile, thin = buffers[order], for_columns[order][rows]
                add_dot_products(tile, for_rows[order], first, row_sums[order][rows], width)
                sizes = thin.shape[1], height, width
                add_product(thin.T, tile, origin, column_sums[order], first, sizes, width > 0)

    return kernel(cross)
