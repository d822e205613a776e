"""Ops whose positions come from data. A negative index counts from the end."""

from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from descant.dialects.core.op import require
from descant.dialects.core.subscripts import UPDATES, scatter
from descant.dialects.core.types import dtype_of, shape_of, tensor_type, type_of
from descant.dialects.graph.base import ANYTHING, INTEGERS, GraphOp, common_type
from descant.dialects.graph.scaling import KEEPS
from descant.support.arrays import INT64, Array, show_shape, widen
from descant.support.errors import DescantError


def _checked(indices: Array, size: int) -> Array:
    indices = widen(indices)
    if indices.size and not (-size <= int(indices.min()) and int(indices.max()) < size):
        outside = indices[(indices < -size) | (indices >= size)]
        raise DescantError(f"the index {outside.flat[0]} is outside an axis of size {size}")
    return indices.astype(INT64, copy=False)


@irdl_op_definition
class GatherOp(GraphOp):
    """numpy's `take`: the axes of the indices replace one axis of the data."""

    name = "graph.gather"
    SCALING: ClassVar = KEEPS

    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    def __init__(self, input: SSAValue, indices: SSAValue, axis: int):
        super().__init__([input, indices], axis=axis)

    def infer_type(self) -> TensorType:
        shape, axis = shape_of(self.input), self.axis.value.data
        require(0 <= axis < len(shape), f"there is no axis {axis} in {self.input.type}")
        common_type([dtype_of(self.indices)], INTEGERS)
        gathered = (*shape[:axis], *shape_of(self.indices), *shape[axis + 1 :])
        return tensor_type(gathered, dtype_of(self.input))

    def moved_axis(self, axis: int) -> int | None:
        if axis == self.axis.value.data:
            return None
        return axis if axis < self.axis.value.data else axis + len(shape_of(self.indices)) - 1

    def takes_whole_rows(self) -> bool:
        return self.axis.value.data < len(shape_of(self.input)) - 1

    def evaluate(self, *arrays: Array) -> Array:
        data, indices = arrays
        axis = self.axis.value.data
        # `take` would first copy the whole of a table that is not contiguous or aligned.
        return data[(*(slice(None),) * axis, _checked(indices, data.shape[axis]), ...)]


@irdl_op_definition
class ScatterOp(GraphOp):
    """A copy of the input where row `indices[n]` is replaced by, or combined with, `updates[n]`."""

    name = "graph.scatter"

    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    updates = operand_def(TensorType)
    combiner = opt_prop_def(StringAttr)

    def __init__(
        self, input: SSAValue, indices: SSAValue, updates: SSAValue, combiner: str | None = None
    ):
        super().__init__([input, indices, updates], combiner=combiner)

    @property
    def combine(self) -> str | None:
        return None if self.combiner is None else self.combiner.data

    def infer_type(self) -> TensorType:
        shape, wanted = shape_of(self.input), (*shape_of(self.indices), *shape_of(self.input)[1:])
        require(
            shape and shape_of(self.updates) == wanted,
            f"the updates must be {show_shape(wanted)}, not {show_shape(shape_of(self.updates))}",
        )
        require(self.combine in (None, *UPDATES), f"the combiner is one of {', '.join(UPDATES)}")
        common_type([dtype_of(self.indices)], INTEGERS)
        common_type([dtype_of(self.input), dtype_of(self.updates)], ANYTHING)
        return type_of(self.input)

    def evaluate(self, *arrays: Array) -> Array:
        data, indices, updates = arrays
        return scatter(data, (_checked(indices, len(data)),), updates, self.combine)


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
