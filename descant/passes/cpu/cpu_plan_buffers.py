"""Place the intermediate buffers in one arena, reusing the space of those no longer read."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from descant.dialects.cpu import schedule
from descant.ir.constants import ConstantBase
from descant.ir.signature import returned_values


def _last_readers(function: FuncOp) -> dict[SSAValue, int]:
    """For each result that needs room in the arena, the position of the last kernel that reads it.

    The buffers that are returned lie outside the arena.
    """
    holders: dict[SSAValue, SSAValue] = {}
    last: dict[SSAValue, int] = {}
    for position, op in enumerate(schedule.body_ops(function)):
        if schedule.is_fused(op) or isinstance(op, ConstantBase):
            continue
        if (shared := schedule.shared_buffer(op)) is None:
            for result in op.results:
                holders[result], last[result] = result, position
        elif shared in holders:
            holders[op.results[0]] = holders[shared]
        for member in schedule.kernel_members(op):
            last.update((holders[x], position) for x in member.operands if x in holders)
    returned = {holders.get(x) for x in returned_values(function)}
    return {value: position for value, position in last.items() if value not in returned}


class _Arena:
    """Gives each buffer the first gap that is large enough."""

    def __init__(self) -> None:
        self.size = 0
        self._live: list[tuple[int, int, int]] = []
        """The start, the end, and the last reader of each buffer."""

    def allocate(self, value: SSAValue, now: int, until: int) -> int:
        size, offset = schedule.buffer_size(value), 0
        self._live = sorted(entry for entry in self._live if entry[2] >= now)
        for start, end, _ in self._live:
            if offset + size <= start:
                break
            offset = max(offset, -(-end // schedule.ALIGNMENT) * schedule.ALIGNMENT)
        self._live.append((offset, offset + size, until))
        self.size = max(self.size, offset + size)
        return offset


@dataclass(frozen=True)
class CpuPlanBuffers(ModulePass):
    name = "cpu-plan-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        schedule.forget(op, schedule.OFFSET)
        for function in schedule.functions_of(op):
            last, arena = _last_readers(function), _Arena()
            for now, each in enumerate(schedule.body_ops(function)):
                offsets = [
                    arena.allocate(x, now, last[x]) if x in last else None for x in each.results
                ]
                schedule.set_offsets(each, offsets)
            function.attributes[schedule.ARENA] = IntegerAttr(arena.size, 64)
