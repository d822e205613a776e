"""Place the intermediate buffers in one arena, reusing the space of those no longer read."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects import flow
from descant.dialects.cpu import schedule
from descant.ir.constants import ConstantBase
from descant.ir.signature import returned_values
from descant.ir.sizes import estimate
from descant.ir.types import has_open_type
from descant.passes.cpu.cpu_form_kernels import dissolve_kernels


def _events(block: Block) -> Iterator[Operation]:
    """The ops in the order in which they run. A branch or a loop comes before and after its bodies,
    so that its operands and results stay alive through them."""
    for op in block.ops:
        yield op
        if isinstance(op, flow.FlowOp) and schedule.is_compiled(op):
            yield from (each for body in op.bodies for each in _events(body))
            yield op


def _lifetimes(function: FuncOp) -> dict[SSAValue, tuple[int, int]]:
    """For each result that needs room, the positions of its kernel and of the last that reads it.

    The buffers that are returned need none, since they are the caller's.
    """
    holders: dict[SSAValue, SSAValue] = {}
    first: dict[SSAValue, int] = {}
    last: dict[SSAValue, int] = {}
    for position, op in enumerate(_events(function.body.block)):
        if schedule.is_fused(op) or isinstance(op, ConstantBase):
            continue
        if (shared := schedule.shared_buffer(op)) is None:
            for result in op.results:
                holders[result], last[result] = result, position
                first.setdefault(result, position)
        elif shared in holders:
            holders[op.results[0]] = holders[shared]
        for member in schedule.kernel_members(op):
            last.update((holders[x], position) for x in member.operands if x in holders)
    returned = {holders.get(x) for x in returned_values(function)}
    return {x: (first[x], last[x]) for x in first if x not in returned}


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


class _Slots:
    """Gives each buffer the free slot whose size is likely to be nearest to its own."""

    def __init__(self) -> None:
        self._last_readers: list[int] = []
        self._sizes: list[int] = []

    def allocate(self, value: SSAValue, now: int, until: int) -> int:
        size = estimate(schedule.buffer_size(value))
        free = (n for n, last in enumerate(self._last_readers) if last < now)
        slot = min(free, key=lambda n: abs(self._sizes[n] - size), default=len(self._sizes))
        self._last_readers[slot : slot + 1] = [until]
        self._sizes[slot : slot + 1] = [max([size, *self._sizes[slot : slot + 1]])]
        return slot


@dataclass(frozen=True)
class CpuPlanBuffers(ModulePass):
    name = "cpu-plan-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dissolve_kernels(op)
        schedule.forget(op, schedule.OFFSET, schedule.SLOT)
        for function in schedule.functions_of(op):
            arena, slots, lifetimes = _Arena(), _Slots(), _lifetimes(function)
            places: dict[str, dict[SSAValue, int]] = {schedule.OFFSET: {}, schedule.SLOT: {}}
            for value, span in lifetimes.items():
                key, pool = (
                    (schedule.SLOT, slots) if has_open_type(value) else (schedule.OFFSET, arena)
                )
                places[key][value] = pool.allocate(value, *span)
            for each in function.walk():
                for key, found in places.items():
                    schedule.set_places(each, key, [*map(found.get, each.results)])
            function.attributes[schedule.ARENA] = IntegerAttr(arena.size, 64)
