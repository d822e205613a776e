"""Conversions between floats, quantized numbers and the integers that store them."""

from abc import ABC
from collections.abc import Callable
from operator import sub
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from descant.dialects.graph.base import GraphOp
from descant.ir.builder import Builder, Replacement
from descant.ir.quantized import NAN_IS_NOT_QUANTIZED, Quantization, Uniform
from descant.ir.quantized_types import quantized_type
from descant.ir.sub_channel import SubChannel
from descant.ir.tensor import Tensor, constant
from descant.ir.types import (
    quantization_of,
    shape_of,
    stored_type,
    tensor_type,
    type_of,
    uniform_of,
)
from descant.support.arrays import (
    FLOAT32,
    FLOAT64,
    INT64,
    Array,
    Shape,
    highest,
    lowest,
    working_type,
)
from descant.support.errors import DescantError, require

_MANTISSA_BITS = 24


def blockwise(
    function: Callable[..., Tensor], x: Tensor, block: Shape, *each_block: Tensor
) -> Tensor:
    """A function of each element and of its block's numbers, which are not repeated in memory."""
    counts, shape = each_block[0].shape, x.shape
    pairs = [
        (count, size if count == 1 else n)
        for size, count, n in zip(shape, counts, block, strict=True)
    ]
    whole = tuple(count * n for count, n in pairs)
    x = x if whole == shape else x.pad([0] * x.rank, [*map(sub, whole, shape)])
    numbers = (y.reshape([n for count in counts for n in (count, 1)]) for y in each_block)
    made = function(x.reshape([n for pair in pairs for n in pair]), *numbers).reshape(whole)
    return made if whole == shape else made[tuple(map(slice, shape))]


def decoded(codes: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return (codes.cast(FLOAT32) - zero.cast(FLOAT32)) * scale.cast(FLOAT32)


def _by_blocks(function: Callable[..., Tensor], x: Tensor, blocks: SubChannel) -> Tensor:
    arrays = (constant(x.builder, each.array) for each in (blocks.scales, blocks.zero_points))
    return blockwise(function, x, blocks.block(x.shape), *arrays)


def _steps(real: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return (real / scale.cast(FLOAT32)).round() + zero.cast(FLOAT32)


class QuantOp(GraphOp, ABC):
    TAKES_QUANTIZED: ClassVar = True

    def evaluate(self, *arrays: Array) -> Array:
        """Evaluate the op's lowering to integers. Subclasses may override this with a shortcut."""
        return self.integer_kernel()(*arrays)

    def prepared(self) -> Callable[..., Array]:
        has_shortcut = type(self).evaluate is not QuantOp.evaluate
        return super().prepared() if has_shortcut else self.integer_kernel()


class CastOp(QuantOp, ABC):
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    input = operand_def(TensorType)

    @property
    def blocks(self) -> SubChannel | None:
        """Its quantized type, if that has a scale for each block."""
        found = quantization_of(self.input) or quantization_of(self.result)
        return found if isinstance(found, SubChannel) else None

    def retyped(self) -> TensorType:
        require(shape_of(self.input) == self.shape, "a cast cannot change the shape")
        return type_of(self.result)


@irdl_op_definition
class QuantizeOp(CastOp):
    """Rounds floats to the quantized type of the result, and saturates at the ends of its range."""

    name = "quant.qcast"

    def __init__(self, input: SSAValue, uniform: Uniform | SubChannel):
        super().__init__([input], quantized_type(shape_of(input), uniform))

    def infer_type(self) -> TensorType:
        require(self.input.type == tensor_type(shape_of(self.input), FLOAT32), "it takes float32")
        _ = self.blocks or uniform_of(self.result)
        return self.retyped()

    def evaluate(self, *arrays: Array) -> Array:
        if not self.blocks:
            return uniform_of(self.result).quantize(arrays[0])
        if np.isnan(arrays[0]).any():
            raise DescantError(NAN_IS_NOT_QUANTIZED)
        return self.integer_kernel()(*arrays)

    def on_integers(self, *stored: Tensor) -> Tensor:
        if blocks := self.blocks:
            steps = _by_blocks(_steps, stored[0], blocks)
            return steps.clip(lowest(blocks.storage), highest(blocks.storage)).cast(blocks.storage)
        uniform = uniform_of(self.result)
        x = stored[0].cast(FLOAT64 if uniform.is_wide else FLOAT32)
        steps = (x / x.like(uniform.scale(x.rank))).round() + x.like(uniform.zero_point(x.rank))
        return steps.clip(uniform.lowest, uniform.highest).cast(uniform.storage)

    def simplify(self) -> SSAValue | None:
        # A float32 cannot tell apart all the values of an accumulator.
        if isinstance(inner := self.input.owner, DequantizeOp):
            return None if self.blocks or uniform_of(self.result).is_wide else inner.input
        return None


@irdl_op_definition
class DequantizeOp(CastOp):
    """The floats that quantized numbers stand for: `(stored - zero_point) * scale`."""

    name = "quant.dcast"

    def __init__(self, input: SSAValue):
        super().__init__([input])

    def infer_type(self) -> TensorType:
        _ = self.blocks or uniform_of(self.input)
        return tensor_type(shape_of(self.input), FLOAT32)

    def evaluate(self, *arrays: Array) -> Array:
        if self.blocks:
            return self.integer_kernel()(*arrays)
        return uniform_of(self.input).dequantize(arrays[0])

    def on_integers(self, *stored: Tensor) -> Tensor:
        if blocks := self.blocks:
            return _by_blocks(decoded, stored[0].cast(working_type(blocks.storage)), blocks)
        uniform, x = uniform_of(self.input), stored[0].cast(INT64)
        steps = (x - x.like(uniform.zero_point(x.rank))).cast(FLOAT32)
        return steps * steps.like(uniform.scale(x.rank))


@irdl_op_definition
class StorageCastOp(CastOp):
    """The same bits: from quantized numbers to their integers, or back."""

    name = "quant.scast"

    def __init__(self, input: SSAValue, quantization: Quantization | None = None):
        type = quantized_type(shape_of(input), quantization) if quantization else stored_type(input)
        super().__init__([input], type)

    def infer_type(self) -> TensorType:
        require(
            stored_type(self.input) == stored_type(self.result)
            and (quantization_of(self.input) is None) != (quantization_of(self.result) is None),
            "it converts between a quantized type and the integer type that stores it",
        )
        return self.retyped()

    def evaluate(self, *arrays: Array) -> Array:
        return arrays[0]

    def on_integers(self, *stored: Tensor) -> Tensor:
        return stored[0]

    def simplify(self) -> SSAValue | None:
        return inner.input if isinstance(inner := self.input.owner, StorageCastOp) else None


@irdl_op_definition
class RescaleOp(CastOp):
    """The nearest number of another quantized type, with ties to even, by integers alone."""

    name = "quant.rescale"

    def __init__(self, input: SSAValue, uniform: Uniform):
        super().__init__([input], quantized_type(shape_of(input), uniform))

    def infer_type(self) -> TensorType:
        axes = {uniform_of(self.input).axis, uniform_of(self.result).axis} - {None}
        require(len(axes) < 2, "the scales of its two types follow different axes")
        return self.retyped()

    def factor(self) -> Array:
        """The ratio of the scales, to the 24 bits of a float32."""
        source, target = (uniform_of(x).scale(len(self.shape)) for x in (self.input, self.result))
        fraction, exponent = np.frexp(source.astype(FLOAT64) / target)
        return np.asarray(np.ldexp(fraction.astype(FLOAT32).astype(FLOAT64), exponent))

    def on_integers(self, *stored: Tensor) -> Tensor:
        source, target, x = uniform_of(self.input), uniform_of(self.result), stored[0].cast(INT64)
        # Beyond these bounds, any step saturates or none shows.
        factor = np.clip(self.factor(), 2.0**-63, min(2.0 * target.reach, 2.0**61))
        fraction, exponent = np.frexp(factor)
        # What lies past the limit saturates anyway, and cutting it off keeps the product in range.
        limit = np.minimum(np.ceil(target.reach / factor) + 1, source.reach)
        dropped = np.maximum(np.frexp(limit)[1] + _MANTISSA_BITS - 62, 0)
        shift = _MANTISSA_BITS - exponent - dropped
        multiplier = np.ldexp(fraction, _MANTISSA_BITS + np.maximum(-shift, 0)).astype(INT64)
        shift, limit = np.clip(shift, 0, 62).astype(INT64), limit.astype(INT64)

        steps = (x - x.like(source.zero_point(x.rank))).clip(x.like(-limit), x.like(limit))
        product = (steps >> x.like(dropped) if dropped.any() else steps) * x.like(multiplier)
        is_odd = (product >> x.like(shift)) & x.like(shift > 0)
        nearly_half = x.like(np.maximum((1 << shift >> 1) - 1, 0))
        rounded = (product + nearly_half + is_odd) >> x.like(shift)
        moved = rounded + x.like(target.zero_point(x.rank))
        return moved.clip(target.lowest, target.highest).cast(target.storage)

    def simplify(self) -> SSAValue | None:
        return self.input

    def canonicalize(self, builder: Builder) -> Replacement:
        """Skip a rescale that lost nothing: one to a wider type on a finer grid."""
        if not isinstance(inner := self.input.owner, RescaleOp):
            return None
        first, second, factor = uniform_of(inner.input), uniform_of(self.input), inner.factor()
        room = min(
            second.highest - max(second.zero_points), min(second.zero_points) - second.lowest
        )
        is_exact = (factor >= 1) & (np.frexp(factor)[0] == 0.5) & (factor * first.reach <= room)
        return (
            RescaleOp(inner.input, uniform_of(self.result))
            if is_exact.all() and second.storage != INT64
            else None
        )
