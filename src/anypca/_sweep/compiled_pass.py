"""A pass over a block whose family has a compiled formula.

The kernels work in whole blocks and check no bounds, so every operand is padded here.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from anypca._data.table import Block
from anypca._sweep.numpy_pass import NumpyPass
from anypca._sweep.request import BlockRequest, LinkVariance, RowResults
from anypca._types import Array
from anypca.families._quadrature import least_variance, normal_rule

TILE_COLUMNS = 512
ROW_STEP = 4
COLUMN_STEP = 16
_CACHE_LINE = 64
_MOST_UNCOMPILED_CELLS, _MOST_CELLS_OF_A_LONE_PASS = 1000, 5_000_000
_TILE_ROWS, _MOST_TILE_ROWS = 96, 1024
# A call's dense cells are copied, so they should stay in the cache.
_DENSE_CELLS_AT_ONCE, _SPARSE_ROWS_AT_ONCE = 1 << 18, 4096

KernelCells = tuple[Array, tuple[Array, Array, Array], Array]  # dense, stored and a cursor


def round_up(length: int, step: int) -> int:
    return -(-length // step) * step


def aligned_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> Array:
    """Zeros whose rows are padded to whole cache lines, and start on one."""
    width = round_up(n_columns, _CACHE_LINE // np.dtype(dtype).itemsize)
    memory = np.zeros(n_rows * width + _CACHE_LINE, dtype)
    skip = -memory.__array_interface__["data"][0] % _CACHE_LINE // memory.itemsize
    return memory[skip : skip + n_rows * width].reshape(n_rows, width)


def padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> Array:
    """Zeros of at least this shape, in whole steps."""
    # An odd number of steps per row spreads a column over all of the cache's sets.
    width = (-(-n_columns // COLUMN_STEP) | 1) * COLUMN_STEP
    return aligned_zeros(round_up(n_rows, ROW_STEP), width, dtype)


def padded(matrix: Array, dtype: DTypeLike, zeros: Callable[..., Array] = padded_zeros) -> Array:
    """A copy in the corner of such ``zeros``."""
    result = zeros(matrix.shape[0], matrix.shape[1], dtype)
    result[: matrix.shape[0], : matrix.shape[1]] = matrix
    return result


def _whole_rows(n_rows: int, n_columns: int, dtype: DTypeLike) -> Array:
    return np.zeros((round_up(n_rows, ROW_STEP), n_columns), dtype)


def _whole_columns(n_rows: int, n_columns: int, dtype: DTypeLike) -> Array:
    return np.zeros((n_rows, round_up(n_columns, ROW_STEP)), dtype)


def walker(
    block: Block, request: BlockRequest, *, is_alone: bool = False
) -> "CompiledPass | NumpyPass":
    """NumPy is about as quick on a tiny block, and spares importing numba and compiling.

    So it is on a far larger one of ordered answers, which NumPy has to recode anyway, or of a few
    columns, which a kernel pads. A pass that ``is_alone`` would not earn those seconds back either.
    """
    formula, (n_rows, n_columns) = type(block.family)._formula, block.cells.shape
    suits_numpy = block.family._takes_order or n_columns <= COLUMN_STEP // 4
    most = (
        _MOST_CELLS_OF_A_LONE_PASS
        if is_alone
        else _MOST_UNCOMPILED_CELLS * (100 if suits_numpy else 1)
    )
    tiny = n_rows * n_columns <= most and np.dtype(request.dtype) == np.float64
    straddles_tiles = block.family._takes_labels and n_columns > TILE_COLUMNS
    if formula is None or tiny or straddles_tiles:
        return NumpyPass(block, request)
    return CompiledPass(block, request)


class CompiledPass:
    """Lays out a request for `tile_kernel`. All threads share it."""

    def __init__(self, block: Block, request: BlockRequest) -> None:
        from anypca._sweep.tile_kernel import tile_kernel  # numba is slow to import

        self._block, self._request, kind = block, request, type(block.family)
        self._cross = tile_kernel(kind._formula, kind._expected_formula, kind._takes_labels)
        n_columns, dtype = len(block.columns), request.dtype
        variance = request.variance or LinkVariance(request.left[:, :0], request.right[:, :0])
        self._variance_left, self._half_right = variance.left, padded(variance.right.T / 2, dtype)
        self._rule = np.array(normal_rule(variance.n_nodes), dtype)
        self._least_variance = np.array(least_variance(dtype), dtype)[()]
        self._right = padded(request.right.T, dtype)
        self._for_rows = tuple(padded(thin.T, dtype) for thin in request.for_rows)
        self._parameters = padded_zeros(2, n_columns, dtype)
        for place, values in enumerate(block.family._formula_parameters()):
            self._parameters[place, :n_columns] = values

    def walk(self, part: slice, results: RowResults) -> list[Array]:
        """Add to these rows' results, and return their share of the columns' sums."""
        request, n_columns = self._request, len(self._block.columns)
        dtype, width = request.dtype, min(TILE_COLUMNS, n_columns)
        # Narrow tables get taller tiles, so that a tile still has enough cells.
        height = min(_TILE_ROWS * (TILE_COLUMNS // width), _MOST_TILE_ROWS, part.stop - part.start)
        buffers = tuple(padded_zeros(length, width, dtype) for length in (height, height, 1))
        column_sums = tuple(
            padded_zeros(thin.shape[1], n_columns, dtype) for thin in request.for_columns
        )
        is_dense = not sparse.issparse(self._block.cells.matrix) or self._block.family._takes_order
        is_dense |= request.offset is not None
        n_wanted = _DENSE_CELLS_AT_ONCE // n_columns if is_dense else _SPARSE_ROWS_AT_ONCE
        n_at_once = max(1, n_wanted // height) * height
        for start in range(part.start, part.stop, n_at_once):
            rows = slice(start, min(start + n_at_once, part.stop))
            left = padded(request.left[rows], dtype, _whole_rows)
            row_sums = tuple(np.zeros((len(left), len(thin)), dtype) for thin in self._for_rows)
            offset = None if request.offset is None else request.offset[rows, self._block.columns]
            if self._block.family._takes_order:
                cells, offset = self._recoded(rows, offset)
            else:
                cells = self._cells(rows)
            self._cross(
                n_columns,
                *cells,
                self._panel(offset),
                self._parameters,
                left,
                self._right,
                (padded(self._variance_left[rows], dtype, _whole_rows), self._half_right),
                (self._rule, self._least_variance),
                self._for_rows,
                tuple(padded(thin[rows], dtype, _whole_columns) for thin in request.for_columns),
                buffers,
                results.loss[rows],
                row_sums,
                column_sums,
            )
            for total, sums in zip(results.sums, row_sums, strict=True):
                total[rows] += sums[: rows.stop - start, : total.shape[1]]
        return [
            sums[: thin.shape[1], :n_columns].T
            for sums, thin in zip(column_sums, request.for_columns, strict=True)
        ]

    def _cells(self, rows: slice) -> KernelCells:
        """Dense and sparse rows in one set of types, so that one compiled variant serves all."""
        matrix, dtype = self._block.cells.matrix, self._request.dtype
        if not sparse.issparse(matrix):
            return self._dense(matrix[rows])
        pointers = matrix.indptr[rows.start : rows.stop + 1].astype(np.int64)
        held = slice(pointers[0], pointers[-1])
        pointers -= pointers[0]
        stored = (
            pointers[1:],
            matrix.indices[held].astype(np.int32),
            matrix.data[held].astype(dtype),
        )
        return self._panel(None), stored, pointers[:-1].copy()

    def _dense(self, values: Array) -> KernelCells:
        nothing = np.zeros(0, np.int64)
        stored = nothing, nothing.astype(np.int32), nothing.astype(self._request.dtype)
        return self._panel(values), stored, nothing

    def _recoded(self, rows: slice, offset: Array | None) -> tuple[KernelCells, Array]:
        """A formula has no table to look a level's thresholds up in, so each cell has its own."""
        x = self._block.cells.matrix[rows]
        operands = self._block.family._formula_operands(x.toarray() if sparse.issparse(x) else x)
        assert operands is not None
        values, shifts = operands
        return self._dense(values), shifts if offset is None else shifts + offset

    def _panel(self, rows: Array | None) -> Array:
        return np.array(np.empty((0, 0)) if rows is None else rows, self._request.dtype, order="C")
