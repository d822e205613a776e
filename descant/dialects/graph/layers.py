"""Activations and normalisations. Each is defined by simpler ops."""

from __future__ import annotations

from abc import ABC
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import I64, Float64Type, FloatAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from descant.dialects.core.op import require
from descant.dialects.core.types import uniform_of
from descant.dialects.graph.base import FLOATS, CompositeOp, common_type
from descant.dialects.graph.scaling import KEEPS
from descant.support.arrays import working_type

if TYPE_CHECKING:
    from descant.dialects.graph.tensor import Tensor


@irdl_op_definition
class ReluOp(CompositeOp):
    name = "graph.relu"
    SCALING: ClassVar = KEEPS

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue):
        super().__init__([input])

    def decompose(self, *operands: Tensor) -> Tensor:
        return operands[0].maximum(0)

    def moved_axis(self, axis: int) -> int | None:
        return axis

    def on_integers(self, *stored: Tensor) -> Tensor:
        (x,) = stored
        return x.maximum(x.like(uniform_of(self.input).zero_point(x.rank)))


class AlongAxisOp(CompositeOp, ABC):
    input = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    def checked_axis(self, x: Tensor) -> int:
        axis = self.axis.value.data
        require(0 <= axis < x.rank, f"there is no axis {axis} in a tensor of rank {x.rank}")
        common_type([x.dtype], FLOATS)
        return axis

    def widened(self, x: Tensor) -> tuple[Tensor, int]:
        """The input in the type to compute in, and the axis."""
        return x.cast(working_type(x.dtype)), self.checked_axis(x)


@irdl_op_definition
class SoftmaxOp(AlongAxisOp):
    name = "graph.softmax"

    def __init__(self, input: SSAValue, axis: int):
        super().__init__([input], axis=axis)

    def decompose(self, *operands: Tensor) -> Tensor:
        # ONNX defines each step in the input's own type.
        x, axis = operands[0], self.checked_axis(operands[0])
        powers = (x - x.max(axis, keepdims=True)).exp()
        return powers / powers.sum(axis, keepdims=True)


@irdl_op_definition
class LogSoftmaxOp(AlongAxisOp):
    name = "graph.log_softmax"

    def __init__(self, input: SSAValue, axis: int):
        super().__init__([input], axis=axis)

    def decompose(self, *operands: Tensor) -> Tensor:
        x, axis = self.widened(operands[0])
        shifted = x - x.max(axis, keepdims=True)
        return (shifted - shifted.log_sum_exp(axis).unsqueeze(axis)).cast(operands[0].dtype)


@irdl_op_definition
class StandardizeOp(AlongAxisOp):
    """To mean 0 and variance 1, over the axes from `axis` on: the heart of layer norm."""

    name = "graph.standardize"

    epsilon = prop_def(FloatAttr[Float64Type])

    def __init__(self, input: SSAValue, axis: int, epsilon: float):
        super().__init__([input], axis=axis, epsilon=float(epsilon))

    def decompose(self, *operands: Tensor) -> Tensor:
        x, axis = self.widened(operands[0])
        centred = x - x.mean(range(axis, x.rank), keepdims=True)
        variance = centred.square().mean(range(axis, x.rank), keepdims=True)
        return (centred / (variance + self.epsilon.value.data).sqrt()).cast(operands[0].dtype)
