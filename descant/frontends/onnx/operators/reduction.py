"""Reductions."""

from collections.abc import Callable

from descant.dialects.graph.tensor import Tensor
from descant.frontends.onnx.node import Ints, Node, Operators

operators = Operators()


def _define(name: str, combine: Callable[[Tensor, tuple[int, ...]], Tensor]) -> None:
    @operators.define(name)
    def _(
        node: Node, x: Tensor, axes: Ints = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        chosen = x.axes(node.ints(axes) or (() if noop_with_empty_axes else None))
        result = combine(x, chosen)
        return result.unsqueeze(chosen) if keepdims else result


_define("ReduceSum", Tensor.sum)
_define("ReduceProd", Tensor.prod)
_define("ReduceMax", Tensor.max)
_define("ReduceMin", Tensor.min)
_define("ReduceMean", Tensor.mean)
