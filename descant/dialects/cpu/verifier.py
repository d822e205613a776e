"""Checking the schedule attributes of each op."""

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from descant.dialects.cpu import schedule
from descant.dialects.cpu.schedule import (
    ALIGNMENT,
    ARENA,
    FUSED,
    INNERMOST,
    KEYS,
    OFFSET,
    SLOT,
    TARGET,
)
from descant.dialects.cpu.targets import TARGETS
from descant.ir.constants import ConstantBase
from descant.ir.dialect_attributes import AttributeVerifier
from descant.ir.indexed_op import IndexedOp
from descant.ir.origin import text_of
from descant.ir.types import check_type, has_open_type, shape_of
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
        schedule.can_be_fused(op),
        f"{FUSED} belongs on a map, a reduction or a contraction that the CPU has a kernel for",
    )
    for name in (INNERMOST, OFFSET):
        require(name not in op.attributes, f"a fused op has no buffer, and so no {name}")


def check_innermost(op: Operation, axis: Attribute) -> None:
    require(isinstance(op, IndexedOp), f"{INNERMOST} belongs on an op in index notation")
    number, result = _natural(axis, INNERMOST), op.results[0]
    require(number < len(shape_of(result)), f"{INNERMOST} is {number}, no axis of {result.type}")


def _check_offset(op: Operation, result: SSAValue, attribute: Attribute) -> None:
    start, function = _natural(attribute, OFFSET), op.parent_op()
    while function is not None and not isinstance(function, FuncOp):
        function = function.parent_op()
    require(start % ALIGNMENT == 0, f"{OFFSET} must be a multiple of {ALIGNMENT}, not {start}")
    check_type(result.type)
    require(not has_open_type(result), f"a buffer of open size has a {SLOT}, and no {OFFSET}")
    if function is not None and (arena := schedule.number_on(function, ARENA)) is not None:
        end = start + schedule.buffer_size(result)
        require(end <= arena, f"its buffer ends at byte {end}, outside the {ARENA} of {arena}")


def check_offsets(op: Operation, offsets: Attribute) -> None:
    has_buffer = op.results and not isinstance(op, ConstantBase) and not schedule.is_view(op)
    require(has_buffer, f"it has no buffer of its own, and so no {OFFSET}")
    if len(op.results) == 1:
        return _check_offset(op, op.results[0], offsets)
    if not isa(offsets, ArrayAttr[Attribute]) or len(offsets) != len(op.results):
        raise InvalidOp(f"{OFFSET} must be a list of {counted(len(op.results), 'offset')}")
    for result, offset in zip(op.results, offsets, strict=True):
        if not isinstance(offset, UnitAttr):
            _check_offset(op, result, offset)


def check_slots(op: Operation, slots: Attribute) -> None:
    entries = slots.data if isa(slots, ArrayAttr[Attribute]) else [slots]
    require(len(entries) == len(op.results), f"{SLOT} must have an entry for each result")
    for entry in entries:
        if not isinstance(entry, UnitAttr):
            _natural(entry, SLOT)


def _check_target(op: Operation, name: Attribute) -> None:
    require(isinstance(op, FuncOp), f"{TARGET} belongs on a function")
    require(text_of(name) in TARGETS, f"{TARGET} is one of {listing(TARGETS)}, not {name}")


_CHECKS = {
    TARGET: _check_target,
    SLOT: check_slots,
    ARENA: _check_arena,
    FUSED: _check_fused,
    INNERMOST: check_innermost,
    OFFSET: check_offsets,
}


class ScheduleVerifier(AttributeVerifier):
    def verify(self, op: Operation, name: str) -> None:
        require(
            name in _CHECKS,
            f"there is no attribute {name}; the dialect has {listing([*KEYS, TARGET])}",
        )
        _CHECKS[name](op, op.attributes[name])
