"""Constants, maps, reductions and reshapes."""

from functools import reduce

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr

from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp, ReshapeOp
from descant.ir.subscripts import ZERO, Read, indices
from descant.ir.types import shape_of, tensor_type
from descant.passes.linalg.emitter import Emitter, upstream_type
from descant.passes.linalg.generics import Operand, generic, loop_point, structured
from descant.passes.linalg.reshapes import reshape
from descant.passes.linalg.scalars import Scalar, from_index, term
from descant.support.arrays import (
    BOOL,
    INT64,
    Array,
    DType,
    Shape,
    highest,
    kind_of,
    lowest,
    splat_value,
    working_type,
)

COMBINING = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
"""The function with which each combiner takes in a term."""


def _converted(emit: Emitter, x: SSAValue, shape: Shape, source: DType, target: DType) -> SSAValue:
    def cast(element: SSAValue, _: SSAValue) -> Scalar:
        return Scalar(emit, element, source).cast(target)

    whole = Operand(x, indices(len(shape)))
    return structured(emit, shape, [whole], emit.empty(shape, target), cast)


def _dense(emit: Emitter, array: Array) -> SSAValue:
    type = upstream_type(array.shape, array.dtype)
    return emit(arith.ConstantOp(DenseIntOrFPElementsAttr(type, BytesAttr(array.tobytes()))))  # pyright: ignore[reportCallIssue, reportArgumentType]


def lower_constant(op: ConstantOp, emit: Emitter) -> SSAValue:
    if not (array := op.evaluate()).size:
        return emit.empty(op.shape, op.dtype)
    if (splat := splat_value(array)) is not None:
        return emit.fill(op.shape, splat, op.dtype)
    if op.dtype == BOOL:
        # Releases of MLIR differ on whether the bytes of such a constant are packed.
        stored = array.astype(np.int8)
        return _converted(emit, _dense(emit, stored), op.shape, stored.dtype, BOOL)
    return _dense(emit, array)


def lower_reshape(op: ReshapeOp, emit: Emitter) -> SSAValue:
    return reshape(emit, emit.operand(op.input), shape_of(op.input), op.shape, op.dtype)


def lower_map(op: MapOp, emit: Emitter) -> SSAValue:
    if op.function is None and (splat := emit.splat_of(op.inputs[0])) is not None:
        return emit.fill(op.shape, splat, op.dtype)

    def body(elements: list[Scalar], _: SSAValue) -> Scalar:
        return term(op.function, op.dtype, *elements).cast(op.dtype)

    return generic(emit, op.shape, op.reads, emit.empty(op.shape, op.dtype), body)


def _without_single_steps(op: ReduceOp) -> tuple[Shape, list[Read]]:
    """Drop reduced indices of extent 1.

    A 1 x 1 convolution is then a contraction, and a depthwise one has the usual maps.
    """
    kept = [n for n, extent in enumerate(op.domain) if n < len(op.shape) or extent != 1]
    new = [AffineDimExpr(kept.index(n)) if n in kept else ZERO for n in range(len(op.domain))]
    return tuple(op.domain[n] for n in kept), [read.substitute(new) for read in op.reads]


def _combined(op: ReduceOp, emit: Emitter, combiner: str) -> tuple[SSAValue, DType]:
    """Emit the reduction.

    Narrow floats are accumulated in float32, and the result stays float32.
    """
    dtype = working_type(op.term_dtype) if kind_of(op.term_dtype) == "f" else op.term_dtype
    start = {"sum": 0, "prod": 1, "max": lowest(dtype), "min": highest(dtype)}[combiner]

    def body(elements: list[Scalar], total: SSAValue) -> Scalar:
        taken = term(op.function, op.term_dtype, *elements).widened()
        return Scalar(emit, total, dtype).apply(COMBINING[combiner], taken)

    domain, reads = _without_single_steps(op)
    init = emit.fill(op.shape, start, dtype)
    return generic(emit, domain, reads, init, body), dtype


def _position_of_extreme(op: ReduceOp, emit: Emitter) -> SSAValue:
    """The least position that holds the extreme, or a NaN. Both steps may go in any order."""
    extreme, dtype = _combined(op, emit, op.combiner.data.removeprefix("arg"))
    (domain, reads), rank = _without_single_steps(op), len(op.shape)

    def body(elements: list[Scalar], least: SSAValue) -> Scalar:
        *operands, wanted = elements
        x = term(op.function, op.term_dtype, *operands).widened()
        is_hit = x.apply("eq", wanted)
        is_hit = is_hit.apply("or", x.apply("ne", x)) if x.kind == "f" else is_hit

        def further(flat: SSAValue, n: int) -> SSAValue:
            scaled = emit(arith.MuliOp(flat, emit.index(domain[n])))
            return emit(arith.AddiOp(scaled, loop_point(emit)(n)))

        place = from_index(emit, reduce(further, range(rank, len(domain)), emit.index(0)))
        chosen = is_hit.select(place, place.like(highest(INT64)))
        return Scalar(emit, least, INT64).apply("min", chosen)

    reads.append(Read.whole(emit.bridge(extreme, tensor_type(op.shape, dtype))))
    return generic(emit, domain, reads, emit.fill(op.shape, highest(INT64), INT64), body)


def lower_reduce(op: ReduceOp, emit: Emitter) -> SSAValue:
    if op.combiner.data not in COMBINING:
        return _position_of_extreme(op, emit)
    total, dtype = _combined(op, emit, op.combiner.data)
    return total if dtype == op.dtype else _converted(emit, total, op.shape, dtype, op.dtype)
