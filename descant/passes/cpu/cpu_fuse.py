"""Mark the ops that are computed inside the kernel of their users.

A kernel is a loop nest of elementwise ops. It may also hold either one contraction or reduction,
its anchor, or any number of reductions along its last axis, as softmax and layer norm need.
"""

from dataclasses import dataclass, field
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from descant.dialects import flow
from descant.dialects.cpu import schedule
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.points import (
    Point,
    is_permutation,
    loop_point,
    loops_of,
    subscripts_at,
)
from descant.dialects.dataflow import MapOp, ReduceOp, WriteOp
from descant.ir.builder import Builder
from descant.ir.indexed_op import IndexedOp
from descant.ir.sizes import estimate
from descant.ir.subscripts import LinearForm, Read
from descant.ir.types import dtype_of, shape_of, size_of
from descant.passes.cpu.cpu_form_kernels import dissolve_kernels
from descant.support.arrays import Shape

_MOST_OPS = 64
_LONGEST_ROW = 1 << 16


def _only_widens(op: MapOp) -> bool:
    """Whether it only widens integers. A load does that for free, so repeating it beats storing."""
    source = dtype_of(op.operands[0])
    return (
        op.function == "cast"
        and source.kind in "iu"
        and op.dtype.kind in "iu"
        and source.itemsize < op.dtype.itemsize
    )


def _narrows(op: MapOp) -> bool:
    """Whether it casts to a narrower type, which makes it the cheapest value to store."""
    return op.function == "cast" and op.dtype.itemsize < dtype_of(op.operands[0]).itemsize


@dataclass
class _Kernel:
    root: IndexedOp
    extents: Shape
    """The extents of its loops: first the root's, and then those of a reduction in it."""
    points: dict[Operation, Point] = field(default_factory=dict[Operation, Point])
    has_anchor: bool = False
    has_rows: bool = False

    def place_of(self, op: IndexedOp) -> Point | None:
        """The one place at which the kernel reads the op's result."""
        places: set[Point] = set()
        for user in {use.operation for use in op.result.uses}:
            if not isinstance(user, MapOp | ReduceOp | WriteOp) or user not in self.points:
                return None
            if isinstance(user, WriteOp) and user.operands[0] is op.result:
                return None
            for read in (part for whole in user.reads for part in whole.walk()):
                if read.tensor is op.result:
                    if not read.is_affine:
                        return None
                    places.add(subscripts_at(read, self.points[user]))
        return places.pop() if len(places) == 1 else None

    def absorb(self, op: IndexedOp) -> Point | None:
        if len(self.points) >= _MOST_OPS or (place := self.place_of(op)) is None:
            return None
        if isinstance(op, MapOp):
            if self.has_anchor and _narrows(op):
                return None
            return place if _only_widens(op) or self._is_not_repeated(op, place) else None
        if not isinstance(op, ReduceOp | ContractOp) or self.has_anchor or 0 in op.domain:
            return None
        if not self.has_rows and self._takes_anchor(op, place):
            over = loop_point(op.over, len(self.extents))
            self.extents, self.has_anchor = self.extents + op.over, True
            return place + over
        if isinstance(op, ReduceOp) and self._is_along_rows(op, place):
            self.has_rows = True
            row = LinearForm(0, ((len(self.extents) - 1, 1),))
            return place + tuple(row if size != 1 else LinearForm(0, ()) for size in op.over)
        return None

    def _is_not_repeated(self, op: MapOp, place: Point) -> bool:
        """Whether fusing computes each element only once. A value that is constant along the
        last axis counts as such, since it is hoisted out of that loop."""
        used = loops_of(place)
        around = set[int]().union(*(loops_of(self.points[x.operation]) for x in op.result.uses))
        is_once = estimate(prod(self.extents[n] for n in used)) <= estimate(size_of(op.result))
        return is_once and around - used <= {len(self.root.domain) - 1}

    def _takes_anchor(self, op: IndexedOp, place: Point) -> bool:
        is_plain = not isinstance(self.root, WriteOp) or self.root.writes_each_once()
        return is_plain and is_permutation(place, op.shape, self.extents)

    def _is_along_rows(self, op: ReduceOp, place: Point) -> bool:
        *outer, row = 0, *self.extents
        return (
            isinstance(self.root, MapOp)
            and 1 < estimate(row) <= _LONGEST_ROW
            and [size for size in op.over if size != 1] == [row]
            and is_permutation(place, op.shape, (*outer[1:],))
        )


def _give_writes_their_own_buffers(ops: list[IndexedOp]) -> None:
    for op in ops:
        if isinstance(op, WriteOp) and schedule.updated_in_place(op) is None:
            source = op.operands[0].owner
            # CSE lets equal paddings share one filled tensor. Filling anew is cheaper than a copy.
            reads = (
                source.reads
                if isinstance(source, MapOp)
                and source.only_moves()
                and schedule.is_compiled(source)
                else [Read.whole(op.operands[0])]
            )
            copy = Builder.in_place_of(op).insert(MapOp(op.shape, None, reads))
            Rewriter.insert_op(copy, InsertPoint.before(op))
            op.operands[0] = copy.result


def _copy_what_is_passed_on(body: Block) -> None:
    """Copy the arguments that a loop body yields, since the loop overwrites its states in place."""
    *_, terminator = body.ops
    for n, value in enumerate(terminator.operands):
        while isinstance(value.owner, Operation) and schedule.is_view(value.owner):
            value = value.owner.operands[0]
        if value.owner is body:
            source = terminator.operands[n]
            copy = MapOp(shape_of(source), None, [Read.whole(source)])
            Rewriter.insert_op(copy, InsertPoint.before(terminator))
            terminator.operands[n] = copy.result


def _loops_in(block: Block) -> list[IndexedOp]:
    return [op for op in block.ops if schedule.is_compiled_loop(op)]


def _fuse(loops: list[IndexedOp]) -> None:
    """Going backward, each op joins the kernel of its users or else starts a kernel of its own."""
    kernels: dict[Operation, _Kernel] = {}
    for op in reversed(loops):
        use = op.result.first_use
        kernel = None if use is None else kernels.get(use.operation)
        if kernel is not None and (point := kernel.absorb(op)) is not None:
            op.attributes[schedule.FUSED] = UnitAttr()
        else:
            kernel = _Kernel(op, op.domain, has_anchor=isinstance(op, ReduceOp | ContractOp))
            point = loop_point(op.domain)
        kernel.points[op], kernels[op] = point, kernel


@dataclass(frozen=True)
class CpuFuse(ModulePass):
    name = "cpu-fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dissolve_kernels(op)
        # Layouts and offsets depend on what is fused.
        schedule.forget(op, *schedule.KEYS)
        for function in schedule.functions_of(op):
            for block in schedule.blocks_of(function):
                if isinstance(block.parent_op(), flow.ScanOp | flow.WhileOp):
                    _copy_what_is_passed_on(block)
                _give_writes_their_own_buffers(_loops_in(block))
                _fuse(_loops_in(block))
