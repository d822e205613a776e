"""Activations and normalisations. Each is defined by simpler ops."""

from __future__ import annotations

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import I64, BoolAttr, Float64Type, FloatAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from descant.dialects.graph.base import FLOATS, LayerOp, common_type
from descant.dialects.graph.scaling import KEEPS
from descant.ir.builder import Builder, Replacement
from descant.ir.tensor import Tensor
from descant.ir.types import uniform_of
from descant.support.arrays import working_type
from descant.support.errors import require


@irdl_op_definition
class ReluOp(LayerOp):
    """The rectified linear unit, `max(x, 0)`."""

    name = "graph.relu"
    SCALING: ClassVar = KEEPS

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue):
        super().__init__([input])

    def decompose(self, *operands: Tensor) -> Tensor:
        return operands[0].maximum(0)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        return (xs[0] > 0).select(dy, 0)

    def canonicalize(self, builder: Builder) -> Replacement:
        return self.input if isinstance(self.input.owner, ReluOp) else None

    def moved_axis(self, axis: int) -> int | None:
        return axis

    def on_integers(self, *stored: Tensor) -> Tensor:
        (x,) = stored
        return x.maximum(x.like(uniform_of(self.input).zero_point(x.rank)))


class AlongAxisOp(LayerOp, ABC):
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
    """`exp(x) / sum(exp(x))` along an axis, computed so that it cannot overflow."""

    name = "graph.softmax"

    def __init__(self, input: SSAValue, axis: int):
        super().__init__([input], axis=axis)

    def decompose(self, *operands: Tensor) -> Tensor:
        # ONNX defines each step in the input's own type.
        x, axis = operands[0], self.checked_axis(operands[0])
        powers = (x - x.max(axis, keepdims=True)).exp()
        return powers / powers.sum(axis, keepdims=True)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        # A row that is wholly masked is NaN, and attention goes on to ignore it.
        axis = self.axis.value.data
        y = dy.not_equal(0).max(axis, keepdims=True).select(y, 0)
        return y * (dy - (dy * y).sum(axis, keepdims=True))


@irdl_op_definition
class LogSoftmaxOp(AlongAxisOp):
    """The logarithm of a softmax, computed without taking the softmax first."""

    name = "graph.log_softmax"

    def __init__(self, input: SSAValue, axis: int):
        super().__init__([input], axis=axis)

    def decompose(self, *operands: Tensor) -> Tensor:
        x, axis = self.widened(operands[0])
        shifted = x - x.max(axis, keepdims=True)
        return (shifted - shifted.log_sum_exp(axis).unsqueeze(axis)).cast(operands[0].dtype)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        return dy - y.exp() * dy.sum(self.axis.value.data, keepdims=True)


@irdl_op_definition
class StandardizeOp(AlongAxisOp):
    """Normalises to mean 0 and variance 1 over the axes from `axis` on, as layer norm does."""

    name = "graph.standardize"

    epsilon = prop_def(FloatAttr[Float64Type])

    def __init__(self, input: SSAValue, axis: int, epsilon: float):
        super().__init__([input], axis=axis, epsilon=float(epsilon))

    def decompose(self, *operands: Tensor) -> Tensor:
        x, axis = self.widened(operands[0])
        centred = x - x.mean(range(axis, x.rank), keepdims=True)
        variance = centred.square().mean(range(axis, x.rank), keepdims=True)
        return (centred / (variance + self.epsilon.value.data).sqrt()).cast(operands[0].dtype)


def per_channel(x: Tensor, rank: int) -> Tensor:
    """A vector shaped to broadcast along the channels, or a scalar as it is."""
    return x.reshape([x.size] + [1] * (rank - 2)) if x.rank else x


@irdl_op_definition
class BatchNormOp(LayerOp):
    """Normalises each channel of `[batch, channels, ...]`, and then scales and shifts it.

    With `training` it goes by the batch's own mean and variance, and not by the running ones.
    `momentum` is the share of those that a step of training keeps.
    """

    name = "graph.batch_norm"

    input = operand_def(TensorType)
    scale = operand_def(TensorType)
    bias = operand_def(TensorType)
    mean = operand_def(TensorType)
    variance = operand_def(TensorType)
    epsilon = prop_def(FloatAttr[Float64Type])
    momentum = prop_def(FloatAttr[Float64Type])
    training = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def __init__(
        self,
        input: SSAValue,
        scale: SSAValue,
        bias: SSAValue,
        mean: SSAValue,
        variance: SSAValue,
        epsilon: float,
        momentum: float,
        training: bool = False,
    ):
        numbers = {"epsilon": float(epsilon), "momentum": float(momentum), "training": training}
        super().__init__([input, scale, bias, mean, variance], None, **numbers)

    def changes_precision_whole(self) -> bool:
        """Outside training it is arithmetic on weights, which folds into a layer before it."""
        return False

    @staticmethod
    def statistics(x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the biased variance of each channel."""
        wide, axes = x.cast(working_type(x.dtype)), [0, *range(2, x.rank)]
        mean = wide.mean(axes)
        return mean, (wide - per_channel(mean, x.rank)).square().mean(axes)

    @staticmethod
    def moved_towards(running: Tensor, batch: Tensor, momentum: float) -> Tensor:
        wide = running.cast(batch.dtype)
        return (wide - (wide - batch) * (1 - momentum)).cast(running.dtype)

    def decompose(self, *operands: Tensor) -> Tensor:
        x, *vectors = operands
        require(
            x.rank > 1 and all(each.shape == x.shape[1:2] for each in vectors),
            "it takes a scale, bias, mean and variance with one number for each channel",
        )
        for each in operands:
            common_type([each.dtype], FLOATS)
        wide = x.cast(working_type(x.dtype))
        scale, bias, mean, variance = (each.cast(wide.dtype) for each in vectors)
        if self.training.value.data:
            mean, variance = self.statistics(wide)
        factor = scale / (variance + self.epsilon.value.data).sqrt()
        scaled = (wide - per_channel(mean, x.rank)) * per_channel(factor, x.rank)
        return (scaled + per_channel(bias, x.rank)).cast(x.dtype)
