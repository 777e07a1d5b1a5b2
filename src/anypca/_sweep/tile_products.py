"""Products of a tile with thin matrices.

BLAS repacks its operands on every call, which at these shapes takes half as long again as the
arithmetic. These kernels keep a small block of the result in registers and pack nothing. In
return, the caller pads the operands (see `padding`).
"""

from typing import Any

from anypca._compiled.jit import part_of_kernels
from anypca._compiled.lanes import add_lanes, lane_access, store

_load_wide, _fill_wide = lane_access(64)
_load, _fill = lane_access(32)


@part_of_kernels
def add_product(
    left: Any, right: Any, right_first: int, out: Any, out_first: int, width: int, keep: bool
) -> None:
    """Put ``left @ right`` in ``out``, on top of what is there if ``keep``.

    Only ``width`` columns are used, from ``right_first`` and from ``out_first``.
    """
    zero = _fill_wide(out.dtype.type(0))
    for column in range(0, width, 64 // out.itemsize):
        source, target = right_first + column, out_first + column
        for row in range(0, len(left), 4):
            a = b = c = d = zero
            for inner in range(left.shape[1]):
                run = _load_wide(right, inner, source)
                a = a + _fill_wide(left[row, inner]) * run
                b = b + _fill_wide(left[row + 1, inner]) * run
                c = c + _fill_wide(left[row + 2, inner]) * run
                d = d + _fill_wide(left[row + 3, inner]) * run
            if keep:
                a = a + _load_wide(out, row, target)
                b = b + _load_wide(out, row + 1, target)
                c = c + _load_wide(out, row + 2, target)
                d = d + _load_wide(out, row + 3, target)
            store(out, row, target, a)
            store(out, row + 1, target, b)
            store(out, row + 2, target, c)
            store(out, row + 3, target, d)


@part_of_kernels
def add_dot_products(tile: Any, thin: Any, first: int, out: Any, width: int) -> None:
    """Add ``tile[:, :width] @ thin[:, first:first + width].T`` to ``out``."""
    zero = _fill(out.dtype.type(0))
    for other in range(0, len(thin), 4):
        for row in range(0, len(out), 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero
            for column in range(0, width, 32 // out.itemsize):
                upper, lower = _load(tile, row, column), _load(tile, row + 1, column)
                run = _load(thin, other, first + column)
                a0, b0 = a0 + upper * run, b0 + lower * run
                run = _load(thin, other + 1, first + column)
                a1, b1 = a1 + upper * run, b1 + lower * run
                run = _load(thin, other + 2, first + column)
                a2, b2 = a2 + upper * run, b2 + lower * run
                run = _load(thin, other + 3, first + column)
                a3, b3 = a3 + upper * run, b3 + lower * run
            out[row, other] += add_lanes(a0)
            out[row, other + 1] += add_lanes(a1)
            out[row, other + 2] += add_lanes(a2)
            out[row, other + 3] += add_lanes(a3)
            out[row + 1, other] += add_lanes(b0)
            out[row + 1, other + 1] += add_lanes(b1)
            out[row + 1, other + 2] += add_lanes(b2)
            out[row + 1, other + 3] += add_lanes(b3)
