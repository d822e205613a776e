"""Fold a scale and shift, such as a batch norm, into the matmul or convolution before it."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from descant.dialects import graph
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.movement import is_rearrangement
from descant.ir.op import TensorOp
from descant.ir.origin import Origin, name_tensor
from descant.ir.types import size_of
from descant.passes.optimization.folded_weights import FoldedWeights
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import FLOAT32, Array


def _is_plain(op: TensorOp) -> bool:
    return op.dtype == FLOAT32 and not op.is_quantized()


def _with_constant(op: object) -> tuple[SSAValue, Array] | None:
    """The variable and the finite constant of a commutative op."""
    if isinstance(op, graph.BinaryOp) and _is_plain(op):
        for x, other in (op.lhs, op.rhs), (op.rhs, op.lhs):
            if (array := known_value(other)) is not None and np.isfinite(array).all():
                return x, array
    return None


@pattern
def expand_batch_norm(op: graph.BatchNormOp, builder: Builder) -> Replacement:
    return op.expand(builder)


def _biased(value: SSAValue) -> tuple[SSAValue, Array] | None:
    """A matrix multiplication or convolution and its bias, if nothing else reads their sum."""
    found = _with_constant(value.owner) if isinstance(value.owner, graph.AddOp) else None
    if found and value.has_one_use() and isinstance(found[0].owner, graph.MatMulOp | graph.ConvOp):
        return found
    return None


class _Folder:
    """The patterns that make new weights, and so share the record of their names."""

    def __init__(self) -> None:
        self._weights = FoldedWeights("{}.{}".format)

    def _constant(self, op: TensorOp, array: Array) -> graph.ConstantOp:
        array = np.asarray(array, op.dtype)
        if array.size <= 1:
            return graph.ConstantOp(array)
        name = f"{Origin.of(op).node or 'weight'}.folded"
        return self._weights.make(graph.ConstantOp, array, name, op)

    def compute_weights(self, op: graph.GraphOp, builder: Builder) -> Replacement:
        # A rearrangement is free, and a broadcast would tie the weight to a batch size.
        if not op.operands or not _is_plain(op) or is_rearrangement(op):
            return None
        arrays = [array for operand in op.operands if (array := known_value(operand)) is not None]
        if len(arrays) < len(op.operands) or size_of(op.result) > sum(each.size for each in arrays):
            return None
        with np.errstate(all="ignore"):
            return self._constant(op, op.run(*arrays))

    def add_or_multiply(self, op: graph.SubOp | graph.DivOp, builder: Builder) -> Replacement:
        if not _is_plain(op) or (array := known_value(op.rhs)) is None:
            return None
        is_sum = isinstance(op, graph.SubOp)
        with np.errstate(all="ignore"):
            inverse = -array if is_sum else 1 / array
        if not np.isfinite(inverse).all():
            return None
        return (graph.AddOp if is_sum else graph.MulOp)(op.lhs, self._constant(op, inverse).result)

    def _scale_weights(self, value: SSAValue, factor: Array, shape: tuple[int, ...]) -> bool:
        """Fold a factor into a matrix multiplication or convolution that nothing else reads."""
        op = value.owner
        if not isinstance(op, graph.MatMulOp | graph.ConvOp) or not value.has_one_use():
            return False
        if (weights := known_value(op.operands[1])) is None or op.shape != shape:
            return False
        axis = 0 if isinstance(op, graph.ConvOp) else weights.ndim - 1
        channel = op.channel_axis(1, axis)
        aligned = (1,) * (len(shape) - factor.ndim) + factor.shape
        if channel is None or factor.size != aligned[channel]:
            return False
        scaled = self._constant(
            op, weights * factor.reshape([-1] + [1] * (weights.ndim - axis - 1))
        )
        name_tensor(op.result, "")
        Rewriter.insert_op(Builder.in_place_of(op).insert(scaled), InsertPoint.before(op))
        op.operands[1] = scaled.result
        return True

    def fold_factor(self, op: graph.MulOp, builder: Builder) -> Replacement:
        if (found := _with_constant(op)) is None:
            return None
        x, factor = found
        product, bias = _biased(x) or (x, None)
        if not self._scale_weights(product, factor, op.shape):
            return None
        return x if bias is None else graph.AddOp(product, self._constant(op, bias * factor).result)

    def merge_biases(self, op: graph.AddOp, builder: Builder) -> Replacement:
        if (outer := _with_constant(op)) is None or (inner := _biased(outer[0])) is None:
            return None
        return graph.AddOp(inner[0], self._constant(op, inner[1] + outer[1]).result)


@dataclass(frozen=True)
class GraphFoldAffine(ModulePass):
    name = "graph-fold-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        folder = _Folder()
        rules = (
            folder.compute_weights,
            folder.add_or_multiply,
            folder.fold_factor,
            folder.merge_biases,
        )
        apply_patterns(op, [expand_batch_norm, *map(pattern, rules)])
