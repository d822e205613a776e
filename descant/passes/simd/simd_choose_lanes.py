"""Choose the index that each instruction spreads over the lanes, and each tensor's layout.

The longest instructions choose first. A later one pays for a copy of each tensor that it wants in
another layout, and may do better on one lane, which can reach any word.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from descant.dialects.simd.machine import LATENCY, Machine, Sizes
from descant.dialects.simd.ops import ComputeOp, ConstantOp, ViewOp, WriteOp
from descant.dialects.simd.placement import (
    Strides,
    Working,
    crosses,
    destination,
    instructions_of,
    literal_in,
    note,
    note_values,
    set_machine,
    sources,
    steps_of,
    strides_for,
    updates_of,
)
from descant.ir.signature import Role, Signature, main_function, returned_values
from descant.ir.subscripts import Read, linear_form
from descant.ir.types import shape_of, size_of

Layouts = list[tuple[Read, Strides]]
_WINDOW = 64
"""Only this many instructions are compared at a time, which keeps the pass linear."""


def layouts_for(op: Working, index: int | None, lanes: int) -> Layouts | None:
    """The layouts needed to spread `index` over the lanes.

    None if a tensor that it runs along cannot be read by rows.
    """
    wanted: Layouts = []
    for read in (*sources(op), destination(op)) if index is not None else ():
        axes = [n for n, x in enumerate(read.affine_subscripts) if index in x.used_dims()]
        if not axes or literal_in(read.tensor) is not None:
            continue
        form = linear_form(read.affine_subscripts[axes[0]])
        assert form is not None
        moving = [(n, k) for n, k in form.factors if op.domain[n] > 1]
        if len(axes) > 1 or moving != [(index, 1)] or form.offset % lanes:
            return None
        wanted.append((read, strides_for(shape_of(read.tensor), axes[0], lanes)))
    return wanted


class _Chooser:
    def __init__(self, function: FuncOp, machine: Machine):
        self.function, self.machine, self.updates = function, machine, updates_of(function)
        self.outputs = {*returned_values(function)} - self.updates.keys()
        ports = zip(function.args, Signature.of(function).arguments, strict=True)
        views = (op.result for op in function.body.ops if isinstance(op, ViewOp))
        self.dense = {*(x for x, port in ports if port.role is Role.INPUT), *views, *self.outputs}
        self.wishes: dict[SSAValue, Strides] = {x: strides_for(shape_of(x)) for x in self.dense}

    def _key(self, value: SSAValue) -> SSAValue:
        """A key that is the same for all tensors that share their memory."""
        while isinstance(value.owner, WriteOp):
            value = value.owner.operands[0]
        return self.updates.get(value, value)

    def _cost(self, op: Working, index: int | None) -> float:
        layouts, is_across = layouts_for(op, index, self.machine.lanes), crosses(op, index)
        if layouts is None or (is_across and isinstance(op, ComputeOp) and op.formula.joins_last):
            return float("inf")
        copies = sum(
            size_of(read.tensor) + LATENCY
            for read, strides in layouts
            if self.wishes.get(self._key(read.tensor), strides) != strides
            and not isinstance(read.tensor.owner, ConstantOp)
        )
        return steps_of(op, index, self.machine) + self.machine.tree_cycles * is_across + copies

    def _in_order(self) -> Iterator[Working]:
        """Longest first. Ties go to the instruction with the most words whose layout is settled."""

        def settled(op: Working) -> int:
            return sum(size_of(x) for x in (*op.operands, op.result) if self._key(x) in self.wishes)

        by_length: dict[int, list[Working]] = defaultdict(list)
        for op in instructions_of(self.function):
            by_length[prod(op.domain)].append(op)
        for _, ops in sorted(by_length.items(), reverse=True):
            while ops:
                ops.remove(op := max(ops[:_WINDOW], key=settled))
                yield op

    def run(self) -> None:
        made: dict[SSAValue, Strides] = {}
        for op in self._in_order():
            long = [n for n, extent in enumerate(op.domain) if extent > 1]
            choices = [None] if op.result in self.outputs else [None, *long]
            note(op, lanes=(index := min(choices, key=lambda each: self._cost(op, each))))
            for read, strides in layouts_for(op, index, self.machine.lanes) or ():
                self.wishes.setdefault(self._key(read.tensor), strides)
                made |= {op.result: strides} if read.tensor is op.result else {}

        def layout(value: SSAValue) -> dict[str, Strides | None]:
            wish = self.wishes.get(self._key(value), strides_for(shape_of(value)))
            return {"strides": made.get(value, wish), "memory": None, "address": None}

        note_values(self.function, layout)


@dataclass(frozen=True)
class SimdChooseLanes(Sizes, ModulePass):
    """Its options are the sizes of the machine, which it records for the later passes."""

    name = "simd-choose-lanes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        set_machine(function := main_function(op), self.machine)
        _Chooser(function, self.machine).run()
