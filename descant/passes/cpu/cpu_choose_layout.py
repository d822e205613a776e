"""Choose the axis of each buffer that lies innermost. Convolutions get their channels last."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from descant.dialects.cpu import schedule
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.points import Point, loop_point, loops_of, subscripts_at
from descant.dialects.cpu.schedule import INNERMOST
from descant.dialects.dataflow import ReduceOp, ReshapeOp, WriteOp
from descant.ir.constants import ConstantBase
from descant.ir.indexed_op import IndexedOp
from descant.ir.subscripts import LinearForm, Read
from descant.passes.cpu.cpu_form_kernels import dissolve_kernels

_MOST_MOVED = 1 << 20


def _preferred_loops(op: IndexedOp, point: Point, seen: set[object]) -> Iterator[set[int]]:
    """The loops that a kernel would like innermost: a contraction's columns, or its operands'."""
    if isinstance(op, ContractOp):
        yield loops_of((point[op.column.value.data],))
        return
    point += loop_point((1,) * (len(op.domain) - len(point)))
    for read in op.reads[isinstance(op, WriteOp) :]:
        source = read.tensor.owner
        if source in seen:
            continue
        direct = iter(subscripts_at(read, point))
        # A subscript that comes from data follows no loop.
        place = tuple(
            LinearForm(0, ()) if isinstance(each, Read) else next(direct)
            for each in read.subscripts
        )
        if isinstance(source, ReshapeOp):
            yield loops_of(place[-1:])
        elif not isinstance(source, IndexedOp):
            continue
        elif schedule.is_fused(source):
            seen.add(source)
            yield from _preferred_loops(source, place, seen)
        elif (axis := schedule.number_on(source, INNERMOST)) is not None:
            yield loops_of((place[axis],))


def _axis_along(read: Read, domain: tuple[int, ...], loops: set[int]) -> int | None:
    forms = subscripts_at(read, loop_point(domain)) if read.is_affine else ()
    return next((axis for axis, form in enumerate(forms) if loops_of((form,)) & loops), None)


def _preferred_axes(op: IndexedOp, users: list[Operation]) -> Iterator[int | None]:
    for user in users:
        if isinstance(user, ContractOp) and len(user.over) > 1:
            lhs = user.reads[0]
            if lhs.tensor is op.result:
                yield _axis_along(lhs, user.domain, {len(user.domain) - 1})
    place, domain = (
        (op.reads[0], op.domain) if isinstance(op, WriteOp) else (Read.whole(op.result), op.shape)
    )
    for loops in _preferred_loops(op, loop_point(domain), set()):
        yield _axis_along(place, domain, loops)


def _has_rows(root: IndexedOp) -> bool:
    members = schedule.kernel_members(root)
    return any(
        isinstance(op, ReduceOp)
        and op.result.type != root.result.type
        and op.over[-1:] == root.domain[-1:]
        and len(op.shape) < len(root.shape)
        for op in members
    )


def _choose_layout(root: IndexedOp) -> None:
    users = [use.operation for use in root.result.uses]
    is_unfinished = any(isinstance(x, WriteOp) and x.operands[0] is root.result for x in users)
    # Returned results, reshapes and the ops that are kept whole need row-major order.
    if is_unfinished or not all(map(schedule.is_compiled_loop, users)) or _has_rows(root):
        return
    axis = next((axis for axis in _preferred_axes(root, users) if axis is not None), None)
    if axis is None or all(size == 1 for size in root.shape[axis + 1 :]):
        return
    holder: object = root
    while isinstance(holder, IndexedOp):
        holder.attributes[INNERMOST] = IntegerAttr(axis, 64)
        shared = schedule.updated_in_place(holder)
        holder = shared and shared.owner


def _reads_along(op: IndexedOp, point: Point, seen: set[object]) -> Iterator[tuple[Read, Point]]:
    """Each read of a constant in a kernel, with its subscripts in the kernel's loops."""
    point += loop_point((1,) * (len(op.domain) - len(point)))
    for read in (each for each in op.reads if each.is_affine and not isinstance(op, ContractOp)):
        source, place = read.tensor.owner, subscripts_at(read, point)
        if isinstance(source, ConstantBase):
            yield read, place
        elif isinstance(source, IndexedOp) and schedule.is_fused(source) and source not in seen:
            seen.add(source)
            yield from _reads_along(source, place, seen)


def _lay_out_constants(root: IndexedOp) -> None:
    """Small weights, such as depthwise filters, are stored along the loop that is vectorised."""
    axis = schedule.number_on(root, INNERMOST)
    if axis is None:
        return
    is_write = isinstance(root, WriteOp)
    point = loop_point(root.domain if is_write else root.shape)
    loops = loops_of((subscripts_at(root.reads[0], point)[axis] if is_write else point[axis],))
    for read, place in _reads_along(root, point, set()):
        constant, along = (
            read.tensor.owner,
            [n for n, x in enumerate(place) if loops_of((x,)) & loops],
        )
        assert isinstance(constant, ConstantBase)
        array = constant.value.array
        if (
            len(along) == 1
            and array.size <= _MOST_MOVED
            and abs(array.strides[along[0]]) > array.itemsize
            and all(isinstance(use.operation, IndexedOp) for use in constant.result.uses)
        ):
            moved = np.ascontiguousarray(np.moveaxis(array, along[0], -1))
            constant.value = type(constant.value).of(np.moveaxis(moved, -1, along[0]))


@dataclass(frozen=True)
class CpuChooseLayout(ModulePass):
    name = "cpu-choose-layout"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dissolve_kernels(op)
        schedule.forget(op, INNERMOST)
        for function in schedule.functions_of(op):
            for root in (each for block in schedule.blocks_of(function) for each in block.ops):
                if schedule.is_compiled_loop(root) and not schedule.is_fused(root):
                    _choose_layout(root)
        for root in filter(schedule.is_compiled_loop, op.walk()):
            if not schedule.is_fused(root) and all(read.is_affine for read in root.reads[:1]):
                _lay_out_constants(root)
