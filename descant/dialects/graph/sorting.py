"""Ops that order the elements of the last axis. NaN counts as the largest number."""

from collections.abc import Sequence
from math import prod

import numpy as np
from xdsl.dialects.builtin import I64, BoolAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import ParsePropInAttrDict, irdl_op_definition, operand_def, prop_def, result_def

from descant.dialects.graph.base import GraphOp
from descant.ir.op import FUNCTIONAL_FORMAT, PureOp
from descant.ir.sizes import below
from descant.ir.tensor import Tensor, iota
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.support.arrays import INT64, Array, widen
from descant.support.errors import counted, require


@irdl_op_definition
class ArgSortOp(GraphOp):
    """The positions that put the last axis in ascending order. Equal elements keep theirs."""

    name = "graph.argsort"

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue):
        super().__init__([input])

    def infer_type(self) -> TensorType:
        require(shape_of(self.input), "a scalar cannot be sorted")
        return tensor_type(shape_of(self.input), INT64)

    def evaluate(self, *arrays: Array) -> Array:
        return np.argsort(widen(arrays[0]), kind="stable")


@irdl_op_definition
class TopKOp(PureOp):
    """The k largest or smallest elements of the last axis, in order, and their positions.

    Of two equal elements, the earlier comes first.
    """

    name = "graph.top_k"
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = FUNCTIONAL_FORMAT

    input = operand_def(TensorType)
    k = prop_def(IntegerAttr[I64])
    largest = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    values = result_def(TensorType)
    indices = result_def(TensorType)

    def __init__(self, input: SSAValue, k: int, largest: bool = True):
        super().__init__([input], k=k, largest=bool(largest))

    def infer_types(self) -> Sequence[TensorType]:
        require(shape_of(self.input), "a scalar cannot be sorted")
        (*rows, size), k = shape_of(self.input), self.k.value.data
        require(k >= 0 and not below(size, k), f"cannot take {k} of {counted(size, 'element')}")
        return tensor_type([*rows, k], dtype_of(self.input)), tensor_type([*rows, k], INT64)

    def evaluate(self, *arrays: Array) -> Sequence[Array]:
        x, k = widen(arrays[0]), self.k.value.data
        if self.largest.value.data:
            # Sorting the reversed row, and reading that backward, keeps equal elements in order.
            indices = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :k]
        else:
            indices = np.argsort(x, kind="stable")[..., :k]
        return np.take_along_axis(arrays[0], indices, -1), indices

    def operand_gradient(
        self, operand: int, dys: Sequence[Tensor], ys: Sequence[Tensor], xs: Sequence[Tensor]
    ) -> Tensor | None:
        (x,), dy, indices = xs, dys[0], ys[1]
        *rows, size = x.shape
        starts = iota(x.builder, prod(rows)).reshape([*rows, 1]) * size
        return dy.like(0).broadcast([x.size]).scatter(starts + indices, dy, "sum").reshape(x.shape)
