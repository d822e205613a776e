"""Checking the schedule attributes of each op."""

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from descant.dialects.cpu import schedule
from descant.dialects.cpu.schedule import ALIGNMENT, ARENA, FUSED, INNERMOST, KEYS, OFFSET
from descant.dialects.dataflow import WriteOp
from descant.ir.constants import ConstantBase
from descant.ir.dialect_attributes import AttributeVerifier
from descant.ir.indexed_op import IndexedOp
from descant.ir.types import check_type, shape_of
from descant.support.errors import InvalidOp, counted, listing, require


def _natural(attribute: Attribute, name: str) -> int:
    if not isinstance(attribute, IntegerAttr):
        raise InvalidOp(f"{name} must be an integer, not {attribute}")
    number = attribute.value.data
    require(number >= 0, f"{name} cannot be negative, and is {number}")
    return number


def _check_arena(op: Operation, size: Attribute) -> None:
    require(isinstance(op, FuncOp), f"{ARENA} belongs on a function")
    _natural(size, ARENA)


def _check_fused(op: Operation, flag: Attribute) -> None:
    require(isinstance(flag, UnitAttr), f"{FUSED} takes no value")
    require(
        schedule.is_compiled_loop(op) and not isinstance(op, WriteOp),
        f"{FUSED} belongs on a map, a reduction or a contraction that the CPU has a kernel for",
    )
    for name in (INNERMOST, OFFSET):
        require(name not in op.attributes, f"a fused op has no buffer, and so no {name}")


def _check_innermost(op: Operation, axis: Attribute) -> None:
    require(isinstance(op, IndexedOp), f"{INNERMOST} belongs on an op in index notation")
    number, result = _natural(axis, INNERMOST), op.results[0]
    require(number < len(shape_of(result)), f"{INNERMOST} is {number}, no axis of {result.type}")


def _check_offset(op: Operation, result: SSAValue, attribute: Attribute) -> None:
    start, function = _natural(attribute, OFFSET), op.parent_op()
    require(start % ALIGNMENT == 0, f"{OFFSET} must be a multiple of {ALIGNMENT}, not {start}")
    check_type(result.type)
    if function is not None and (arena := schedule.number_on(function, ARENA)) is not None:
        end = start + schedule.buffer_size(result)
        require(end <= arena, f"its buffer ends at byte {end}, outside the {ARENA} of {arena}")


def _check_offsets(op: Operation, offsets: Attribute) -> None:
    has_buffer = op.results and not isinstance(op, ConstantBase) and not schedule.is_view(op)
    require(has_buffer, f"it has no buffer of its own, and so no {OFFSET}")
    if len(op.results) == 1:
        return _check_offset(op, op.results[0], offsets)
    if not isa(offsets, ArrayAttr[Attribute]) or len(offsets) != len(op.results):
        raise InvalidOp(f"{OFFSET} must be a list of {counted(len(op.results), 'offset')}")
    for result, offset in zip(op.results, offsets, strict=True):
        if not isinstance(offset, UnitAttr):
            _check_offset(op, result, offset)


_CHECKS = {
    ARENA: _check_arena,
    FUSED: _check_fused,
    INNERMOST: _check_innermost,
    OFFSET: _check_offsets,
}


class ScheduleVerifier(AttributeVerifier):
    def verify(self, op: Operation, name: str) -> None:
        require(name in _CHECKS, f"there is no attribute {name}; the dialect has {listing(KEYS)}")
        _CHECKS[name](op, op.attributes[name])
