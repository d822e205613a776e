"""The attributes in which the passes note how and where each op is computed. They change no result,
and `cpu-form-kernels` turns them into `cpu.kernel` ops.

cpu.fused            It is computed inside the kernel of its users, and has no buffer.
cpu.innermost = 1    In its buffer, that axis is moved to the end.
cpu.offset = 4096    Its buffer starts there in the arena, which is `cpu.arena` bytes long.

An op with several results has a list of offsets, such as `[0 : i64, unit]`. There `unit` stands for
a result that lies outside the arena.

A buffer of open size has `cpu.slot = 2` in place of an offset. Each slot is a block of memory that
grows to the largest buffer that it has held.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import TypeGuard

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.hints import isa

from descant.dialects import dataflow, flow, graph, quant, size
from descant.dialects.cpu.block_product import BlockProductOp
from descant.dialects.cpu.contract import ContractOp
from descant.ir.constants import ConstantBase
from descant.ir.indexed_op import IndexedOp
from descant.ir.sizes import is_open
from descant.ir.subscripts import linear_form
from descant.ir.types import has_open_type, quantization_of, shape_of, size_of, storage_of
from descant.support.arrays import DType, Shape, kind_of
from descant.support.errors import DescantError

KEYS = FUSED, INNERMOST, OFFSET, SLOT, ARENA = tuple(
    f"cpu.{name}" for name in ("fused", "innermost", "offset", "slot", "arena")
)
TARGET = "cpu.target"
"""On a function: the instruction set that its tiles were chosen for."""
ALIGNMENT = 64
"""The alignment of each buffer in the arena, in bytes."""

WITH_OWN_KERNEL = (
    graph.CumulativeOp,
    graph.ForestOp,
    graph.SparseLengthsSumOp,
    graph.TopKOp,
    quant.UnpackOp,
    BlockProductOp,
)
"""The ops that are compiled whole, since index notation has no good form for them."""


def number_on(op: Operation, key: str) -> int | None:
    return found.value.data if isinstance(found := op.attributes.get(key), IntegerAttr) else None


def buffer_size(value: SSAValue) -> int:
    """In bytes."""
    return size_of(value) * storage_of(value).itemsize


def places_in(found: Attribute | None, count: int) -> list[int | None]:
    """The offset or the slot of each of `count` results, if it has one."""
    entries = found.data if isa(found, ArrayAttr[Attribute]) else [found] * count
    return [each.value.data if isinstance(each, IntegerAttr) else None for each in entries]


def set_places(op: Operation, key: str, offsets: Sequence[int | None]) -> None:
    if any(each is not None for each in offsets):
        entries = [UnitAttr() if each is None else IntegerAttr(each, 64) for each in offsets]
        op.attributes[key] = entries[0] if len(entries) == 1 else ArrayAttr(entries)


def forget(root: Operation, *keys: str) -> None:
    """Remove these attributes of an earlier schedule from an op and all that it holds."""
    for op in root.walk():
        for key in keys:
            op.attributes.pop(key, None)


def functions_of(module: ModuleOp) -> list[FuncOp]:
    """Each function with a body is scheduled by itself, and has an arena of its own."""
    functions = [op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration]
    for function in functions:
        if len(function.body.blocks) != 1 or function.get_return_op() is None:
            raise DescantError(
                f"@{function.sym_name.data} must be a single block that ends in func.return"
            )
    return functions


def ops_of(block: Block) -> list[Operation]:
    """All but the last, which returns or yields."""
    return [*block.ops][:-1]


def blocks_of(holder: FuncOp | flow.FlowOp) -> Iterator[Block]:
    """The holder's own blocks, and then the bodies of its compiled branches and loops."""
    for region in holder.regions:
        yield region.block
        for op in region.block.ops:
            if isinstance(op, flow.FlowOp) and is_compiled(op):
                yield from blocks_of(op)


def is_fused(op: object) -> bool:
    return isinstance(op, Operation) and FUSED in op.attributes


def is_view(op: object) -> bool:
    """Whether the result is the operand's buffer, as it is."""
    return isinstance(op, dataflow.ReshapeOp | quant.StorageCastOp)


def has_arithmetic(dtype: DType) -> bool:
    """Floats of a byte or less are only moved."""
    return kind_of(dtype) != "f" or dtype.itemsize > 1


def _is_plain(op: Operation) -> bool:
    return all(has_arithmetic(storage_of(x)) for x in (*op.operands, *op.results))


def is_compiled(op: Operation) -> bool:
    """Whether there is a kernel for the op. The interpreter runs the others."""
    if isinstance(op, size.ValuesOp | size.IotaOp | size.CheckOp):
        return True
    if isinstance(op, flow.FlowOp):
        inner = (each for body in op.bodies for each in ops_of(body))
        return all(isinstance(x, ConstantBase) or is_view(x) or is_compiled(x) for x in inner)
    if isinstance(op, graph.TopKOp) and is_open(shape_of(op.input)[-1]):
        return False
    if isinstance(op, WITH_OWN_KERNEL):
        return _is_plain(op) and not any(map(quantization_of, op.results))
    if not isinstance(op, dataflow.TermOp | dataflow.WriteOp):
        return isinstance(op, ContractOp)
    function = op.function if isinstance(op, dataflow.TermOp) else None
    if function is not None and function not in dataflow.FUNCTIONS:
        # A plug-in gives its function in numpy alone.
        return False
    return all(
        linear_form(each) for map in op.maps for each in map.data.results if each.used_dims()
    ) and (
        _is_plain(op)
        or op.only_moves()
        or (function in ("select", "bitcast") and isinstance(op, dataflow.MapOp))
    )


def updated_in_place(op: Operation) -> SSAValue | None:
    """The buffer that a write changes, if nothing else needs what is in it."""
    if not isinstance(op, dataflow.WriteOp) or not is_compiled(op):
        return None
    target = op.operands[0]
    is_free = is_compiled_loop(target.owner) or _is_passed_through(target, op)
    return target if target.has_one_use() and is_free else None


def _is_passed_through(target: SSAValue, write: dataflow.WriteOp) -> bool:
    """Whether an argument of open size, such as a cache, is returned with something written in."""
    is_returned = any(isinstance(use.operation, ReturnOp) for use in write.result.uses)
    return is_returned and target.owner is write.parent and has_open_type(target)


def can_be_fused(op: Operation) -> bool:
    return is_compiled_loop(op) and not isinstance(op, dataflow.WriteOp)


def shared_buffer(op: Operation) -> SSAValue | None:
    """The operand in whose buffer the op's one result lies, if it needs none of its own."""
    return op.operands[0] if is_view(op) else updated_in_place(op)


def is_compiled_loop(op: object) -> TypeGuard[IndexedOp]:
    return isinstance(op, IndexedOp) and is_compiled(op)


def kernel_members(root: Operation) -> Iterator[Operation]:
    """The op, and those that are fused into it."""
    pending, seen = [root], {root}
    while pending:
        yield (op := pending.pop())
        for owner in (operand.owner for operand in op.operands):
            if isinstance(owner, Operation) and is_fused(owner) and owner not in seen:
                seen.add(owner)
                pending.append(owner)


def dense_strides(shape: Shape, innermost: int | None = None) -> Shape:
    order = sorted(range(len(shape)), key=lambda axis: axis == innermost)
    return tuple(
        prod(shape[n] for n in order[order.index(axis) + 1 :]) for axis in range(len(shape))
    )
