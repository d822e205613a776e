"""Ops whose positions come from data. A negative index counts from the end."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from descant.dialects.graph.base import ANYTHING, INTEGERS, GraphOp, common_type
from descant.dialects.graph.reduction import product_of_others
from descant.dialects.graph.scaling import KEEPS
from descant.ir.agreement import agree
from descant.ir.subscripts import UPDATES, scatter
from descant.ir.tensor import Tensor, iota
from descant.ir.types import dtype_of, shape_of, tensor_type, type_of
from descant.support.arrays import INT64, Array, show_shape, widen
from descant.support.errors import DescantError, require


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

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        (x, indices), axis = xs, self.axis.value.data
        picked = range(axis, axis + indices.rank)
        rows = dy.transpose([*picked, *(n for n in range(dy.rank) if n not in picked)])
        zeros = dy.like(0).broadcast([x.shape[axis], *rows.shape[indices.rank :]])
        return zeros.scatter(indices, rows, "sum").move_axis(0, axis)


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
            shape and agree(shape_of(self.updates), wanted),
            f"the updates must be {show_shape(wanted)}, not {show_shape(shape_of(self.updates))}",
        )
        require(self.combine in (None, *UPDATES), f"the combiner is one of {', '.join(UPDATES)}")
        common_type([dtype_of(self.indices)], INTEGERS)
        common_type([dtype_of(self.input), dtype_of(self.updates)], ANYTHING)
        return type_of(self.input)

    def evaluate(self, *arrays: Array) -> Array:
        data, indices, updates = arrays
        return scatter(data, (_checked(indices, len(data)),), updates, self.combine)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        x, indices, updates = xs

        def at_operand(like_result: Tensor) -> Tensor:
            return like_result.gather(indices) if operand else like_result

        def count(in_input: Tensor, in_updates: Tensor) -> Tensor:
            return in_input.cast(INT64).scatter(indices, in_updates.cast(INT64), "sum")

        match self.combine:
            case "sum":
                return at_operand(dy)
            case "prod":
                first, rest = (each.equal(0).select(1, each) for each in (x, updates))
                others = first.scatter(indices, rest, "prod"), count(x.equal(0), updates.equal(0))
                return at_operand(dy) * product_of_others(xs[operand], *map(at_operand, others))
            case "max" | "min":
                ties = count(x.equal(y), updates.equal(y.gather(indices))).cast(dy.dtype)
                return xs[operand].equal(at_operand(y)).select(at_operand(dy / ties), 0)
            case _:
                # Each row of the result is the last that was written there.
                turns = iota(x.builder, indices.size).reshape(indices.shape)
                last = turns.like(-1).broadcast(x.shape[:1]).scatter(indices, turns, "max")
                stays = at_operand(last).equal(turns if operand else -1)
                return stays.unsqueeze(range(1 - x.rank, 0)).select(at_operand(dy), 0)
