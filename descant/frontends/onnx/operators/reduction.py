"""Reductions, running totals and sorting."""

from collections.abc import Callable

from descant.dialects.graph.reduction import CumProdOp, CumSumOp
from descant.dialects.graph.sorting import ArgSortOp
from descant.frontends.onnx.node import Ints, Node, Operators
from descant.frontends.onnx.operators.indexing import gather_elements
from descant.ir.op import TensorOp
from descant.ir.sizes import Span, is_open
from descant.ir.tensor import Tensor
from descant.ir.types import check_axis
from descant.support.arrays import FLOAT64, Shape, kind_of, working_type

operators = Operators()


def _define(name: str, combine: Callable[[Tensor, Shape], Tensor], *, real: bool = False) -> None:
    @operators.define(name)
    def _(
        node: Node, x: Tensor, axes: Ints = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        chosen = x.axes(node.ints(axes) or (() if noop_with_empty_axes else None))
        wide = working_type(x.dtype) if kind_of(x.dtype) == "f" else FLOAT64
        result = combine(x.cast(wide) if real else x, chosen).cast(x.dtype)
        return result.unsqueeze(chosen) if keepdims else result


_define("ReduceSum", Tensor.sum)
_define("ReduceProd", Tensor.prod)
_define("ReduceMax", Tensor.max)
_define("ReduceMin", Tensor.min)
_define("ReduceMean", Tensor.mean)
_define("ReduceL1", lambda x, axes: abs(x).sum(axes))
_define("ReduceSumSquare", lambda x, axes: x.square().sum(axes))
_define("ReduceL2", lambda x, axes: x.square().sum(axes).sqrt(), real=True)
_define("ReduceLogSum", lambda x, axes: x.sum(axes).log(), real=True)
_define("ReduceLogSumExp", Tensor.log_sum_exp, real=True)


def _define_position(name: str, find: Callable[..., Tensor]) -> None:
    @operators.define(name)
    def _(
        node: Node, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        found = find(x.flip(axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - found if select_last_index else found


_define_position("ArgMax", Tensor.argmax)
_define_position("ArgMin", Tensor.argmin)


def _define_cumulative(name: str, op: Callable[..., TensorOp], identity: int) -> None:
    @operators.define(name)
    def _(node: Node, x: Tensor, along: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = check_axis(node.number(along), x.rank)
        x = x.flip(axis) if reverse else x
        if exclusive:
            shifted = x.pad([int(n == axis) for n in range(x.rank)], [0] * x.rank, identity)
            x = shifted.take_ranges({axis: Span(0, x.shape[axis])})
        return x.apply(op, axis).flip(axis) if reverse else x.apply(op, axis)


_define_cumulative("CumSum", CumSumOp, 0)
_define_cumulative("CumProd", CumProdOp, 1)


@operators.define("TopK")
def top_k(
    node: Node, x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    (count,) = node.sizes(k) if isinstance(k, Tensor) else (k,)
    if not is_open(count):
        return x.top_k(count, axis, largest=bool(largest))
    rows = x.move_axis(axis, -1)
    # Sorting the reversed row, and reading that backward, keeps equal elements in order.
    order = (
        rows.shape[-1] - 1 - rows.flip(-1).apply(ArgSortOp).flip(-1)
        if largest
        else rows.apply(ArgSortOp)
    )
    positions = order.take_ranges({-1: Span(0, count)}).move_axis(-1, axis)
    return gather_elements(node, x, positions, axis=axis), positions
