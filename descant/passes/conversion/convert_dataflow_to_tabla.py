"""Lower index notation to TABLA's opcodes.

An operation that TABLA lacks is rewritten if that is exact for finite numbers, and else refused.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from descant.dialects import dataflow
from descant.dialects.tabla import nodes, opcodes, wiring
from descant.dialects.tabla.alu import alu_of
from descant.dialects.tabla.limits import MAX_NODES
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.builder import Builder, Replacement, apply_rule
from descant.ir.constants import is_filled_with
from descant.ir.effects import erase_dead_ops, is_dead
from descant.ir.signature import enclosing_function
from descant.ir.subscripts import Read, indices
from descant.ir.types import dtype_of, type_of
from descant.passes.analysis.value_ranges import Bounds, bounds_of
from descant.passes.conversion.tabla_division import divide, is_division, saturated_quotient
from descant.passes.conversion.tabla_emitter import Emitter, known_number
from descant.passes.conversion.tabla_subscripts import lower_write, wired
from descant.passes.rewriting.finite import drop_widest_clip
from descant.passes.rewriting.patterns import Refusal, apply_patterns, check_legal
from descant.support.arrays import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    DType,
    kind_of,
    widen,
    without_repeats,
)
from descant.support.errors import blaming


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


def _cast(emit: Emitter, x: Read, is_for_machine: bool) -> Read:
    source, value = dtype_of(x.tensor), wired(emit, x)
    if wiring.keeps_values(source, emit.dtype):
        return value
    if emit.dtype == BOOL:
        return emit(Opcode.NE, value, emit.literal(0))
    # On the machine every integer has 32 bits.
    is_same = is_for_machine and (source, emit.dtype) == (INT64, INT32)
    fits = kind_of(emit.dtype) != "f" and bounds_of(x.tensor).lies_within(
        Bounds.of_type(emit.dtype)
    )
    if is_same or fits:
        return emit.retyped(value, emit.dtype)
    raise Refusal(f"TABLA cannot round {source} to {emit.dtype}")


def _power(emit: Emitter, x: Read, exponent: Read) -> Read:
    power = known_number(exponent)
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
    if function in ("and", "or", "xor", "not"):
        raise Refusal(f"TABLA has no bitwise {function}")
    if function in _CAN_OVERFLOW and dtype not in (INT32, INT64):
        raise Refusal(f"TABLA's {function} does not wrap around as {dtype} does")


def _lower_position(emit: Emitter, op: dataflow.ReduceOp, term: Read) -> Replacement:
    """Lower argmax or argmin to the least position whose term equals the extreme.

    Other terms get a penalty that puts them past every position.
    """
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
    function, alu = op.function, alu_of(enclosing_function(op))
    if function == "cast":
        return _cast(emit, op.reads[0], alu is not None)
    # In code for an ALU with a divider, a division stays that instruction.
    if is_division(function, emit.dtype) and (function, alu) != ("div", "divider"):
        return divide(emit, op)
    if quotient := saturated_quotient(emit, op):
        return quotient
    reads = [wired(emit, read) for read in op.reads]
    if function is None:
        return reads[0]
    _check_type(function, emit.dtype)
    if function in _RECIPES:
        return _RECIPES[function](emit, *reads)
    if function in _OPCODES:
        return emit(_OPCODES[function], *reads)
    raise Refusal(f"TABLA has no {function}, and no exact way to build it")


def lower_map(op: dataflow.MapOp, builder: Builder) -> Replacement:
    emit = Emitter(builder, op.domain, op.dtype)
    return emit.tensor(_lower_term(emit, op))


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


def lower_constant(op: dataflow.ConstantOp, builder: Builder) -> Replacement:
    if not np.isfinite(widen(without_repeats(op.value.array))).all():
        raise Refusal("TABLA has no infinity or NaN, and this constant holds one")
    return wiring.ConstantOp(op.value, op.weight)


def lower_reshape(op: dataflow.ReshapeOp, builder: Builder) -> Replacement:
    return wiring.ReshapeOp(op.input, op.shape)


_LOWERINGS: dict[type[Operation], Callable[[Any, Builder], Replacement]] = {
    dataflow.MapOp: lower_map,
    dataflow.ReduceOp: lower_reduce,
    dataflow.ConstantOp: lower_constant,
    dataflow.ReshapeOp: lower_reshape,
    dataflow.WriteOp: lower_write,
}


@dataclass(frozen=True)
class ConvertDataflowToTabla(ModulePass):
    name = "convert-dataflow-to-tabla"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [drop_widest_clip])
        refusals: dict[Operation, str] = {}
        # Backward, so that each op still sees the `dataflow` ops that make its operands.
        with blaming(None):
            for each in reversed([*op.walk()]):
                if each.results and is_dead(each):
                    PatternRewriter(each).erase(each)
                elif lowering := _LOWERINGS.get(type(each)):
                    try:
                        apply_rule(lowering, each, PatternRewriter(each))
                    except Refusal as refusal:
                        refusals[each] = str(refusal)
        for block in [*op.walk_blocks()]:
            erase_dead_ops(block)
        check_legal(op, self.name, lambda each: each.dialect_name() == "tabla", refusals)
