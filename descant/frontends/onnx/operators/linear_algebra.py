"""Matrix products."""

from descant.dialects.core.op import require
from descant.dialects.graph.base import broadcast_shapes
from descant.dialects.graph.tensor import Tensor
from descant.frontends.onnx.node import Node, Operators

operators = Operators()


@operators.define("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operators.define("Gemm")
def gemm(
    node: Node,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    require(a.rank == b.rank == 2, "both factors must be matrices")
    product = ((a.transpose() if trans_a else a) @ (b.transpose() if trans_b else b)) * alpha
    if c is None or beta == 0:
        return product
    require(broadcast_shapes(product.shape, c.shape) == product.shape, "C is larger than A * B")
    return product + c * beta
