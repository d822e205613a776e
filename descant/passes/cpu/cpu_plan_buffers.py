"""Place the intermediate buffers in one arena, reusing the space of those no longer read."""

from bisect import bisect_left, insort
from collections import deque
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
from descant.support.first_fit import FirstFit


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


class _Arena(FirstFit):
    def allocate(self, value: SSAValue) -> int:
        return self.take(schedule.buffer_size(value), schedule.ALIGNMENT)

    def free(self, value: SSAValue, offset: int) -> None:
        self.release(offset, schedule.buffer_size(value))


class _Slots:
    """Gives each buffer the free slot whose size is likely to be nearest to its own."""

    def __init__(self) -> None:
        self._sizes: list[int] = []
        self._free: list[tuple[int, int]] = []
        """The size and the number of each, in order."""

    def allocate(self, value: SSAValue) -> int:
        size, free = estimate(schedule.buffer_size(value)), self._free
        above = bisect_left(free, (size, 0))
        if not (near := [n for n in (above - 1, above) if 0 <= n < len(free)]):
            self._sizes.append(size)
            return len(self._sizes) - 1
        old, slot = free.pop(min(near, key=lambda n: abs(free[n][0] - size)))
        self._sizes[slot] = max(old, size)
        return slot

    def free(self, value: SSAValue, slot: int) -> None:
        insort(self._free, (self._sizes[slot], slot))


def _places(
    lifetimes: dict[SSAValue, tuple[int, int]], pool: _Arena | _Slots
) -> dict[SSAValue, int]:
    """Allocate each buffer in turn, after freeing those whose last reader has run."""
    places: dict[SSAValue, int] = {}
    dying = deque(sorted(lifetimes, key=lambda value: lifetimes[value][1]))
    for value, (now, _) in lifetimes.items():
        while lifetimes[dying[0]][1] < now:
            pool.free(dead := dying.popleft(), places[dead])
        places[value] = pool.allocate(value)
    return places


@dataclass(frozen=True)
class CpuPlanBuffers(ModulePass):
    name = "cpu-plan-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dissolve_kernels(op)
        schedule.forget(op, schedule.OFFSET, schedule.SLOT)
        for function in schedule.functions_of(op):
            arena, lifetimes = _Arena(), _lifetimes(function).items()
            fixed = {x: span for x, span in lifetimes if not has_open_type(x)}
            growing = {x: span for x, span in lifetimes if x not in fixed}
            places = {
                schedule.OFFSET: _places(fixed, arena),
                schedule.SLOT: _places(growing, _Slots()),
            }
            for each in function.walk():
                for key, found in places.items():
                    schedule.set_places(each, key, [*map(found.get, each.results)])
            function.attributes[schedule.ARENA] = IntegerAttr(arena.size, 64)
