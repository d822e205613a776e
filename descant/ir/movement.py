"""The bases of the ops that only rearrange elements, which several dialects have."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeGuard

from xdsl.dialects.builtin import (
    TensorType,
)
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def

from descant.ir.builder import Builder, Replacement
from descant.ir.op import TensorOp
from descant.ir.sizes import may_equal
from descant.ir.tensor import Tensor
from descant.ir.types import (
    dtype_of,
    shape_of,
    size_of,
    tensor_type,
)
from descant.support.arrays import Array, show_shape
from descant.support.errors import require


class MovesElements(TensorOp, ABC):
    """An op that only rearranges elements, and so can rearrange anything that stands for them."""

    @abstractmethod
    def move(self, *arrays: Array) -> Array:
        """Like `evaluate`, for arrays of any element type."""

    def evaluate(self, *arrays: Array) -> Array:
        return self.move(*arrays)

    def only_moves(self) -> bool:
        return True


class ReshapeBase(MovesElements, ABC):
    """The same elements in row-major order, under another shape."""

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, shape: Sequence[int]):
        super().__init__([input], tensor_type(shape, dtype_of(input)))

    def infer_type(self) -> TensorType:
        require(
            may_equal(size_of(self.input), size_of(self.result)),
            f"cannot reshape {show_shape(shape_of(self.input))} to {show_shape(self.shape)}",
        )
        return tensor_type(self.shape, dtype_of(self.input))

    def move(self, *arrays: Array) -> Array:
        return arrays[0].reshape(self.shape)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        return dy.reshape(xs[0].shape)

    def simplify(self) -> SSAValue | None:
        return self.input

    def canonicalize(self, builder: Builder) -> Replacement:
        if isinstance(inner := self.input.owner, ReshapeBase):
            return type(self)(inner.input, self.shape)
        return None


def is_rearrangement(op: object) -> TypeGuard[TensorOp]:
    """Whether it only moves the elements of a single operand."""
    return isinstance(op, TensorOp) and op.only_moves() and len(op.operands) == 1
