"""A numba type for a run of numbers held in vector registers.

LLVM splits a run that is wider than the processor's registers into independent instructions, so
the same kernels serve every instruction set.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count, self.bitwidth = dtype, count, dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, lanes: Lanes, array_type: Any, arguments: Any) -> Any:
    array = context.make_array(array_type)(context, builder, arguments[0])
    element = cgutils.get_item_pointer(context, builder, array_type, array, arguments[1:3])
    return builder.bitcast(element, context.get_value_type(lanes).as_pointer())


def lane_access(n_bytes: int) -> tuple[Any, Any]:
    """``load(matrix, row, column)`` and ``fill(number)`` for runs of this many bytes."""

    @intrinsic
    def load(_typing: Any, matrix: Any, _row: Any, _column: Any) -> Any:
        lanes = Lanes(matrix.dtype, 8 * n_bytes // matrix.dtype.bitwidth)

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, lanes, matrix, arguments)
            return builder.load(address, align=1, typ=context.get_value_type(lanes))

        return lanes(matrix, types.intp, types.intp), generate

    @intrinsic
    def fill(_typing: Any, number: Any) -> Any:
        lanes = Lanes(number, 8 * n_bytes // number.bitwidth)

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            empty, index = context.get_value_type(lanes)(ir.Undefined), ir.IntType(32)
            first = builder.insert_element(empty, arguments[0], index(0))
            return builder.shuffle_vector(first, empty, ir.VectorType(index, lanes.count)(None))

        return lanes(number), generate

    return load, fill


@intrinsic
def store(_typing: Any, matrix: Any, _row: Any, _column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, lanes, matrix, arguments), align=1)

    return types.void(matrix, types.intp, types.intp, lanes), generate


@intrinsic
def add_lanes(_typing: Any, lanes: Any) -> Any:
    """The sum of a run, by halving."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        run, count, index = arguments[0], lanes.count, ir.IntType(32)
        while count > 1:
            count //= 2
            low, high = (
                builder.shuffle_vector(run, run, ir.VectorType(index, count)(list(places)))
                for places in (range(count), range(count, 2 * count))
            )
            run = builder.fadd(low, high)
        return builder.extract_element(run, index(0))

    return lanes.dtype(lanes), generate


@intrinsic
def where_observed(_typing: Any, x: Any, lanes: Any) -> Any:
    """``lanes``, with zero wherever ``x`` is NaN."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values, kept = arguments
        return builder.select(builder.fcmp_ordered("ord", values, values), kept, kept.type(None))

    return lanes(x, lanes), generate


@intrinsic
def positive_part(_typing: Any, lanes: Any) -> Any:
    """A NaN is passed on."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        run, zero = arguments[0], arguments[0].type(None)
        return builder.select(builder.fcmp_ordered("<", run, zero), zero, run)

    return lanes(lanes), generate


@intrinsic
def square_root(_typing: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        name, kind = f"llvm.sqrt.v{lanes.count}f{lanes.bitwidth}", arguments[0].type
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(root, arguments)

    return lanes(lanes), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def _type(_context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Lanes) and a == b else None

    @lower_builtin(operation, Lanes, Lanes)
    def _lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@type_callable(operator.neg)
def _type_negation(_context: Any) -> Any:
    return lambda a: a if isinstance(a, Lanes) else None


@lower_builtin(operator.neg, Lanes)
def _negate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.fneg(arguments[0])
