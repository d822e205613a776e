"""Sums of products."""

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from descant.dialects.core.op import require
from descant.dialects.core.types import dtype_of, shape_of, tensor_type
from descant.dialects.graph.base import NUMBERS, GraphOp, broadcast_shapes, common_type
from descant.support.arrays import Array, show_shape, widen


@irdl_op_definition
class MatMulOp(GraphOp):
    """The matrix product over the last two axes. The axes before those broadcast."""

    name = "graph.matmul"

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    def __init__(self, lhs: SSAValue, rhs: SSAValue):
        super().__init__([lhs, rhs])

    def infer_type(self) -> TensorType:
        left, right = shape_of(self.lhs), shape_of(self.rhs)
        require(
            len(left) >= 2 and len(right) >= 2 and left[-1] == right[-2],
            f"cannot multiply {show_shape(left)} by {show_shape(right)} as matrices",
        )
        shape = (*broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[-1:])
        return tensor_type(shape, common_type([dtype_of(self.lhs), dtype_of(self.rhs)], NUMBERS))

    def evaluate(self, *arrays: Array) -> Array:
        return np.matmul(*map(widen, arrays))
