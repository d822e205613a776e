"""Place the buffers in one arena, where each takes the room of those that are no longer read."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from descant.dialects.cpu import schedule
from descant.ir.op import ConstantBase, TensorOp
from descant.ir.signature import main_function, returned_values
from descant.ir.types import size_of, storage_of

_ALIGNMENT = 64


def _last_readers(function: FuncOp) -> dict[TensorOp, int | None]:
    """For each op that needs a new buffer, the place of the last kernel that reads it.

    The buffers that are returned have none, and lie outside the arena.
    """
    makers: dict[SSAValue, TensorOp] = {}
    last: dict[TensorOp, int | None] = {}
    for position, op in enumerate(schedule.tensor_ops(function)):
        if schedule.is_fused(op) or isinstance(op, ConstantBase):
            continue
        shared = op.operands[0] if schedule.is_view(op) else schedule.updated_in_place(op)
        if shared is None:
            makers[op.result], last[op] = op, position
        elif shared in makers:
            makers[op.result] = makers[shared]
        for member in schedule.kernel_members(op):
            last.update((makers[x], position) for x in member.operands if x in makers)
    last.update((makers[x], None) for x in returned_values(function) if x in makers)
    return last


@dataclass(frozen=True)
class CpuPlanBuffers(ModulePass):
    name = "cpu-plan-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        last, extent = _last_readers(function := main_function(op)), 0
        live: list[tuple[int, int, int]] = []
        for position, each in enumerate(schedule.tensor_ops(function)):
            if (until := last.get(each)) is None:
                continue
            size = size_of(each.result) * storage_of(each.result).itemsize
            live, offset = sorted(entry for entry in live if entry[2] >= position), 0
            for start, end, _ in live:
                if offset + size <= start:
                    break
                offset = max(offset, -(-end // _ALIGNMENT) * _ALIGNMENT)
            live.append((offset, offset + size, until))
            each.attributes[schedule.OFFSET] = IntegerAttr(offset, 64)
            extent = max(extent, offset + size)
        function.attributes[schedule.ARENA] = IntegerAttr(extent, 64)
