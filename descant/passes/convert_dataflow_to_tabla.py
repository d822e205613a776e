"""Lower index notation to TABLA's opcodes.

What the machine lacks is rewritten where that is exact for finite numbers, and else refused.
"""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects import dataflow
from descant.dialects.core.builder import Builder, Replacement
from descant.dialects.core.op import is_filled_with
from descant.dialects.core.subscripts import Read, narrow
from descant.dialects.core.types import dtype_of
from descant.dialects.tabla import nodes, opcodes, wiring
from descant.dialects.tabla.opcodes import Opcode
from descant.passes.patterns import Refusal, make_pass, pattern
from descant.support.arrays import (
    BOOL,
    INT32,
    INT64,
    DType,
    Shape,
    kind_of,
    widen,
    without_repeats,
)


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


_RECIPES: dict[str, Callable[..., Read]] = {
    "max": _maximum,
    "min": _minimum,
    "select": _select,
    "abs": _abs,
    "cast": _cast,
    "not": _not,
    "neg": lambda emit, x: emit(Opcode.SUB, emit.literal(0), x),
    "and": lambda emit, lhs, rhs: emit(Opcode.MUL, lhs, rhs),
    "or": lambda emit, lhs, rhs: emit(Opcode.GE, lhs, _not(emit, rhs)),
    "xor": lambda emit, lhs, rhs: emit(Opcode.NE, lhs, rhs),
}
_OPCODES = {opcode.name.lower(): opcode for opcode in Opcode}
_CAN_OVERFLOW = ("add", "sub", "mul", "square", "neg", "abs", "sum", "prod")


def _check_type(function: str, dtype: DType) -> None:
    if kind_of(dtype) not in "iu":
        return
    if function == "div":
        raise Refusal("TABLA has no division that rounds to an integer")
    if function in ("and", "or", "xor", "not"):
        raise Refusal(f"TABLA has no bitwise {function}")
    if function in _CAN_OVERFLOW and dtype not in (INT32, INT64):
        raise Refusal(f"TABLA's {function} does not wrap around as {dtype} does")


def _check_wiring(reads: Sequence[Read]) -> None:
    if not all(read.is_affine for read in reads):
        raise Refusal("TABLA's wiring is fixed, so a subscript cannot depend on data")


def _lower_term(emit: Emitter, op: dataflow.TermOp) -> Read:
    function, reads = op.function, op.reads
    _check_wiring(reads)
    if function is None:
        return reads[0]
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
    if combiner not in opcodes.NODES_PER_JOINT:
        raise Refusal(f"TABLA has no {combiner}")
    if 0 in op.over:
        if combiner not in ("sum", "prod"):
            raise Refusal(f"TABLA has no number for the {combiner} of nothing")
        return wiring.ConstantOp(np.broadcast_to(np.array(combiner == "prod", op.dtype), op.shape))
    _check_type(combiner, op.dtype)
    emit = Emitter(builder, op.domain, op.dtype)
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
    _check_wiring(op.reads)
    return wiring.WriteOp(op.domain, *op.reads)


ConvertDataflowToTabla = make_pass(
    "convert-dataflow-to-tabla",
    lower_map,
    lower_reduce,
    lower_constant,
    lower_reshape,
    lower_write,
    legal=lambda op: op.dialect_name() == "tabla",
)
