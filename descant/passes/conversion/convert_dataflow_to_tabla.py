"""Lower index notation to TABLA's opcodes.

An operation that TABLA lacks is rewritten if that is exact for finite numbers, and else refused.
"""

from collections.abc import Callable
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects import dataflow
from descant.dialects.tabla import nodes, opcodes, wiring
from descant.dialects.tabla.alu import alu_of
from descant.dialects.tabla.limits import MAX_NODES
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import is_filled_with, known_value
from descant.ir.signature import enclosing_function
from descant.ir.subscripts import Read, indices, narrow
from descant.ir.types import dtype_of, shape_of, size_of, tensor_type, type_of
from descant.passes.rewriting.patterns import Refusal, make_pass, pattern
from descant.support.arrays import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Array,
    DType,
    Shape,
    kind_of,
    splat_value,
    widen,
    without_repeats,
)
from descant.support.errors import DescantError


class Emitter:
    """Emits arrays of nodes over one index space, each over only the indices it depends on."""

    def __init__(self, builder: Builder, domain: Shape, dtype: DType):
        self.builder = builder
        self.domain = domain
        self.dtype = dtype

    def __call__(self, opcode: Opcode, /, *operands: Read) -> Read:
        shape, reads, subscripts = narrow(self.domain, operands)
        op = nodes.alu_op(opcode, shape, reads, BOOL if opcode.compares else self.dtype)
        return Read(self.builder.emit(op), subscripts)

    def literal(self, number: float) -> Read:
        return Read(self.builder.emit(wiring.ConstantOp(np.array(number, self.dtype))))

    def tensor(self, read: Read) -> SSAValue:
        if read.covers(self.domain) and dtype_of(read.tensor) == self.dtype:
            return read.tensor
        return self.builder.emit(wiring.WireOp(self.domain, [read], self.dtype))


def _is_zero(read: Read) -> bool:
    return is_filled_with(read.tensor, 0, signed_zero=False)


def _maximum(emit: Emitter, lhs: Read, rhs: Read) -> Read:
    for x, zero in (lhs, rhs), (rhs, lhs):
        if _is_zero(zero):
            return emit(Opcode.MUL, emit(Opcode.GT, x, zero), x)
    return opcodes.maximum(emit, lhs, rhs)


def _minimum(emit: Emitter, lhs: Read, rhs: Read) -> Read:
    for x, zero in (lhs, rhs), (rhs, lhs):
        if _is_zero(zero):
            return emit(Opcode.MUL, emit(Opcode.LT, x, zero), x)
    return opcodes.minimum(emit, lhs, rhs)


def _not(emit: Emitter, x: Read) -> Read:
    return emit(Opcode.EQ, x, emit.literal(0))


def _select(emit: Emitter, condition: Read, on_true: Read, on_false: Read) -> Read:
    if _is_zero(on_false):
        return emit(Opcode.MUL, condition, on_true)
    if _is_zero(on_true):
        return emit(Opcode.MUL, _not(emit, condition), on_false)
    return opcodes.blend(emit, condition, on_true, _not(emit, condition), on_false)


def _abs(emit: Emitter, x: Read) -> Read:
    zero = emit.literal(0)
    sign = emit(Opcode.SUB, emit(Opcode.GT, x, zero), emit(Opcode.LT, x, zero))
    return emit(Opcode.MUL, sign, x)


def _cast(emit: Emitter, x: Read) -> Read:
    source = dtype_of(x.tensor)
    if wiring.keeps_values(source, emit.dtype):
        return x
    if emit.dtype == BOOL:
        return emit(Opcode.NE, x, emit.literal(0))
    raise Refusal(f"TABLA cannot round {source} to {emit.dtype}")


def _power(emit: Emitter, x: Read, exponent: Read) -> Read:
    known = known_value(exponent.tensor)
    power = None if known is None else splat_value(widen(known))
    if power == 0.5:
        return emit(Opcode.SQRT, x)
    if power is None or power not in range(1, 65):
        raise Refusal("TABLA has no pow, except by 0.5 or by a whole number from 1 to 64")
    result = x
    for bit in f"{int(power):b}"[1:]:
        result = emit(Opcode.SQUARE, result)
        result = emit(Opcode.MUL, result, x) if bit == "1" else result
    return result


_RECIPES: dict[str, Callable[..., Read]] = {
    "max": _maximum,
    "min": _minimum,
    "select": _select,
    "abs": _abs,
    "pow": _power,
    "cast": _cast,
    "not": _not,
    "neg": lambda emit, x: emit(Opcode.SUB, emit.literal(0), x),
    "and": lambda emit, lhs, rhs: emit(Opcode.MUL, lhs, rhs),
    "or": lambda emit, lhs, rhs: emit(Opcode.GE, lhs, _not(emit, rhs)),
    "xor": lambda emit, lhs, rhs: emit(Opcode.NE, lhs, rhs),
}
_OPCODES = {opcode.name.lower(): opcode for opcode in Opcode}
_CAN_OVERFLOW = ("add", "sub", "mul", "square", "neg", "abs", "pow", "sum", "prod")


def _check_type(function: str, dtype: DType) -> None:
    if kind_of(dtype) not in "iu":
        return
    if function == "div":
        raise Refusal("TABLA has no division that rounds to an integer")
    if function in ("and", "or", "xor", "not"):
        raise Refusal(f"TABLA has no bitwise {function}")
    if function in _CAN_OVERFLOW and dtype not in (INT32, INT64):
        raise Refusal(f"TABLA's {function} does not wrap around as {dtype} does")


def _fixed_positions(read: Read, domain: Shape) -> Array:
    """The row-major positions that a read visits, where its subscripts are read from constants."""

    def table(subscripts: SSAValue) -> Array:
        if (known := known_value(subscripts)) is None:
            raise Refusal("TABLA's wiring is fixed, so a subscript cannot depend on data")
        return known

    if max(prod(domain), size_of(read.tensor)) > MAX_NODES:
        raise Refusal(f"it rearranges more than {MAX_NODES:,} elements by a table")
    try:
        positions = np.ravel_multi_index(read.positions(table, domain), shape_of(read.tensor))
    except DescantError as error:
        raise Refusal(str(error)) from None
    return np.broadcast_to(positions, domain).reshape(-1)


def _fixed(emit: Emitter, read: Read) -> Read:
    if read.is_affine:
        return read
    shape, (narrowed,), subscripts = narrow(emit.domain, [read])
    type, picks = tensor_type(shape, dtype_of(read.tensor)), _fixed_positions(narrowed, shape)
    return Read(emit.builder.emit(wiring.PackOp([read.tensor], type, picks)), subscripts)


def _lower_position(emit: Emitter, op: dataflow.ReduceOp, term: Read) -> Replacement:
    """The least position among the terms that equal the extreme; the others are pushed past it."""
    build, rank, count = emit.builder.emit, len(op.shape), prod(op.over)
    extreme = build(nodes.TreeOp(op.shape, op.combiner.data.removeprefix("arg"), op.over, term))
    # Count in the terms' own type where that is exact, since a graph has only one.
    emit.dtype = (
        emit.dtype if emit.dtype in (FLOAT32, FLOAT64, INT32) and count < 2**23 else op.dtype
    )
    penalty = emit(Opcode.MUL, emit(Opcode.NE, term, Read.whole(extreme)), emit.literal(count))
    positions = build(wiring.ConstantOp(np.arange(count, dtype=emit.dtype).reshape(op.over)))
    ranked = emit(Opcode.ADD, penalty, Read(positions, indices(len(op.over), rank)))
    least = build(nodes.TreeOp(op.shape, "min", op.over, ranked))
    return wiring.PackOp([least], type_of(op.result))


def _lower_term(emit: Emitter, op: dataflow.TermOp) -> Read:
    function, reads = op.function, [_fixed(emit, read) for read in op.reads]
    if function is None:
        return reads[0]
    if function != "div" or alu_of(enclosing_function(op)) != "divider":
        _check_type(function, emit.dtype)
    if function in _RECIPES:
        return _RECIPES[function](emit, *reads)
    if function in _OPCODES:
        return emit(_OPCODES[function], *reads)
    raise Refusal(f"TABLA has no {function}, and no exact way to build it")


@pattern
def lower_map(op: dataflow.MapOp, builder: Builder) -> Replacement:
    emit = Emitter(builder, op.domain, op.dtype)
    return emit.tensor(_lower_term(emit, op))


@pattern
def lower_reduce(op: dataflow.ReduceOp, builder: Builder) -> Replacement:
    combiner = op.combiner.data
    emit = Emitter(builder, op.domain, op.term_dtype)
    if combiner in ("argmax", "argmin") and prod(op.over) <= MAX_NODES:
        return _lower_position(emit, op, _lower_term(emit, op))
    if combiner not in opcodes.NODES_PER_STEP:
        raise Refusal(f"TABLA has no {combiner}")
    if 0 in op.over:
        if combiner not in ("sum", "prod"):
            raise Refusal(f"TABLA has no number for the {combiner} of nothing")
        return wiring.ConstantOp(np.broadcast_to(np.array(combiner == "prod", op.dtype), op.shape))
    _check_type(combiner, op.dtype)
    return nodes.TreeOp(op.shape, combiner, op.over, _lower_term(emit, op))


@pattern
def lower_constant(op: dataflow.ConstantOp, builder: Builder) -> Replacement:
    if not np.isfinite(widen(without_repeats(op.value.array))).all():
        raise Refusal("TABLA has no infinity or NaN, and this constant holds one")
    return wiring.ConstantOp(op.value, op.weight)


@pattern
def lower_reshape(op: dataflow.ReshapeOp, builder: Builder) -> Replacement:
    return wiring.ReshapeOp(op.input, op.shape)


@pattern
def lower_write(op: dataflow.WriteOp, builder: Builder) -> Replacement:
    if op.combiner is not None:
        raise Refusal("TABLA cannot scatter with a reduction")
    emit, (destination, source) = Emitter(builder, op.domain, op.dtype), op.reads
    if destination.is_affine:
        return wiring.WriteOp(op.domain, destination, _fixed(emit, source))
    positions, size = _fixed_positions(destination, op.domain), size_of(op.result)
    picks = np.arange(size)
    picks.put(positions, size + np.arange(len(positions)))
    parts = [destination.tensor, emit.tensor(_fixed(emit, source))]
    return wiring.PackOp(parts, type_of(op.result), picks)


ConvertDataflowToTabla = make_pass(
    "convert-dataflow-to-tabla",
    lower_map,
    lower_reduce,
    lower_constant,
    lower_reshape,
    lower_write,
    legal=lambda op: op.dialect_name() == "tabla",
)
