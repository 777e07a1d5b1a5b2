"""Buffers laid out for the kernels, which work in whole blocks and check no bounds."""

import numpy as np
from numpy.typing import DTypeLike

from anypca._types import Array

TILE_COLUMNS = 512
ROW_STEP = 4
COLUMN_STEP = 16
_CACHE_LINE = 64


def round_up(length: int, step: int) -> int:
    return -(-length // step) * step


def padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> Array:
    """Zeros of at least this shape, each row starting on a cache line."""
    # An odd number of steps per row spreads a column over all of the cache's sets.
    shape = round_up(n_rows, ROW_STEP), (-(-n_columns // COLUMN_STEP) | 1) * COLUMN_STEP
    size = shape[0] * shape[1]
    memory = np.zeros(size + _CACHE_LINE, dtype)
    skip = -memory.__array_interface__["data"][0] % _CACHE_LINE // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


def padded(matrix: Array, dtype: DTypeLike) -> Array:
    result = padded_zeros(matrix.shape[0], matrix.shape[1], dtype)
    result[: matrix.shape[0], : matrix.shape[1]] = matrix
    return result


def whole_rows(matrix: Array, dtype: DTypeLike) -> Array:
    """A copy with rows of zeros added, up to a whole number of steps."""
    result = np.zeros((round_up(len(matrix), ROW_STEP), matrix.shape[1]), dtype)
    result[: len(matrix)] = matrix
    return result
