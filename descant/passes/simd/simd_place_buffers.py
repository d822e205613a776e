"""Give each tensor its address, and the machine the sizes that were left open."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from descant.dialects.simd.machine import Memory
from descant.dialects.simd.ops import ComputeOp
from descant.dialects.simd.placement import (
    instructions_of,
    literal_in,
    machine_of,
    memory_of,
    note_values,
    noted,
    owner_of,
    set_machine,
    updates_of,
    values_of,
    words_in,
)
from descant.ir.signature import main_function, returned_values
from descant.passes.simd.simd_choose_lanes import layouts_for
from descant.support.first_fit import FirstFit


class _Placer:
    def __init__(self, function: FuncOp):
        self.function, self.machine = function, machine_of(function)
        self.spaces, self.addresses = defaultdict[Memory, FirstFit](FirstFit), dict[SSAValue, int]()
        updates = updates_of(function)
        self.owners = {x: updates.get(x, owner_of(x)) for x in values_of(function)}
        self.by_rows = {
            self.owners[read.tensor]
            for op in instructions_of(function)
            for read, _ in layouts_for(op, noted(op, "lanes"), self.machine.lanes) or ()
        }

    def _place(self, value: SSAValue) -> None:
        if value not in self.addresses:
            grain, number = self.machine.lanes if value in self.by_rows else 1, literal_in(value)
            space = self.spaces[memory_of(value)]
            self.addresses[value] = space.take(words_in(value), grain) if number is None else number

    def run(self) -> None:
        owners, ops = self.owners, instructions_of(self.function)
        lasting = dict.fromkeys(x for x in owners.values() if not isinstance(x.owner, ComputeOp))
        for value in (*lasting, *(owners[x] for x in returned_values(self.function))):
            self._place(value)
        kept = {*self.addresses}
        last_reader = {owners[x]: op for op in ops for x in op.operands}
        for op in ops:
            self._place(owners[op.result])
            for value in {owners[x] for x in op.operands} - kept:
                if last_reader[value] is op:
                    self.spaces[memory_of(value)].release(self.addresses[value], words_in(value))
        note_values(self.function, lambda value: {"address": self.addresses[owners[value]]})
        rows = {memory: self.machine.rows(self.spaces[memory].size) for memory in Memory}
        fitting = self.machine.holding(
            weight_rows=rows[Memory.WEIGHTS],
            scratch_rows=rows[Memory.SCRATCH],
            input_rows=rows[Memory.INPUT],
            output_words=self.spaces[Memory.OUTPUT].size,
            instructions=len(ops),
        )
        set_machine(self.function, fitting)


@dataclass(frozen=True)
class SimdPlaceBuffers(ModulePass):
    name = "simd-place-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _Placer(main_function(op)).run()
