"""Products of small matrices, for kernels.

BLAS repacks its operands on every call, which at these shapes takes half as long again as the
arithmetic. These keep a block of the result in registers and pack nothing. In return, the caller
pads the operands to whole steps of 4 rows and of 64 bytes.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from anypca._compiled.jit import part_of_kernels
from anypca._compiled.lanes import add_lanes, lane_access

# A block that is two registers wide keeps the multipliers busy, and a wider one would spill.
_REGISTER_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
_load, _fill = lane_access(_REGISTER_BYTES)


def _block_product(n_bytes: int) -> Any:
    @intrinsic
    def add_block(_typing: Any, left: Any, right: Any, out: Any, places: Any, keep: Any) -> Any:
        """``places`` are the first row, the first columns of ``right`` and ``out``, and a depth."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            count, index = 8 * n_bytes // out.dtype.bitwidth, ir.IntType(32)
            run = ir.VectorType(context.get_value_type(out.dtype), count)
            first_row, source, target, depth = cgutils.unpack_tuple(builder, arguments[3])

            def address(number: int, *indices: Any) -> Any:
                kind = signature.args[number]
                array = context.make_array(kind)(context, builder, arguments[number])
                return cgutils.get_item_pointer(context, builder, kind, array, indices)

            def run_at(number: int, *indices: Any) -> Any:
                return builder.bitcast(address(number, *indices), run.as_pointer())

            rows = [builder.add(first_row, first_row.type(step)) for step in range(4)]
            totals = [cgutils.alloca_once_value(builder, run(None)) for _ in rows]
            with cgutils.for_range(builder, depth) as loop:
                numbers = builder.load(run_at(1, loop.index, source), align=1, typ=run)
                for row, total in zip(rows, totals, strict=True):
                    factor = builder.load(address(0, row, loop.index))
                    factor = builder.insert_element(run(ir.Undefined), factor, index(0))
                    factor = builder.shuffle_vector(
                        factor, factor, ir.VectorType(index, count)(None)
                    )
                    product = builder.fmul(factor, numbers, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), product, flags=["contract"]), total
                    )
            for row, total in zip(rows, totals, strict=True):
                result, place = builder.load(total), run_at(2, row, target)
                added = builder.fadd(result, builder.load(place, align=1, typ=run))
                builder.store(builder.select(arguments[4], added, result), place, align=1)

        return types.void(left, right, out, types.UniTuple(types.intp, 4), types.boolean), generate

    return add_block


_add_wide_block, _add_block = _block_product(2 * _REGISTER_BYTES), _block_product(64)


@part_of_kernels
def add_product(
    left: Any, right: Any, right_first: int, out: Any, out_first: int, sizes: Any, keep: bool
) -> None:
    """Put ``left @ right`` in ``out``, on top of what is there if ``keep``.

    ``sizes`` are the rows and columns that count of ``left``, and the columns that count of the
    others, from ``right_first`` and from ``out_first``.
    """
    height, depth, width = sizes
    for column in range(0, width, 2 * _REGISTER_BYTES // out.itemsize):
        for row in range(0, height, 4):
            places = row, right_first + column, out_first + column, depth
            if (width - column) * out.itemsize > 64:
                _add_wide_block(left, right, out, places, keep)
            else:
                _add_block(left, right, out, places, keep)


@part_of_kernels
def add_dot_products(tile: Any, thin: Any, first: int, out: Any, width: int) -> None:
    """Add ``tile[:, :width] @ thin[:, first:first + width].T`` to ``out``."""
    zero = _fill(out.dtype.type(0))
    for other in range(0, len(thin), 4):
        for row in range(0, len(out), 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero
            for column in range(0, width, _REGISTER_BYTES // out.itemsize):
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
