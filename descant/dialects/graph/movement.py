"""Ops that rearrange elements and compute nothing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def

from descant.dialects.graph.base import ANYTHING, GraphOp, common_type, sum_to
from descant.dialects.graph.scaling import KEEPS
from descant.ir.agreement import agree, broadcast_shapes
from descant.ir.builder import Builder, Replacement
from descant.ir.movement import MovesElements, ReshapeBase
from descant.ir.properties import SizeList
from descant.ir.sizes import Span, at_most, below, may_equal
from descant.ir.subscripts import Read, indices, shifted
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, size_of, tensor_type
from descant.ir.window import spread_size
from descant.support.arrays import Array, show_shape
from descant.support.errors import require


@irdl_op_definition
class ReshapeOp(ReshapeBase, GraphOp):
    """The same elements in row-major order, in the result's shape."""

    name = "graph.reshape"
    SCALING: ClassVar = KEEPS


class ViewOp(GraphOp, MovesElements, ABC):
    """An op whose result is one read of its input. That read is its meaning and its lowering."""

    SCALING: ClassVar = KEEPS

    input = operand_def(TensorType)

    @abstractmethod
    def read(self) -> Read: ...

    def move(self, *arrays: Array) -> Array:
        view = self.read().gather(lambda _: arrays[0], self.shape)
        return np.broadcast_to(view, self.shape)

    def simplify(self) -> SSAValue | None:
        return self.input if self.read().covers(self.shape) else None


@irdl_op_definition
class TransposeOp(ViewOp):
    """Axis n of the result is axis `perm[n]` of the input."""

    name = "graph.transpose"

    perm = prop_def(DenseArrayBase[I64])

    def __init__(self, input: SSAValue, perm: Sequence[int]):
        super().__init__([input], perm=perm)

    def infer_type(self) -> TensorType:
        shape, perm = shape_of(self.input), list(self.perm.get_values())
        require(
            sorted(perm) == list(range(len(shape))),
            f"{perm} is not a permutation of the {len(shape)} axes",
        )
        return tensor_type([shape[axis] for axis in perm], dtype_of(self.input))

    def read(self) -> Read:
        perm = self.perm.get_values()
        index = indices(len(perm))
        return Read(self.input, tuple(index[perm.index(axis)] for axis in range(len(perm))))

    def moved_axis(self, axis: int) -> int | None:
        return self.perm.get_values().index(axis)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        return dy.transpose(np.argsort(self.perm.get_values()).tolist())

    def canonicalize(self, builder: Builder) -> Replacement:
        if isinstance(inner := self.input.owner, TransposeOp):
            first = inner.perm.get_values()
            return TransposeOp(inner.input, [first[axis] for axis in self.perm.get_values()])
        return None


@irdl_op_definition
class BroadcastOp(ViewOp):
    """Repeat the input to fill the result, as numpy broadcasts."""

    name = "graph.broadcast"

    def __init__(self, input: SSAValue, shape: Sequence[int]):
        super().__init__([input], tensor_type(shape, dtype_of(input)))

    def infer_type(self) -> TensorType:
        shape = shape_of(self.input)
        require(
            broadcast_shapes(shape, self.shape) == self.shape,
            f"cannot broadcast {show_shape(shape)} to {show_shape(self.shape)}",
        )
        return tensor_type(self.shape, dtype_of(self.input))

    def read(self) -> Read:
        return Read.broadcast(self.input, self.shape)

    def steps(self) -> int:
        return size_of(self.input)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        return sum_to(dy, xs[0].shape)


@irdl_op_definition
class SliceOp(ViewOp):
    """Element i of each axis is element `start + i * stride` of the input."""

    name = "graph.slice"

    starts = prop_def(SizeList)
    strides = prop_def(DenseArrayBase[I64])

    def __init__(
        self, input: SSAValue, starts: Sequence[int], strides: Sequence[int], shape: Sequence[int]
    ):
        type = tensor_type(shape, dtype_of(input))
        super().__init__([input], type, starts=starts, strides=strides)

    def infer_type(self) -> TensorType:
        lists = shape_of(self.input), self.starts.get_values(), self.strides.get_values()
        require(
            all(len(entries) == len(self.shape) for entries in lists),
            "the input, starts, strides and result must have one entry for each axis",
        )
        for axis, (size, start, stride, count) in enumerate(zip(*lists, self.shape, strict=True)):
            last = start + (count - 1) * stride
            require(
                may_equal(count, 0)
                or not any(below(x, 0) or at_most(size, x) for x in (start, last)),
                f"elements {start} to {last} lie outside axis {axis}, of size {size}",
            )
        return tensor_type(self.shape, dtype_of(self.input))

    def read(self) -> Read:
        starts, strides = self.starts.get_values(), self.strides.get_values()
        axes = zip(indices(len(starts)), starts, strides, strict=True)
        return Read(self.input, tuple(shifted(i * stride, start) for i, start, stride in axes))

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        for axis, stride in enumerate(strides := self.strides.get_values()):
            dy = dy if stride > 0 else dy.flip(axis) if stride else dy.sum(axis, keepdims=True)
        gaps = [max(abs(stride) - 1, 0) for stride in strides]
        starts = zip(self.starts.get_values(), dy.shape, strides, strict=True)
        before = [start + (count - 1) * min(stride, 0) for start, count, stride in starts]
        spans = (spread_size(*each) for each in zip(dy.shape, gaps, strict=True))
        after = [size - a - n for size, a, n in zip(xs[0].shape, before, spans, strict=True)]
        return dy.pad(before, after, 0, gaps)


@irdl_op_definition
class ConcatOp(GraphOp, MovesElements):
    """Joins tensors along an axis. Their other sizes must agree."""

    name = "graph.concat"
    SCALING: ClassVar = KEEPS

    inputs = var_operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    def __init__(self, inputs: Sequence[SSAValue], axis: int):
        super().__init__([inputs], axis=axis)

    def infer_type(self) -> TensorType:
        require(self.operands, "there is nothing to join")
        axis, shapes = self.axis.value.data, [shape_of(operand) for operand in self.operands]
        others = [shape[:axis] + shape[axis + 1 :] for shape in shapes]
        require(
            all(0 <= axis < len(shape) for shape in shapes)
            and all(agree(others[0], each) for each in others),
            f"cannot join {', '.join(map(show_shape, shapes))} along axis {axis}",
        )
        joined = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
        return tensor_type(joined, common_type([dtype_of(v) for v in self.operands], ANYTHING))

    def move(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis.value.data)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        axis = self.axis.value.data
        start = sum(x.shape[axis] for x in xs[:operand])
        return dy.take_ranges({axis: Span(start, xs[operand].shape[axis])})

    def simplify(self) -> SSAValue | None:
        return next((part for part in self.operands if part.type == self.result.type), None)
