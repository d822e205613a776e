"""Lower `graph` ops to index notation."""

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects import dataflow
from descant.dialects.graph.base import ConstantOp
from descant.dialects.graph.elementwise import ElementwiseOp
from descant.dialects.graph.indexing import GatherOp, ScatterOp
from descant.dialects.graph.linear_algebra import MatMulOp
from descant.dialects.graph.movement import ConcatOp, ReshapeOp, ViewOp
from descant.dialects.graph.reduction import CumulativeOp, ReductionOp
from descant.dialects.graph.sorting import ArgSortOp, TopKOp
from descant.dialects.graph.windows import ConvOp, PadOp
from descant.dialects.quant.casts import CastOp, DequantizeOp, QuantizeOp, StorageCastOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.interfaces import Decomposable
from descant.ir.op import PureOp
from descant.ir.origin import describe
from descant.ir.sizes import is_open, larger
from descant.ir.subscripts import Read, indices, shifted
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of
from descant.passes.quantization.convert_quant_to_integer import through_integers
from descant.passes.rewriting.patterns import Refusal, make_pass, pattern
from descant.support.arrays import INT64, convert
from descant.support.errors import DescantError


@pattern
def decode_blocks(op: QuantizeOp | DequantizeOp | StorageCastOp, builder: Builder) -> Replacement:
    return through_integers(op, builder) if op.blocks else None


@pattern
def refuse_quantized(op: PureOp, builder: Builder) -> Replacement:
    if op.is_quantized() and not (isinstance(op, CastOp) and op.blocks):
        raise DescantError(f"{describe(op)}: it is quantized; run convert-quant-to-integer first")


@pattern
def expand_composite(op: Decomposable, builder: Builder) -> Replacement:
    return op.expand(builder)


@pattern
def lower_constant(op: ConstantOp, builder: Builder) -> Replacement:
    return dataflow.ConstantOp(op.value, op.weight)


@pattern
def lower_elementwise(op: ElementwiseOp, builder: Builder) -> Replacement:
    if not op.is_only_its_function():
        raise Refusal(f"{op.name} is more than its COMPUTE function, so it needs a decomposition")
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
def lower_pad(op: PadOp, builder: Builder) -> Replacement:
    room = builder.emit(dataflow.MapOp(op.shape, None, [Read(op.filler)]))
    return dataflow.WriteOp(shape_of(op.input), Read(room, op.places()), Read.whole(op.input))


@pattern
def lower_conv(op: ConvOp, builder: Builder) -> Replacement:
    window = op.window
    padded = Tensor(builder, op.input).pad(window.before, window.after)
    kept, over, reads = op.formula(padded.value)
    grouped = builder.emit(dataflow.ReduceOp(kept, "sum", over, "mul", reads))
    return dataflow.ReshapeOp(grouped, op.shape)


def _from_the_front(builder: Builder, positions: SSAValue, size: int) -> SSAValue:
    """Subscripts that are not negative. One that was out of range stays so."""
    if dtype_of(positions) == np.uint64:
        return positions
    if (known := known_value(positions)) is not None and not is_open(size):
        wide = convert(known, INT64)
        return builder.emit(dataflow.ConstantOp(np.where(wide < 0, wide + size, wide)))
    given = Tensor(builder, positions).cast(INT64)
    return (given < 0).select(given + size, given).value


@pattern
def lower_gather(op: GatherOp, builder: Builder) -> Replacement:
    axis, rank, index = op.axis.value.data, len(shape_of(op.indices)), indices(len(op.shape))
    positions = _from_the_front(builder, op.indices, shape_of(op.input)[axis])
    found = Read(positions, index[axis : axis + rank])
    read = Read(op.input, (*index[:axis], found, *index[axis + rank :]))
    return dataflow.MapOp(op.shape, None, [read])


@pattern
def lower_scatter(op: ScatterOp, builder: Builder) -> Replacement:
    domain, rank = shape_of(op.updates), len(shape_of(op.indices))
    rows = Read.whole(_from_the_front(builder, op.indices, op.shape[0]))
    destination = Read(op.input, (rows, *indices(len(domain))[rank:]))
    return dataflow.WriteOp(domain, destination, Read.whole(op.updates), op.combine)


@pattern
def lower_cumulative(op: CumulativeOp, builder: Builder) -> Replacement:
    """Each element reduces a window of the axis, which is first padded with the identity."""
    axis, size = op.axis.value.data, op.shape[op.axis.value.data]
    before = [larger(size - 1, 0) * (n == axis) for n in range(len(op.shape))]
    padded = Tensor(builder, op.input).pad(before, [0] * len(before), op.UFUNC.identity)
    *place, step = indices(len(op.shape) + 1)
    place[axis] += step
    return dataflow.ReduceOp(op.shape, op.COMBINER, (size,), None, [Read(padded.value, (*place,))])


@pattern
def refuse_sort(op: ArgSortOp | TopKOp, builder: Builder) -> Replacement:
    raise Refusal("index notation cannot sort")


@pattern
def lower_concat(op: ConcatOp, builder: Builder) -> Replacement:
    joined = builder.emit(dataflow.zeros(builder, op.shape, op.dtype))
    axis, offset = op.axis.value.data, 0
    for part in op.inputs:
        place = list(indices(len(op.shape)))
        place[axis] = shifted(place[axis], offset)
        write = dataflow.WriteOp(shape_of(part), Read(joined, tuple(place)), Read.whole(part))
        joined = builder.emit(write)
        offset += shape_of(part)[axis]
    return joined


LOWERINGS = (
    decode_blocks,
    refuse_quantized,
    expand_composite,
    lower_constant,
    lower_elementwise,
    lower_reduction,
    lower_matmul,
    lower_view,
    lower_reshape,
    lower_pad,
    lower_conv,
    lower_gather,
    lower_scatter,
    lower_cumulative,
    refuse_sort,
    lower_concat,
)

ConvertGraphToDataflow = make_pass(
    "convert-graph-to-dataflow",
    *LOWERINGS,
    legal=lambda op: op.dialect_name() in ("dataflow", "tabla", "flow", "size"),
)
