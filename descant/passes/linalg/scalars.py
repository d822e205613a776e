"""The scalar functions of `dataflow` in `arith` and `math`, with the same edge cases."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects import arith, math
from xdsl.ir import Operation, SSAValue

from descant.passes.linalg.emitter import Emitter, element_type
from descant.passes.linalg.missing_ops import RemfOp
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    Array,
    DType,
    bit_width,
    kind_of,
    working_type,
)

_Maker = Callable[..., Operation]

_OF_FLOATS: dict[str, _Maker] = {
    **{op.name.removeprefix("math."): op for op in math.Math.operations},
    **{"add": arith.AddfOp, "sub": arith.SubfOp, "mul": arith.MulfOp, "div": arith.DivfOp},
    **{"max": arith.MaximumfOp, "min": arith.MinimumfOp, "neg": arith.NegfOp, "rem": RemfOp},
    **{"abs": math.AbsFOp, "pow": math.PowFOp, "round": math.RoundEvenOp},
}
_SIGNLESS: dict[str, _Maker] = {
    **{"add": arith.AddiOp, "sub": arith.SubiOp, "mul": arith.MuliOp, "shl": arith.ShLIOp},
    **{"and": arith.AndIOp, "or": arith.OrIOp, "xor": arith.XOrIOp},
}
_OPS: dict[str, dict[str, _Maker]] = {
    "f": _OF_FLOATS,
    "i": _SIGNLESS
    | {"div": arith.DivSIOp, "rem": arith.RemSIOp, "shr": arith.ShRSIOp, "abs": math.AbsIOp}
    | {"max": arith.MaxSIOp, "min": arith.MinSIOp},
    "u": _SIGNLESS
    | {"div": arith.DivUIOp, "rem": arith.RemUIOp, "shr": arith.ShRUIOp}
    | {"max": arith.MaxUIOp, "min": arith.MinUIOp},
    "b": _SIGNLESS | {"max": arith.OrIOp, "min": arith.AndIOp},
}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


@dataclass(frozen=True)
class Scalar:
    """An element, with the type that says how to read its bits."""

    emit: Emitter
    value: SSAValue
    dtype: DType
    known: Array | None = None

    @staticmethod
    def constant(emit: Emitter, number: Array | float, dtype: DType) -> Scalar:
        return Scalar(emit, emit.number(number, dtype), dtype, np.asarray(number).astype(dtype))

    @property
    def kind(self) -> str:
        return kind_of(self.dtype)

    def like(self, other: Scalar | float) -> Scalar:
        return other if isinstance(other, Scalar) else self.constant(self.emit, other, self.dtype)

    def made(self, op: Operation, dtype: DType | None = None) -> Scalar:
        return Scalar(self.emit, self.emit(op), self.dtype if dtype is None else dtype)

    def apply(self, function: str, *others: Scalar | float) -> Scalar:
        if function in _COMPARISONS:
            return _compare(function, self, self.like(others[0]))
        definition = _DEFINITIONS.get(f"{self.kind}.{function}") or _DEFINITIONS.get(function)
        if definition is not None:
            return definition(self, *map(self.like, others))
        return self.native(function, *others)

    def native(self, function: str, *others: Scalar | float) -> Scalar:
        """The function as a single upstream op, which may be undefined for some operands."""
        if (op := _OPS[self.kind].get(function)) is None:
            raise Refusal(f"upstream MLIR has no function {function} of {self.dtype}")
        return self.made(op(self.value, *(self.like(x).value for x in others)))

    def select(self, on_true: Scalar, on_false: Scalar) -> Scalar:
        return on_true.made(arith.SelectOp(self.value, on_true.value, on_false.value))

    def widened(self) -> Scalar:
        """Narrow floats are computed in float32, as the interpreter does."""
        return self.cast(working_type(self.dtype)) if self.kind == "f" else self

    def bitcast(self, dtype: DType) -> Scalar:
        if self.dtype == BOOL != dtype:
            return self.cast(np.dtype(np.uint8)).bitcast(dtype)
        if dtype == BOOL or element_type(dtype) == self.value.type:
            return self.cast(dtype)
        return self.made(arith.BitcastOp(self.value, element_type(dtype)), dtype)

    def cast(self, dtype: DType) -> Scalar:
        target, kind = element_type(dtype), kind_of(dtype)
        if target == self.value.type:
            return self if dtype == self.dtype else replace(self, dtype=dtype, known=None)
        if dtype == BOOL:
            return self.widened().apply("ne", 0)
        widens = self.dtype == BOOL or bit_width(self.dtype) < bit_width(dtype)
        op: _Maker
        if self.kind == kind == "f":
            if FLOAT32 not in (self.dtype, dtype):
                return self.cast(FLOAT32).cast(dtype)
            op = arith.ExtFOp if widens else arith.TruncFOp
        elif kind == "f":
            if working_type(dtype) != dtype:
                return self.cast(FLOAT32).cast(dtype)
            op = arith.SIToFPOp if self.kind == "i" else arith.UIToFPOp
        elif self.kind == "f":
            if bit_width(dtype) < 32:
                # What does not fit then wraps, where MLIR would leave it undefined.
                return self.cast(INT32).cast(dtype)
            op = arith.FPToSIOp if kind == "i" else arith.FPToUIOp
            return self.made(op(self.widened().value, target), dtype)
        else:
            extend = arith.ExtSIOp if self.kind == "i" else arith.ExtUIOp
            op = extend if widens else arith.TruncIOp
        return self.made(op(self.value, target), dtype)


def _compare(relation: str, a: Scalar, b: Scalar) -> Scalar:
    if a.kind == "f":
        # Only `ne` holds for NaN.
        predicate = "une" if relation == "ne" else f"o{relation}"
        return a.made(arith.CmpfOp(a.value, b.value, predicate), BOOL)
    sign = "" if relation in ("eq", "ne") else "s" if a.kind == "i" else "u"
    return a.made(arith.CmpiOp(a.value, b.value, sign + relation), BOOL)


def _dividing(function: str) -> Callable[[Scalar, Scalar], Scalar]:
    """By 0 the result is 0, and by -1 it wraps. The machine would trap on both."""

    def divide(a: Scalar, b: Scalar) -> Scalar:
        if b.known is not None and b.known.item() not in (0, -1):
            return a.native(function, b)
        traps = b.apply("eq", 0)
        traps = traps.apply("or", b.apply("eq", -1)) if a.kind == "i" else traps
        result = a.native(function, traps.select(b.like(1), b))
        return traps.select(a.apply("mul", b), result) if function == "div" else result

    return divide


def _mod(a: Scalar, b: Scalar) -> Scalar:
    rest = a.apply("rem", b)
    signs_differ = rest.apply("lt", 0).apply("xor", b.apply("lt", 0))
    return signs_differ.apply("and", rest.apply("ne", 0)).select(rest.apply("add", b), rest)


def _shifting(function: str) -> Callable[[Scalar, Scalar], Scalar]:
    """A count out of range shifts every bit out, where MLIR would give poison."""

    def shift(a: Scalar, count: Scalar) -> Scalar:
        last = bit_width(a.dtype) - 1
        if count.known is not None and 0 <= count.known.item() <= last:
            return a.native(function, count)
        fits = count.made(arith.CmpiOp(count.value, count.like(last).value, "ule"), BOOL)
        shifted = a.native(function, fits.select(count, count.like(last)))
        return shifted if (function, a.kind) == ("shr", "i") else fits.select(shifted, a.like(0))

    return shift


def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    """By squaring, since `math.ipowi` has no unsigned form and divides by 0."""
    if exponent.known is not None and (times := exponent.known.item()) >= 0:
        power = base.like(1)
        for bit in f"{times:b}":
            power = power.apply("square")
            power = power.apply("mul", base) if bit == "1" else power
        return power
    power, square = base.like(1), base
    for bit in range(bit_width(base.dtype)):
        is_set = exponent.native("shr", bit).apply("and", 1).apply("ne", 0)
        power, square = is_set.select(power.apply("mul", square), power), square.apply("square")
    vanishes = exponent.apply("lt", 0).apply("and", base.apply("abs").apply("ne", 1))
    return vanishes.select(base.like(0), power)


def _float_power(base: Scalar, exponent: Scalar) -> Scalar:
    """IREE takes `math.powf` through a logarithm, so that never gets a negative base or 0 ** 0."""
    if exponent.known is not None and exponent.known.item() % 1:
        return base.native("pow", exponent)
    size, rest = base.apply("abs").native("pow", exponent), exponent.apply("rem", 2).apply("abs")
    signed = rest.apply("eq", 1).select(size.apply("neg"), size.like(np.nan))
    power = base.apply("lt", 0).apply("and", rest.apply("gt", 0)).select(signed, size)
    return exponent.apply("eq", 0).select(base.like(1), power)


def _round_product(a: Scalar, b: Scalar) -> Scalar:
    exact = np.dtype(np.float64)
    return a.cast(exact).apply("mul", b.cast(exact)).apply("round").cast(a.dtype)


_DEFINITIONS: dict[str, Callable[..., Scalar]] = {
    "square": lambda x: x.apply("mul", x),
    "sigmoid": lambda x: x.like(1).apply("div", x.apply("neg").apply("exp").apply("add", 1)),
    "round_product": _round_product,
    "refuse_nan": lambda x: x,
    "mod": _mod,
    "not": lambda x: x.apply("xor", 1 if x.dtype == BOOL else -1),
    "shl": _shifting("shl"),
    "shr": _shifting("shr"),
    "f.pow": _float_power,
    "u.abs": lambda x: x,
    "u.mod": _dividing("rem"),
    **{f"{kind}.{name}": _dividing(name) for kind in "iu" for name in ("div", "rem")},
    **{f"{kind}.neg": lambda x: x.like(0).apply("sub", x) for kind in "iu"},
    **{f"{kind}.pow": _integer_power for kind in "iu"},
}
"""The functions that are not one op. A prefix limits one to a kind of number."""


def term(function: str | None, dtype: DType, *operands: Scalar) -> Scalar:
    """A function of `dataflow` whose result is a `dtype`, before it is rounded to that."""
    first, *others = operands
    match function:
        case None:
            return first
        case "cast":
            return first.cast(dtype)
        case "bitcast":
            return first.bitcast(dtype)
        case "select":
            return first.select(*others)
        case _:
            return first.widened().apply(function, *(x.widened() for x in others))


def from_index(emit: Emitter, index: SSAValue) -> Scalar:
    return Scalar(emit, emit(arith.IndexCastOp(index, element_type(INT64))), INT64)
