"""Read attention's keys and values where they lie, since a generator's are the most that it has.

Exporters scale the keys, and copy them for each head of a group. This scales the queries instead,
and makes the heads of a group rows of one matrix.
"""

from typing import TypeGuard

from descant.dialects import graph
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.tensor import Tensor
from descant.passes.rewriting.patterns import make_pass, pattern
from descant.support.arrays import FLOAT32


def _swaps_last_axes(op: object) -> TypeGuard[graph.TransposeOp]:
    if not isinstance(op, graph.TransposeOp) or (rank := len(op.shape)) < 2:
        return False
    return op.perm.get_values() == (*range(rank - 2), rank - 1, rank - 2)


@pattern
def transpose_directly(op: graph.ReshapeOp, builder: Builder) -> Replacement:
    if not (
        _swaps_last_axes(swap := op.input.owner)
        and isinstance(inner := swap.input.owner, graph.ReshapeOp)
    ):
        return None
    x = Tensor(builder, inner.input)
    is_same = x.shape[-2:] == inner.shape[-2:] and (*x.shape[:-2], *swap.shape[-2:]) == op.shape
    return x.move_axis(-1, -2) if is_same else None


@pattern
def scale_the_left_factor(op: graph.MatMulOp, builder: Builder) -> Replacement:
    if not isinstance(scaled := op.rhs.owner, graph.MulOp) or op.dtype != FLOAT32:
        return None
    factor = known_value(scaled.rhs)
    # A larger factor could make the left one overflow.
    if (
        factor is None
        or factor.ndim
        or not 1e-3 < abs(factor) < 1
        or known_value(scaled.lhs) is not None
    ):
        return None
    return (Tensor(builder, op.lhs) * Tensor(builder, scaled.rhs)) @ Tensor(builder, scaled.lhs)


@pattern
def share_among_heads(op: graph.MatMulOp, builder: Builder) -> Replacement:
    merged = (swap.input if _swaps_last_axes(swap := op.rhs.owner) else op.rhs).owner
    if not (
        isinstance(merged, graph.ReshapeOp)
        and isinstance(copies := merged.input.owner, graph.BroadcastOp)
    ):
        return None
    queries, shared = Tensor(builder, op.lhs), Tensor(builder, copies.input)
    if (queries.rank, shared.rank) != (4, 5) or queries.shape[:2] != merged.shape[:2]:
        return None
    batch, groups, count, *matrix = copies.shape
    if shared.shape != (batch, groups, 1, *matrix) or merged.shape != (
        batch,
        groups * count,
        *matrix,
    ):
        return None
    shared = shared.squeeze(2).move_axis(-1, -2) if _swaps_last_axes(swap) else shared.squeeze(2)
    rows = queries.reshape([batch, groups, count * queries.shape[2], queries.shape[3]])
    return (rows @ shared).reshape(op.shape)


CpuShareKeys = make_pass(
    "cpu-share-keys", transpose_directly, scale_the_left_factor, share_among_heads
)
