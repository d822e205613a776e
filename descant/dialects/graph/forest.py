"""Ensembles of decision trees."""

from collections.abc import Iterator

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from descant.dialects.graph.base import FLOATS, LayerOp, common_type
from descant.ir.constants import known_value
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.support.arrays import INT32, Array
from descant.support.errors import require

_MOST_IN_MATRIX = 512
"""Nodes of a forest that is computed by matrix multiplications, whose size is their square."""
_DEEPEST = 10_000


@irdl_op_definition
class ForestOp(LayerOp):
    """For each row of the input, the "sum", "min" or "max" of the values at each tree's leaf.

    A row of `nodes` has a feature and a first child. From each of the `roots` it takes `depth`
    steps: to the second child if `feature <= threshold`, and else to the first. A leaf is its own
    first child, and has the threshold NaN.
    """

    name = "graph.forest"

    input = operand_def(TensorType)
    nodes = operand_def(TensorType)
    thresholds = operand_def(TensorType)
    values = operand_def(TensorType)
    roots = operand_def(TensorType)
    depth = prop_def(IntegerAttr[I64])
    combiner = prop_def(StringAttr)

    def __init__(
        self,
        input: SSAValue,
        nodes: SSAValue,
        thresholds: SSAValue,
        values: SSAValue,
        roots: SSAValue,
        depth: int,
        combiner: str = "sum",
    ):
        super().__init__([input, nodes, thresholds, values, roots], depth=depth, combiner=combiner)

    def infer_type(self) -> TensorType:
        x, nodes, thresholds, values, roots = map(shape_of, self.operands)
        require(
            (len(x), len(thresholds), len(values), len(roots)) == (2, 1, 2, 1)
            and nodes == (*thresholds, 2)
            and values[:1] == thresholds
            and all(type(size) is int and size for size in (x[1], *values, *roots)),
            "it takes rows of features, a node, a threshold and values for each node, and roots",
        )
        require(dtype_of(self.nodes) == dtype_of(self.roots) == INT32, "nodes and roots are int32")
        require(self.combiner.data in ("sum", "min", "max"), "its combiner is sum, min or max")
        require(0 <= self.depth.value.data <= _DEEPEST, f"its depth is from 0 to {_DEEPEST:,}")
        common_type([dtype_of(self.input), dtype_of(self.thresholds)], FLOATS)
        return tensor_type((x[0], values[1]), common_type([dtype_of(self.values)], FLOATS))

    def decompose(self, *operands: Tensor) -> Tensor:
        x, nodes, thresholds, values, roots = operands
        table, starts = known_value(nodes.value), known_value(roots.value)
        bounds = known_value(thresholds.value)
        if (
            table is not None
            and starts is not None
            and bounds is not None
            and (paths := self._paths(table, starts, bounds))
        ):
            return _by_matrices(x, table[:, 0], bounds, values, *paths)
        count, width = x.shape
        rows = x.like(1).cast(INT32).broadcast([count, 1]).cumsum(0) - 1
        at, flat = roots.broadcast([count, roots.size]), x.reshape([count * width])
        for _ in range(self.depth.value.data):
            features = roots.like(range(width)).gather(nodes[:, 0].gather(at))
            numbers = flat.gather(rows.cast(np.int64) * width + features.cast(np.int64))
            at = nodes[:, 1].gather(at) + (numbers <= thresholds.gather(at)).cast(INT32)
        return getattr(values.gather(at), self.combiner.data)(1)

    def _paths(self, nodes: Array, roots: Array, thresholds: Array) -> tuple[Array, Array] | None:
        """A small forest's leaves, and the turns on the way to each: 1, -1, or 0 for none."""
        if self.combiner.data != "sum" or len(nodes) > _MOST_IN_MATRIX:
            return None
        is_leaf = (nodes[:, 1] == np.arange(len(nodes))) & np.isnan(thresholds)
        children = nodes[~is_leaf, 1]
        reached = np.concatenate([roots, children, children + 1])
        if is_leaf.all() or sorted(reached) != [*range(len(nodes))]:
            return None

        def below(node: int, turns: Array) -> Iterator[tuple[int, Array]]:
            if is_leaf[node]:
                yield node, turns
            for step in () if is_leaf[node] else (0, 1):
                yield from below(
                    nodes[node, 1] + step,
                    np.where(np.arange(len(nodes)) == node, 2 * step - 1, turns),
                )

        found = [each for root in roots for each in below(root, np.zeros(len(nodes)))]
        leaves, turns = map(np.array, zip(*found, strict=True))
        return (leaves, turns.T) if np.abs(turns).sum(1).max() <= self.depth.value.data else None


def _by_matrices(
    x: Tensor, features: Array, thresholds: Array, values: Tensor, leaves: Array, turns: Array
) -> Tensor:
    """Make every decision, and find the leaves that agree with all on their way. An accelerator
    has no quick subscripts from data, and needs none for this."""
    inner = np.flatnonzero(turns.any(1))
    decisions = (x.gather(features[inner], 1) <= x.like(thresholds[inner])).cast(values.dtype)
    agreeing = decisions @ values.like(turns[inner])
    is_reached = agreeing > values.like((turns > 0).sum(0) - 0.5)
    return is_reached.cast(values.dtype) @ values.gather(leaves)
