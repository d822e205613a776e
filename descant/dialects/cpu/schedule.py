"""How and where each op is computed, as attributes that change no result.

cpu.fused            It is computed inside the kernel of its users, and has no buffer.
cpu.innermost = 1    In its buffer, that axis is moved to the end.
cpu.offset = 4096    Its buffer starts there in the arena, which is `cpu.arena` bytes long.
"""

from collections.abc import Iterator
from math import prod

from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.dialects import dataflow, graph, quant
from descant.dialects.cpu.contract import ContractOp
from descant.ir.indexed_op import IndexedOp
from descant.ir.op import TensorOp
from descant.ir.subscripts import linear_form
from descant.ir.types import quantization_of, shape_of, storage_of
from descant.support.arrays import DType, Shape, kind_of

FUSED, INNERMOST, OFFSET, ARENA = "cpu.fused", "cpu.innermost", "cpu.offset", "cpu.arena"


def number_on(op: Operation, key: str) -> int | None:
    return found.value.data if isinstance(found := op.attributes.get(key), IntegerAttr) else None


def tensor_ops(function: FuncOp) -> list[TensorOp]:
    return [op for op in function.body.ops if isinstance(op, TensorOp)]


def is_fused(op: object) -> bool:
    return isinstance(op, Operation) and FUSED in op.attributes


def is_view(op: object) -> bool:
    """Whether the result is the operand's buffer, as it is."""
    return isinstance(op, dataflow.ReshapeOp | quant.StorageCastOp)


def has_arithmetic(dtype: DType) -> bool:
    """Floats of a byte or less are only moved."""
    return kind_of(dtype) != "f" or dtype.itemsize > 1


def is_compiled(op: Operation) -> bool:
    """Whether there is a kernel for the op. The interpreter runs the others."""
    if not isinstance(op, TensorOp):
        return False
    is_plain = all(has_arithmetic(storage_of(x)) for x in (*op.operands, op.result))
    if isinstance(op, graph.CumulativeOp | graph.SparseLengthsSumOp):
        return is_plain and quantization_of(op.result) is None
    if not isinstance(op, dataflow.TermOp | dataflow.WriteOp):
        return isinstance(op, ContractOp)
    function = op.function if isinstance(op, dataflow.TermOp) else None
    return all(
        linear_form(each) for map in op.maps for each in map.data.results if each.used_dims()
    ) and (
        is_plain
        or op.only_moves()
        or (function in ("select", "bitcast") and isinstance(op, dataflow.MapOp))
    )


def updated_in_place(op: TensorOp) -> SSAValue | None:
    """The buffer that a write changes, if nothing else needs what is in it."""
    if not isinstance(op, dataflow.WriteOp) or not is_compiled(op):
        return None
    target = op.operands[0]
    return target if target.has_one_use() and is_compiled_loop(target.owner) else None


def is_compiled_loop(op: object) -> bool:
    return isinstance(op, IndexedOp) and is_compiled(op)


def kernel_members(root: TensorOp) -> Iterator[TensorOp]:
    """The op, and those that are fused into it."""
    pending, seen = [root], {root}
    while pending:
        yield (op := pending.pop())
        for owner in (operand.owner for operand in op.operands):
            if isinstance(owner, TensorOp) and is_fused(owner) and owner not in seen:
                seen.add(owner)
                pending.append(owner)


def dense_strides(shape: Shape, innermost: int | None = None) -> Shape:
    order = sorted(range(len(shape)), key=lambda axis: axis == innermost)
    return tuple(
        prod(shape[n] for n in order[order.index(axis) + 1 :]) for axis in range(len(shape))
    )


def strides_of(value: SSAValue) -> Shape:
    """In elements, for any value but a constant, which lies as numpy has it."""
    innermost = number_on(value.owner, INNERMOST) if isinstance(value.owner, Operation) else None
    return dense_strides(shape_of(value), innermost)
