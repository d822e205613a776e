"""Lower `graph` ops to index notation."""

import numpy as np

from descant.dialects import dataflow
from descant.dialects.core.builder import Builder, Replacement
from descant.dialects.core.subscripts import Read, indices
from descant.dialects.core.types import shape_of
from descant.dialects.graph.base import CompositeOp, ConstantOp
from descant.dialects.graph.elementwise import ElementwiseOp
from descant.dialects.graph.linear_algebra import MatMulOp
from descant.dialects.graph.movement import ConcatOp, ReshapeOp, ViewOp
from descant.dialects.graph.reduction import ReductionOp
from descant.passes.patterns import make_pass, pattern


@pattern
def expand_composite(op: CompositeOp, builder: Builder) -> Replacement:
    return op.expand(builder)


@pattern
def lower_constant(op: ConstantOp, builder: Builder) -> Replacement:
    return dataflow.ConstantOp(op.value, op.weight)


@pattern
def lower_elementwise(op: ElementwiseOp, builder: Builder) -> Replacement:
    reads = [Read.broadcast(operand, op.shape) for operand in op.operands]
    return dataflow.MapOp(op.shape, op.function_name(), reads, op.dtype)


@pattern
def lower_reduction(op: ReductionOp, builder: Builder) -> Replacement:
    shape, reduced = shape_of(op.input), op.axes.get_values()
    order = [axis for axis in range(len(shape)) if axis not in reduced] + list(reduced)
    index = indices(len(shape))
    read = Read(op.input, tuple(index[order.index(axis)] for axis in range(len(shape))))
    over = tuple(shape[axis] for axis in reduced)
    return dataflow.ReduceOp(op.shape, op.combiner_name(), over, None, [read])


@pattern
def lower_matmul(op: MatMulOp, builder: Builder) -> Replacement:
    *batch, row, column, inner = indices(len(op.shape) + 1)
    depth = shape_of(op.lhs)[-1]
    lhs = Read.broadcast(op.lhs, (*op.shape[:-1], depth)).substitute([*batch, row, inner])
    rhs = Read.broadcast(op.rhs, (*op.shape[:-2], depth, op.shape[-1]))
    reads = [lhs, rhs.substitute([*batch, inner, column])]
    return dataflow.ReduceOp(op.shape, "sum", (depth,), "mul", reads)


@pattern
def lower_view(op: ViewOp, builder: Builder) -> Replacement:
    return dataflow.MapOp(op.shape, None, [op.read()])


@pattern
def lower_reshape(op: ReshapeOp, builder: Builder) -> Replacement:
    return dataflow.ReshapeOp(op.input, op.shape)


@pattern
def lower_concat(op: ConcatOp, builder: Builder) -> Replacement:
    joined = builder.emit(dataflow.ConstantOp(np.broadcast_to(np.zeros((), op.dtype), op.shape)))
    axis, offset = op.axis.value.data, 0
    for part in op.inputs:
        place = list(indices(len(op.shape)))
        place[axis] += offset
        write = dataflow.WriteOp(shape_of(part), Read(joined, tuple(place)), Read.whole(part))
        joined = builder.emit(write)
        offset += shape_of(part)[axis]
    return joined


ConvertGraphToDataflow = make_pass(
    "convert-graph-to-dataflow",
    expand_composite,
    lower_constant,
    lower_elementwise,
    lower_reduction,
    lower_matmul,
    lower_view,
    lower_reshape,
    lower_concat,
    legal=lambda op: op.dialect_name() in ("dataflow", "tabla"),
)
