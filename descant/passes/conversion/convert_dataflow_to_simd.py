"""Lower integer `dataflow` to `simd`, an instruction for each op. `simd-fuse` then merges them."""

from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects import dataflow, simd
from descant.dialects.simd.formula import COMBINERS, FUNCTIONS, Formula
from descant.dialects.simd.machine import SHIFTS, WIDE
from descant.dialects.simd.ops import DTYPES, compute, copy_of, is_linear
from descant.ir.builder import Builder, Replacement
from descant.ir.op import TensorOp, literal_value
from descant.ir.subscripts import Read, linear_form
from descant.ir.types import dtype_of, holds_floats
from descant.passes.conversion.simd_expansions import EXPANSIONS
from descant.passes.rewriting.patterns import Refusal, make_pass, pattern
from descant.support.arrays import BOOL, INT32, splat_value

_SWAPPED = {"gt": "lt", "ge": "le"}
_ON_BOOLEANS = {"and": "min", "or": "max", "xor": "ne", "all": "min", "any": "max"}


def _check(op: TensorOp) -> None:
    for value in (*op.operands, op.result):
        if holds_floats(value):
            raise Refusal(
                "it computes in floats; give data to convert it, as with "
                "`descant quantize --precision fixed --machine fpga`"
            )
        if dtype_of(value) not in DTYPES:
            raise Refusal(f"the machine computes in 32 bits, and not in {dtype_of(value)}")
    if isinstance(op, dataflow.TermOp | dataflow.WriteOp) and not all(map(is_linear, op.reads)):
        raise Refusal("an address can only be a sum of multiples of the indices")


def _number(read: Read) -> int | None:
    array = literal_value(read.tensor)
    number = None if array is None else splat_value(array)
    return int(number) if number is not None and int(number) in WIDE[1:] else None


def _with_number(function: str, number: int) -> Formula | None:
    """The formula that applies a function with an immediate operand, if the machine has one."""
    by_shift = {"shr": number, "shl": -number}
    if function == "mul" and number > 0 and not number & number - 1:
        by_shift["mul"] = 1 - number.bit_length()
    if function in by_shift:
        return Formula(shift=by_shift[function]) if by_shift[function] in SHIFTS else None
    stages = {
        "add": Formula(offset=number),
        "sub": Formula(offset=-number),
        "max": Formula(low=number),
        "min": Formula(high=number),
    }
    return stages.get(function)


def _term(op: dataflow.TermOp, builder: Builder) -> tuple[Formula, list[Read]]:
    function, reads = op.function, op.reads

    def zero() -> Read:
        return Read(builder.emit(simd.ConstantOp(np.zeros((), INT32))))

    if function == "cast" and op.dtype == BOOL:
        return Formula("ne"), [*reads, zero()]
    if function in (None, "cast"):
        return Formula(), reads
    if function == "neg":
        return Formula("sub"), [zero(), *reads]
    if function in ("mul", "square"):
        return Formula(multiplies=True), (reads * 2)[:2]
    if function in _SWAPPED:
        return Formula(_SWAPPED[function]), reads[::-1]
    if dtype_of(reads[0].tensor) == BOOL and function in ("not", *_ON_BOOLEANS):
        return (
            (Formula("eq"), [*reads, zero()])
            if function == "not"
            else (Formula(_ON_BOOLEANS[function]), reads)
        )
    if function not in FUNCTIONS:
        raise Refusal(f"the machine has no {function} of integers")
    return Formula(function), reads


@pattern
def lower_map(op: dataflow.MapOp, builder: Builder) -> Replacement:
    _check(op)
    if op.function is not None and len(reads := op.reads) == 2 and op.dtype != BOOL:
        commutes = op.function in ("add", "mul", "max", "min")
        for x, other in (reads, reads[::-1])[: 1 + commutes]:
            number = _number(other)
            if number is not None and (formula := _with_number(op.function, number)):
                return compute(op.shape, len(op.shape), formula, [x], op.dtype)
    return compute(op.shape, len(op.shape), *_term(op, builder), op.dtype)


@pattern
def lower_reduce(op: dataflow.ReduceOp, builder: Builder) -> Replacement:
    _check(op)
    if (combiner := _ON_BOOLEANS.get(op.combiner.data, op.combiner.data)) not in COMBINERS:
        raise Refusal(f"the machine cannot combine by {combiner}")
    formula, reads = _term(op, builder)
    return compute(op.domain, len(op.shape), replace(formula, combiner=combiner), reads, op.dtype)


def _is_one_to_one(op: dataflow.WriteOp) -> bool:
    """Whether no element is written twice.

    That holds if, as with the digits of a number, each index's stride in a subscript exceeds the
    range of all smaller ones.
    """
    seen = set[int]()
    for form in map(linear_form, op.reads[0].affine_subscripts):
        reach = 0
        for factor, index in sorted((abs(k), n) for n, k in (form.factors if form else ())):
            if factor > reach:
                seen.add(index)
            elif factor and op.domain[index] > 1:
                return False
            reach += factor * (op.domain[index] - 1)
    return all(n in seen or extent == 1 for n, extent in enumerate(op.domain))


def _unshared(value: SSAValue, op: dataflow.WriteOp, builder: Builder) -> SSAValue:
    computing = simd.ComputeOp, simd.WriteOp, dataflow.TermOp, dataflow.WriteOp
    is_own = isinstance(value.owner, computing) and value.has_one_use()
    return value if is_own else builder.emit(copy_of(Read.whole(value), op.shape))


@pattern
def lower_write(op: dataflow.WriteOp, builder: Builder) -> Replacement:
    _check(op)
    if op.combine not in (None, *COMBINERS) or not _is_one_to_one(op):
        raise Refusal("the machine cannot write twice to one element in one instruction")
    target, source = op.reads
    target = replace(target, tensor=_unshared(target.tensor, op, builder))
    return simd.WriteOp(op.domain, target, source, op.combine)


@pattern
def lower_reshape(op: dataflow.ReshapeOp, builder: Builder) -> Replacement:
    return simd.ViewOp(op.input, op.shape)


@pattern
def lower_constant(op: dataflow.ConstantOp, builder: Builder) -> Replacement:
    return simd.ConstantOp(op.value, op.weight)


ConvertDataflowToSimd = make_pass(
    "convert-dataflow-to-simd",
    *EXPANSIONS,
    *(lower_map, lower_reduce, lower_write, lower_reshape, lower_constant),
    legal=lambda op: op.dialect_name() == "simd",
)
