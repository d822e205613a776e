"""Ops that work on each element alone. Operands broadcast as in numpy.

The primitives here are also the scalar functions of `dataflow`, so they need no lowering.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from descant.dialects.graph.base import (
    ANYTHING,
    BITS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    GraphOp,
    common_type,
    sum_to,
)
from descant.dialects.graph.scaling import ADDS, KEEPS, MULTIPLIES
from descant.ir.agreement import broadcast_shapes
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import is_filled_with, known_value
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.support.arrays import BOOL, Array, DType, bit_width, kind_of, widen
from descant.support.errors import require


class ElementwiseOp(GraphOp, ABC):
    ARITY: ClassVar[int]
    KINDS: ClassVar[str] = NUMBERS
    COMPUTE: ClassVar[Callable[..., Array]]
    SLOPES: ClassVar[tuple[Callable[..., Tensor] | None, ...]] = ()
    """For each operand, its gradient from `(dy, y, *operands)`, or None where that is zero."""
    IS_IDEMPOTENT: ClassVar[bool] = False
    """Whether `f(f(x))` is `f(x)` or, with two operands, `f(x, x)` is x."""

    @classmethod
    def function_name(cls) -> str:
        return cls.name.removeprefix("graph.")

    @classmethod
    def result_dtype(cls, operands: Sequence[DType], declared: DType | None) -> DType:
        return common_type(operands, cls.KINDS)

    @classmethod
    def apply(cls, dtype: DType, *arrays: Array) -> Array:
        """The function, before it is rounded to `dtype`."""
        return cls.COMPUTE(*map(widen, arrays))

    def infer_type(self) -> TensorType:
        declared = self.dtype if isinstance(self.result_types[0], TensorType) else None
        dtype = self.result_dtype([dtype_of(operand) for operand in self.operands], declared)
        return tensor_type(broadcast_shapes(*map(shape_of, self.operands)), dtype)

    def evaluate(self, *arrays: Array) -> Array:
        return self.apply(self.dtype, *arrays)

    def is_only_its_function(self) -> bool:
        """Whether `apply` gives all of its meaning, which a plug-in's subclass may not keep to."""
        return not self.properties and type(self).evaluate is ElementwiseOp.evaluate

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        if not self.SLOPES:
            return super().gradient(operand, dy, y, *xs)
        slope = self.SLOPES[operand]
        return None if slope is None else sum_to(slope(dy, y, *xs), xs[operand].shape)


class UnaryOp(ElementwiseOp, ABC):
    """A function of one number. A subclass gives it in numpy, as `COMPUTE`."""

    ARITY: ClassVar = 1

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue):
        super().__init__([input])

    def canonicalize(self, builder: Builder) -> Replacement:
        return self.input if self.IS_IDEMPOTENT and type(self.input.owner) is type(self) else None


class BinaryOp(ElementwiseOp, ABC):
    """A function of two numbers, which broadcast. A subclass gives it in numpy, as `COMPUTE`."""

    ARITY: ClassVar = 2
    COMMUTES: ClassVar[bool] = False
    IDENTITY: ClassVar[float | None] = None
    """The right operand that changes nothing, not even the sign of a zero."""
    ZERO_ABSORBS: ClassVar[bool] = False
    """Whether, on integers, either operand being 0 makes the result 0."""
    CANCELS: ClassVar[bool] = False
    """Whether, on integers, `f(x, x)` is 0."""

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    def __init__(self, lhs: SSAValue, rhs: SSAValue):
        super().__init__([lhs, rhs])

    def simplify(self) -> SSAValue | None:
        if self.IDENTITY is None:
            return None
        if is_filled_with(self.rhs, self.IDENTITY):
            return self.lhs
        return self.rhs if self.COMMUTES and is_filled_with(self.lhs, self.IDENTITY) else None

    @classmethod
    def gives_zero(cls, lhs: SSAValue, rhs: SSAValue, *, are_equal: bool) -> bool:
        """Whether the result is always 0. With floats, an infinity or a NaN may prevent that."""
        if not (cls.CANCELS or cls.ZERO_ABSORBS) or kind_of(dtype_of(lhs)) == "f":
            return False
        has_zero = is_filled_with(lhs, 0) or is_filled_with(rhs, 0)
        return (cls.CANCELS and are_equal) or (cls.ZERO_ABSORBS and has_zero)

    def canonicalize(self, builder: Builder) -> Replacement:
        if self.gives_zero(self.lhs, self.rhs, are_equal=self.lhs is self.rhs):
            return Tensor(builder, self.lhs).like(0).broadcast(self.shape)
        return self.lhs if self.IS_IDEMPOTENT and self.lhs is self.rhs else None

    def computation(self, *, may_commute: bool) -> Hashable:
        if may_commute and self.COMMUTES:
            return frozenset(self.operands), frozenset(self.properties.items())
        return super().computation(may_commute=may_commute)


class ComparisonOp(BinaryOp, ABC):
    @classmethod
    def result_dtype(cls, operands: Sequence[DType], declared: DType | None) -> DType:
        common_type(operands, cls.KINDS)
        return BOOL


class LogicalOp(BinaryOp, ABC):
    """On integers it works bit by bit."""

    KINDS: ClassVar = BITS
    COMMUTES: ClassVar = True


@irdl_op_definition
class AddOp(BinaryOp):
    """The elementwise sum. Integers wrap around."""

    name = "graph.add"
    SCALING: ClassVar = ADDS
    COMPUTE: ClassVar = np.add
    COMMUTES: ClassVar = True
    IDENTITY: ClassVar = -0.0
    SLOPES: ClassVar = (lambda dy, y, a, b: dy, lambda dy, y, a, b: dy)


@irdl_op_definition
class SubOp(BinaryOp):
    """The elementwise difference. Integers wrap around."""

    name = "graph.sub"
    CANCELS: ClassVar = True
    SCALING: ClassVar = ADDS
    COMPUTE: ClassVar = np.subtract
    IDENTITY: ClassVar = 0.0
    SLOPES: ClassVar = (lambda dy, y, a, b: dy, lambda dy, y, a, b: -dy)


@irdl_op_definition
class MulOp(BinaryOp):
    """The elementwise product. Integers wrap around."""

    name = "graph.mul"
    ZERO_ABSORBS: ClassVar = True
    SCALING: ClassVar = MULTIPLIES
    COMPUTE: ClassVar = np.multiply
    COMMUTES: ClassVar = True
    IDENTITY: ClassVar = 1.0
    SLOPES: ClassVar = (lambda dy, y, a, b: dy * b, lambda dy, y, a, b: dy * a)

    def channel_axis(self, operand: int, axis: int) -> int | None:
        ranks = [len(shape_of(each)) for each in self.operands]
        return axis + max(ranks) - ranks[operand]


@irdl_op_definition
class RoundProductOp(BinaryOp):
    """The whole number nearest to the exact product of two float32s, with ties to even.

    The product must be less than 2^22 in size.
    """

    name = "graph.round_product"
    LIMIT: ClassVar = 2**22
    KINDS: ClassVar = FLOATS
    COMPUTE: ClassVar = staticmethod(lambda a, b: np.rint(a.astype(float) * b))
    COMMUTES: ClassVar = True
    SLOPES: ClassVar = (None, None)


def _divide(lhs: Array, rhs: Array) -> Array:
    return lhs / rhs if lhs.dtype.kind == "f" else (lhs - np.fmod(lhs, rhs)) // rhs


@irdl_op_definition
class DivOp(BinaryOp):
    """The elementwise quotient. That of integers is rounded toward zero."""

    name = "graph.div"
    COMPUTE: ClassVar = _divide
    IDENTITY: ClassVar = 1.0
    SLOPES: ClassVar = (lambda dy, y, a, b: dy / b, lambda dy, y, a, b: -(dy / b * y))


@irdl_op_definition
class ModOp(BinaryOp):
    """The remainder with the sign of the divisor, as in Python."""

    name = "graph.mod"
    COMPUTE: ClassVar = np.mod
    SLOPES: ClassVar = (lambda dy, y, a, b: dy, lambda dy, y, a, b: dy * ((y - a) / b).round())


@irdl_op_definition
class RemOp(BinaryOp):
    """The remainder with the sign of the dividend, as in C."""

    name = "graph.rem"
    COMPUTE: ClassVar = np.fmod
    SLOPES: ClassVar = (lambda dy, y, a, b: dy, lambda dy, y, a, b: dy * ((y - a) / b).round())


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        return np.power(base, exponent)
    # numpy refuses negative powers of integers. They round to zero, unless the base is 1 or -1.
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


def is_sum_of_squares(value: SSAValue) -> bool:
    """Whether the value is a sum of squares, whose derivative is 0 wherever the value is."""
    if not isinstance(op := value.owner, Operation):
        return False
    match op.name.removeprefix("graph."), [*op.operands]:
        case "square", _:
            return True
        case "mul", [a, b] if a is b:
            return True
        case "pow", [_, power]:
            return (known := known_value(power)) is not None and bool((known == 2).all())
        case "add", terms:
            return all(map(is_sum_of_squares, terms))
        case "mul" | "div", [x, factor] if known_value(factor) is not None:
            return is_sum_of_squares(x)
        case "reduce_sum" | "reshape" | "cast" | "windows", [x]:
            return is_sum_of_squares(x)
        case _:
            return False


def _slope_of_base(dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """A norm that is spelt as a power has the subgradient 0 at 0."""
    base = a.equal(0).select(1, a) if is_sum_of_squares(a.value) else a
    return dy * (b * base ** b.equal(0).select(0, b - 1))


@irdl_op_definition
class PowOp(BinaryOp):
    """`lhs` to the power `rhs`. A negative power of an integer is rounded toward zero."""

    name = "graph.pow"
    COMPUTE: ClassVar = _power
    IDENTITY: ClassVar = 1.0
    SLOPES: ClassVar = (
        _slope_of_base,
        lambda dy, y, a, b: dy * y * a.equal(0).select(1, a).log(),
    )


def _if_chosen(dy: Tensor, is_chosen: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Equal operands get half each, which keeps smooth what is built of them, such as softplus."""
    return a.equal(b).select(dy * 0.5, is_chosen.select(dy, 0))


@irdl_op_definition
class MaxOp(BinaryOp):
    """The larger of each pair of elements, or NaN if either is NaN."""

    name = "graph.max"
    IS_IDEMPOTENT: ClassVar = True
    SCALING: ClassVar = KEEPS
    COMPUTE: ClassVar = np.maximum
    COMMUTES: ClassVar = True
    SLOPES: ClassVar = (
        lambda dy, y, a, b: _if_chosen(dy, a > b, a, b),
        lambda dy, y, a, b: _if_chosen(dy, a < b, a, b),
    )

    def moved_axis(self, axis: int) -> int | None:
        return axis if len({len(shape_of(x)) for x in self.operands}) == 1 else None


@irdl_op_definition
class MinOp(BinaryOp):
    """The smaller of each pair of elements, or NaN if either is NaN."""

    name = "graph.min"
    IS_IDEMPOTENT: ClassVar = True
    SCALING: ClassVar = KEEPS
    COMPUTE: ClassVar = np.minimum
    COMMUTES: ClassVar = True
    SLOPES: ClassVar = (
        lambda dy, y, a, b: _if_chosen(dy, a < b, a, b),
        lambda dy, y, a, b: _if_chosen(dy, a > b, a, b),
    )

    def moved_axis(self, axis: int) -> int | None:
        return axis if len({len(shape_of(x)) for x in self.operands}) == 1 else None


@irdl_op_definition
class NegOp(UnaryOp):
    """Each element with its sign reversed."""

    name = "graph.neg"
    COMPUTE: ClassVar = np.negative
    SLOPES: ClassVar = (lambda dy, y, x: -dy,)

    def simplify(self) -> SSAValue | None:
        return inner.input if isinstance(inner := self.input.owner, NegOp) else None


@irdl_op_definition
class AbsOp(UnaryOp):
    """The absolute value of each element."""

    name = "graph.abs"
    IS_IDEMPOTENT: ClassVar = True
    COMPUTE: ClassVar = np.abs
    SLOPES: ClassVar = (lambda dy, y, x: dy * ((x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)),)


@irdl_op_definition
class SquareOp(UnaryOp):
    """Each element times itself."""

    name = "graph.square"
    COMPUTE: ClassVar = np.square
    SLOPES: ClassVar = (lambda dy, y, x: dy * (2 * x),)


@irdl_op_definition
class LessOp(ComparisonOp):
    """Whether `lhs < rhs`, as booleans."""

    name = "graph.lt"
    COMPUTE: ClassVar = np.less


@irdl_op_definition
class LessEqualOp(ComparisonOp):
    """Whether `lhs <= rhs`, as booleans."""

    name = "graph.le"
    COMPUTE: ClassVar = np.less_equal


@irdl_op_definition
class GreaterOp(ComparisonOp):
    """Whether `lhs > rhs`, as booleans."""

    name = "graph.gt"
    COMPUTE: ClassVar = np.greater


@irdl_op_definition
class GreaterEqualOp(ComparisonOp):
    """Whether `lhs >= rhs`, as booleans."""

    name = "graph.ge"
    COMPUTE: ClassVar = np.greater_equal


@irdl_op_definition
class EqualOp(ComparisonOp):
    """Whether the elements are equal, as booleans. NaN equals nothing."""

    name = "graph.eq"
    COMMUTES: ClassVar = True
    KINDS: ClassVar = ANYTHING
    COMPUTE: ClassVar = np.equal


@irdl_op_definition
class NotEqualOp(ComparisonOp):
    """Whether the elements differ, as booleans. NaN differs from everything."""

    name = "graph.ne"
    COMMUTES: ClassVar = True
    KINDS: ClassVar = ANYTHING
    COMPUTE: ClassVar = np.not_equal


@irdl_op_definition
class AndOp(LogicalOp):
    """Logical and of booleans, or bitwise and of integers."""

    name = "graph.and"
    IS_IDEMPOTENT: ClassVar = True
    ZERO_ABSORBS: ClassVar = True
    COMPUTE: ClassVar = np.bitwise_and


@irdl_op_definition
class OrOp(LogicalOp):
    """Logical or of booleans, or bitwise or of integers."""

    name = "graph.or"
    IS_IDEMPOTENT: ClassVar = True
    IDENTITY: ClassVar = 0.0
    COMPUTE: ClassVar = np.bitwise_or


@irdl_op_definition
class XorOp(LogicalOp):
    """Exclusive or of booleans, or of each bit of integers."""

    name = "graph.xor"
    CANCELS: ClassVar = True
    IDENTITY: ClassVar = 0.0
    COMPUTE: ClassVar = np.bitwise_xor


@irdl_op_definition
class NotOp(UnaryOp):
    """Logical negation of booleans, or the bitwise complement of integers."""

    name = "graph.not"
    KINDS: ClassVar = BITS
    COMPUTE: ClassVar = np.invert

    def simplify(self) -> SSAValue | None:
        return inner.input if isinstance(inner := self.input.owner, NotOp) else None


@irdl_op_definition
class ShlOp(BinaryOp):
    """Shifts left. A count that is negative, or not below the width, shifts every bit out."""

    name = "graph.shl"
    IDENTITY: ClassVar = 0.0
    KINDS: ClassVar = INTEGERS
    COMPUTE: ClassVar = np.left_shift


@irdl_op_definition
class ShrOp(BinaryOp):
    """Shifts right, and keeps the sign. A count out of range shifts every bit out."""

    name = "graph.shr"
    IDENTITY: ClassVar = 0.0
    KINDS: ClassVar = INTEGERS
    COMPUTE: ClassVar = np.right_shift


@irdl_op_definition
class SelectOp(ElementwiseOp):
    """`on_true` where the condition holds, and `on_false` elsewhere."""

    name = "graph.select"
    SCALING: ClassVar = KEEPS
    ARITY: ClassVar = 3
    COMPUTE: ClassVar = np.where
    SLOPES: ClassVar = (
        None,
        lambda dy, y, c, a, b: c.select(dy, 0),
        lambda dy, y, c, a, b: c.select(0, dy),
    )

    condition = operand_def(TensorType)
    on_true = operand_def(TensorType)
    on_false = operand_def(TensorType)

    def __init__(self, condition: SSAValue, on_true: SSAValue, on_false: SSAValue):
        super().__init__([condition, on_true, on_false])

    @classmethod
    def result_dtype(cls, operands: Sequence[DType], declared: DType | None) -> DType:
        require(operands[0] == BOOL, f"the condition must be boolean, not {operands[0]}")
        return common_type(operands[1:], ANYTHING)

    def simplify(self) -> SSAValue | None:
        if self.on_true is self.on_false or is_filled_with(self.condition, 1):
            return self.on_true
        return self.on_false if is_filled_with(self.condition, 0) else None


@irdl_op_definition
class CastOp(ElementwiseOp):
    """Convert to the result's element type. Floats become integers by rounding toward zero."""

    name = "graph.cast"
    ARITY: ClassVar = 1
    COMPUTE: ClassVar = np.asarray
    SLOPES: ClassVar = (lambda dy, y, x: dy.cast(x.dtype),)

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DTypeLike):
        super().__init__([input], tensor_type(shape_of(input), dtype))

    @classmethod
    def result_dtype(cls, operands: Sequence[DType], declared: DType | None) -> DType:
        require(declared is not None, "a cast must be told its result type")
        return np.dtype(declared)

    def simplify(self) -> SSAValue | None:
        return self.input


@irdl_op_definition
class BitcastOp(ElementwiseOp):
    """The same bits, as another type of the same width."""

    name = "graph.bitcast"
    ARITY: ClassVar = 1

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DTypeLike):
        super().__init__([input], tensor_type(shape_of(input), dtype))

    @classmethod
    def result_dtype(cls, operands: Sequence[DType], declared: DType | None) -> DType:
        target = np.dtype(declared)
        require(bit_width(target) == bit_width(operands[0]), "the two types differ in width")
        return target

    @classmethod
    def apply(cls, dtype: DType, *arrays: Array) -> Array:
        return arrays[0].view(dtype)
