"""Copy a tensor wherever an instruction needs it in another layout, or in another memory."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from descant.dialects.simd.ops import ConstantOp, ViewOp, WriteOp
from descant.dialects.simd.placement import (
    Strides,
    Working,
    machine_of,
    needed,
    note,
    noted,
    owner_of,
    sources,
    strides_for,
    updates_of,
)
from descant.ir.signature import Role, Signature, main_function
from descant.ir.types import shape_of, size_of
from descant.passes.simd.moves import copy_before, return_of
from descant.passes.simd.simd_choose_lanes import layouts_for


class _Mover:
    def __init__(self, function: FuncOp):
        self.function, self.lanes = function, machine_of(function).lanes
        ports = zip(function.args, Signature.of(function).arguments, strict=True)
        self.inputs = {x for x, port in ports if port.role is Role.INPUT}
        self.copies: dict[tuple[SSAValue, Strides], SSAValue] = {}

    def _copy(self, user: Operation, value: SSAValue, strides: Strides) -> SSAValue:
        if (value, strides) not in self.copies:
            if isinstance(value.owner, ConstantOp):
                Rewriter.insert_op(twin := value.owner.clone(), InsertPoint.before(user))
                note(twin, strides=strides)
                self.copies[value, strides] = twin.result
            else:
                self.copies[value, strides] = copy_before(user, value, strides)
        return self.copies[value, strides]

    def _lay_out(self, op: Operation, n: int, strides: Strides | None) -> None:
        if strides is not None and needed(op.operands[n], "strides") != strides:
            op.operands[n] = self._copy(op, op.operands[n], strides)

    def _prepare(self, op: Working) -> None:
        wanted = dict(layouts_for(op, noted(op, "lanes"), self.lanes) or ())
        for n, read in enumerate(op.reads):
            is_target = n == 0 and isinstance(op, WriteOp)
            self._lay_out(op, n, needed(op.result, "strides") if is_target else wanted.get(read))
        # The sample's memory has one read port, which the largest operand keeps.
        sampled = {x: size_of(x.tensor) for x in sources(op) if owner_of(x.tensor) in self.inputs}
        largest = max(sampled, key=sampled.__getitem__, default=None)
        for n, read in enumerate(op.reads):
            if read in sampled and read != largest:
                op.operands[n] = self._copy(op, read.tensor, needed(read.tensor, "strides"))

    def run(self) -> None:
        for op in [*self.function.body.ops]:
            if isinstance(op, ViewOp):
                self._lay_out(op, 0, strides_for(shape_of(op.input)))
            elif isinstance(op, Working):
                self._prepare(op)
        end, updates = return_of(self.function), updates_of(self.function)
        for n, value in enumerate(end.operands):
            self._lay_out(end, n, needed(updates[value], "strides") if value in updates else None)
        for op in [op for op in self.function.body.ops if isinstance(op, ConstantOp)]:
            if op.result.first_use is None:
                Rewriter.erase_op(op)


@dataclass(frozen=True)
class SimdInsertMoves(ModulePass):
    name = "simd-insert-moves"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _Mover(main_function(op)).run()
