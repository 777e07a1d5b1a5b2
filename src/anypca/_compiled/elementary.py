"""``exp``, ``softplus`` and the normal tail on runs of lanes, without calls or branches.

Each is accurate to a few units in the last place of its argument's type, float32 or float64.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from scipy.special import erfcx

from anypca._compiled.functions import exp, logistic_parts, normal_parts
from anypca._compiled.lanes import Lanes


class _Format(NamedTuple):
    mantissa_bits: int
    exponent_bias: int
    # exp's argument is clamped. The floor keeps squares of the result out of the slow subnormals.
    floor: float
    ceiling: float
    exp_degree: int
    atanh_degree: int
    erfcx_degree: int


_FORMATS = {
    32: _Format(23, 127, -40.0, 80.0, 5, 4, 11),
    64: _Format(52, 1023, -300.0, 700.0, 11, 10, 27),
}


def _shorten(series: Sequence[float], degree: int, domain: tuple[float, float]) -> list[float]:
    """Nearly the best polynomial of this degree for a power series (Chebyshev economisation)."""
    short = Polynomial(series).convert(domain, Chebyshev).cutdeg(degree)
    return [float(coefficient) for coefficient in short.convert(kind=Polynomial).coef]


class _Emitter:
    """Writes the instructions for one type of run."""

    def __init__(self, builder: Any, vector: Any, bits: int) -> None:
        self.builder, self.vector, self.bits = builder, vector, bits
        self.format = _FORMATS[bits]

    def real(self, number: float) -> Any:
        return self.vector([number] * self.vector.count)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        product = self.builder.fmul(a, b, flags=["contract"])
        return self.builder.fadd(product, c, flags=["contract"])

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        total = self.real(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.multiply_add(total, x, self.real(coefficient))
        return total

    def pick(self, comparison: str, a: Any, b: Any) -> Any:
        """``a if a <comparison> b else b``, which passes on a NaN in ``b``."""
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)

    def exp(self, x: Any) -> Any:
        builder, real, layout = self.builder, self.real, self.format
        x = self.pick("<", real(layout.ceiling), self.pick(">", real(layout.floor), x))
        # Adding this rounds to an integer and leaves the biased exponent in the lowest bits.
        shifter = real(1.5 * 2.0**layout.mantissa_bits + layout.exponent_bias)
        shifted = self.multiply_add(x, real(1 / math.log(2)), shifter)
        rest = self.multiply_add(builder.fsub(shifted, shifter), real(-math.log(2)), x)
        integers = ir.VectorType(ir.IntType(self.bits), self.vector.count)
        places = integers([layout.mantissa_bits] * integers.count)
        power = builder.shl(builder.bitcast(shifted, integers), places)
        series = [1 / math.factorial(n) for n in range(16)]
        reduced = self.polynomial(rest, _shorten(series, layout.exp_degree, (-0.35, 0.35)))
        return builder.fmul(reduced, builder.bitcast(power, self.vector), flags=["contract"])

    def twice_atanh(self, x: Any) -> Any:
        """log((1 + x) / (1 - x)), for x within 1/3 of 0."""
        series = [2 / (2 * n + 1) for n in range(20)]
        short = _shorten(series, self.format.atanh_degree, (0, 1 / 9))
        return self.builder.fmul(x, self.polynomial(self.builder.fmul(x, x), short))

    def log(self, x: Any) -> Any:
        """From the exponent, and a mantissa between the roots of 1/2 and of 2."""
        builder, real = self.builder, self.real
        integers = ir.VectorType(ir.IntType(self.bits), self.vector.count)
        places, bits = integers([self.format.mantissa_bits] * integers.count), builder.bitcast
        above = builder.sub(bits(x, integers), bits(real(math.sqrt(0.5)), integers))
        exponent = builder.ashr(above, places)
        mantissa = bits(builder.sub(bits(x, integers), builder.shl(exponent, places)), self.vector)
        ratio = builder.fdiv(builder.fsub(mantissa, real(1.0)), builder.fadd(mantissa, real(1.0)))
        whole = builder.sitofp(exponent, self.vector)
        return self.multiply_add(whole, real(math.log(2)), self.twice_atanh(ratio))

    def normal_parts(self, x: Any) -> list[Any]:
        """With z = |x| / sqrt(2) and t = 2 / (2 + z), log(erfcx(z) / t) is smooth in t."""
        builder, real = self.builder, self.real
        times, minus, over = builder.fmul, builder.fsub, builder.fdiv
        z = times(self.pick(">", minus(real(0.0), x), x), real(math.sqrt(0.5)))
        t, squared = over(real(2.0), builder.fadd(z, real(2.0))), times(z, z)
        series = chebyshev.chebinterpolate(
            lambda y: np.log(erfcx(4 / (y + 1) - 2) * 2 / (y + 1)), self.format.erfcx_degree
        )
        y = self.multiply_add(t, real(2.0), real(-1.0))
        smooth = self.polynomial(y, chebyshev.cheb2poly(series).tolist())
        half_erfcx = times(times(real(0.5), t), self.exp(smooth))
        bell, height = self.exp(minus(real(0.0), squared)), real(1 / math.sqrt(2 * math.pi))
        tail = times(half_erfcx, bell)  # the normal probability beyond |x|
        above = (
            self.twice_atanh(over(tail, minus(real(2.0), tail))),
            over(times(height, bell), minus(real(1.0), tail)),
        )
        below = minus(squared, self.log(half_erfcx)), over(height, half_erfcx)
        positive = builder.fcmp_ordered(">", x, real(0.0))
        return [builder.select(positive, *pair) for pair in zip(above, below, strict=True)]

    def logistic_parts(self, x: Any) -> list[Any]:
        """All four from one exp and one division."""
        builder, real = self.builder, self.real
        negated = builder.fsub(real(0.0), x)
        small = self.exp(self.pick("<", negated, x))
        one_more, two_more = builder.fadd(small, real(1.0)), builder.fadd(small, real(2.0))
        shared = builder.fdiv(real(1.0), builder.fmul(one_more, two_more))
        larger = builder.fmul(shared, two_more)
        smaller = builder.fmul(larger, small)
        # log(1 + e) = 2 atanh(e / (2 + e)), whose argument is at most 1/3 here.
        ratio = builder.fmul(builder.fmul(shared, one_more), small)
        log1p = self.twice_atanh(ratio)
        positive = builder.fcmp_ordered(">", x, real(0.0))
        return [
            builder.fadd(log1p, self.pick(">", real(0.0), x)),
            builder.fadd(log1p, self.pick(">", real(0.0), negated)),
            builder.select(positive, larger, smaller),
            builder.select(positive, smaller, larger),
        ]


@type_callable(exp)
def _type_exp(_context: Any) -> Any:
    return lambda x: x


@lower_builtin(exp, Lanes)
def _exp(_context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _Emitter(builder, arguments[0].type, signature.args[0].bitwidth).exp(arguments[0])


@type_callable(logistic_parts)
def _type_logistic_parts(_context: Any) -> Any:
    return lambda x: types.UniTuple(x, 4)


@lower_builtin(logistic_parts, Lanes)
def _logistic_parts(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    emitter = _Emitter(builder, arguments[0].type, signature.args[0].bitwidth)
    return context.make_tuple(builder, signature.return_type, emitter.logistic_parts(arguments[0]))


@type_callable(normal_parts)
def _type_normal_parts(_context: Any) -> Any:
    return lambda x: types.UniTuple(x, 2)


@lower_builtin(normal_parts, Lanes)
def _normal_parts(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    emitter = _Emitter(builder, arguments[0].type, signature.args[0].bitwidth)
    return context.make_tuple(builder, signature.return_type, emitter.normal_parts(arguments[0]))
