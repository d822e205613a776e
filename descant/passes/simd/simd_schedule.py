"""Order the instructions so that few cycles are spent waiting for the pipeline."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects.simd.machine import LATENCY
from descant.dialects.simd.ops import ViewOp
from descant.dialects.simd.placement import (
    Working,
    crosses,
    instructions_of,
    machine_of,
    noted,
    owner_of,
    steps_of,
    updates_of,
)
from descant.ir.signature import main_function, returned_values
from descant.passes.simd.moves import return_of


def _maker(value: SSAValue) -> object:
    while isinstance(value.owner, ViewOp):
        value = value.owner.input
    return value.owner


def _predecessors(function: FuncOp) -> dict[Working, dict[Working, bool]]:
    """For each instruction, those that must come before it, and whether it reads their results."""
    updates, readers = updates_of(function), defaultdict[SSAValue, list[Working]](list)
    before: dict[Working, dict[Working, bool]] = {}
    for op in instructions_of(function):
        before[op] = {x: True for x in map(_maker, op.operands) if isinstance(x, Working)}
        for operand in op.operands:
            readers[owner_of(operand)].append(op)
    orders = [(x, new.owner) for new, state in updates.items() for x in readers[state]]
    orders += pairwise(x.owner for x in returned_values(function) if x not in updates)  # pyright: ignore[reportOperatorIssue]
    for first, second in orders:
        if first is not second and isinstance(first, Working) and isinstance(second, Working):
            before[second].setdefault(first, False)
    return before


def _order(function: FuncOp) -> list[Working]:
    """List scheduling: the earliest start goes first, and then the longest critical path."""
    machine, before = machine_of(function), _predecessors(function)
    steps = {op: steps_of(op, noted(op, "lanes"), machine) for op in before}
    is_late = {op: crosses(op, noted(op, "lanes")) for op in before}
    chain = dict.fromkeys(before, 0)
    for op in reversed([*TopologicalSorter(before).static_order()]):
        for earlier, is_read in before[op].items():
            chain[earlier] = max(chain[earlier], chain[op] + steps[op] + LATENCY * is_read)
    ends: dict[Working, int] = {}
    last: dict[Working, bool] = {}

    def start(op: Working) -> int:
        gaps = (
            ends[x] + machine.gap(is_read=is_read, crosses=is_late[x], next_crosses=is_late[op])
            for x, is_read in (last | before[op]).items()
        )
        return max(gaps, default=0)

    (sorter := TopologicalSorter(before)).prepare()
    ready: list[Working] = []
    while ready := [*ready, *sorter.get_ready()]:
        ready.remove(op := min(ready, key=lambda each: (start(each), -chain[each])))
        ends[op], last = start(op) + steps[op] - 1, {op: False}
        sorter.done(op)
    return [*ends]


@dataclass(frozen=True)
class SimdSchedule(ModulePass):
    name = "simd-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        end, placed = return_of(function := main_function(op)), set[Operation]()

        def place(each: object) -> None:
            """Constants and views come just before their first reader."""
            if isinstance(each, Operation) and each not in placed:
                for operand in each.operands:
                    place(operand.owner)
                placed.add(each)
                each.detach()
                function.body.block.insert_op_before(each, end)

        for each in _order(function):
            place(each)
