"""Compute a large attention a few heads at a time, so that their scores stay in the cache."""

from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from descant.dialects import graph
from descant.ir.builder import Builder, Replacement
from descant.ir.sizes import any_open
from descant.ir.tensor import Tensor, concat
from descant.ir.types import quantization_of, shape_of
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import Shape

_MOST_BLOCKS = 16
"""The most blocks of one attention, since each adds compile time."""
_FEWEST_BLOCKS = 4

Block = tuple[slice, ...]
"""A part of each axis but the last two."""


def _is_by_heads(value: SSAValue, scores: Shape) -> bool:
    """Whether the value only serves to compute the scores, and treats each head separately."""
    op = value.owner
    if shape_of(value) != scores or not value.has_one_use():
        return False
    return (
        isinstance(op, graph.ElementwiseOp)
        or (isinstance(op, graph.SoftmaxOp) and op.axis.value.data == len(scores) - 1)
        or (isinstance(op, graph.MatMulOp) and all(len(shape_of(x)) > 1 for x in op.operands))
    ) and not any(map(quantization_of, (*op.operands, value)))


def _cut(x: Tensor, block: Block) -> Tensor:
    """Slice a block out of a tensor, leaving its broadcast axes whole."""
    pairs = zip(x.shape[-3::-1], block[::-1], strict=False)
    return x[(*[slice(None) if size == 1 else part for size, part in pairs][::-1], ...)]


def _heads_of(op: graph.GraphOp, block: Block, scores: Shape, builder: Builder) -> Tensor:
    def part(value: SSAValue) -> Tensor:
        if _is_by_heads(value, scores) and isinstance(value.owner, graph.GraphOp):
            return _heads_of(value.owner, block, scores, builder)
        return _cut(Tensor(builder, value), block)

    if isinstance(op, graph.MatMulOp):
        return part(op.lhs) @ _cut(Tensor(builder, op.rhs), block)
    return op.applied_to(*map(part, op.operands))


@pattern
def in_blocks(op: graph.MatMulOp, builder: Builder, *, block_size: int = 0) -> Replacement:
    scores = shape_of(op.lhs)
    if (
        any_open(scores)
        or prod(scores) < _FEWEST_BLOCKS * block_size
        or prod(scores[:-2]) < 2
        or not isinstance(op.lhs.owner, graph.SoftmaxOp)
        or not _is_by_heads(op.lhs, scores)
        or len(shape_of(op.rhs)) < 2
        or op.shape[:-1] != scores[:-1]
    ):
        return None

    def joined(block: Block, count: int) -> Tensor:
        if (axis := len(block)) == len(scores) - 2:
            return _heads_of(op, block, scores, builder)
        step = -(-scores[axis] // count)
        starts = range(0, scores[axis], step)
        parts = [joined((*block, slice(n, n + step)), count // len(starts)) for n in starts]
        return concat(parts, axis) if len(parts) > 1 else parts[0]

    return joined((), min(prod(scores) // block_size, _MOST_BLOCKS))


@dataclass(frozen=True)
class CpuBlockAttention(ModulePass):
    name = "cpu-block-attention"

    block_size: int = 1 << 21
    """About how many scores a block has."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(isinstance(each, graph.SoftmaxOp) for each in op.walk()):
            apply_patterns(op, [in_blocks], {"block_size": max(self.block_size, 1)}, once=True)
