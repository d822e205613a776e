"""Matrix products."""

from descant.dialects.core.op import require
from descant.dialects.graph.base import NUMBERS, broadcast_shapes, common_type
from descant.dialects.graph.tensor import Tensor
from descant.frontends.onnx.node import Node, Operators
from descant.support.arrays import FLOAT64, kind_of, working_type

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
    dtype = common_type([x.dtype for x in (a, b, c) if x is not None], NUMBERS)
    if (alpha, beta) != (1, 1):
        # The product may not fit in a type that holds the scaled result.
        is_whole = kind_of(dtype) != "f" and alpha % 1 == beta % 1 == 0
        wide = working_type(dtype) if is_whole or kind_of(dtype) == "f" else FLOAT64
        a, b, c = a.cast(wide), b.cast(wide), None if c is None else c.cast(wide)
    product = ((a.transpose() if trans_a else a) @ (b.transpose() if trans_b else b)) * alpha
    if c is None or beta == 0:
        return product.cast(dtype)
    require(broadcast_shapes(product.shape, c.shape) == product.shape, "C is larger than A * B")
    return (product + c * beta).cast(dtype)
