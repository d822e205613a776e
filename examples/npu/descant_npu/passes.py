"""Lowering quantized matrix multiplications to the array, and fusing their biases into it."""

import numpy as np
from xdsl.ir import SSAValue

from descant.extend import Tensor, constant_value, quantization_of, shape_of
from descant.passes import Builder, Refusal, Replacement, graph, make_pass, pattern, quant
from descant_npu.dialect import MatMulOp

_LARGEST_PRODUCT = 255 * 128
"""Of an input less its zero point, and a weight."""


def check_product(op: graph.MatMulOp) -> None:
    """Raise `Refusal` unless the array can compute it."""
    input, weights = quantization_of(op.lhs), quantization_of(op.rhs)
    if not (input and weights and input.storage == weights.storage == np.int8):
        raise Refusal("the array multiplies only int8; quantize the model")
    if constant_value(op.rhs) is None or len(shape_of(op.rhs)) != 2:
        raise Refusal("the array must be loaded with a constant matrix")
    if constant_value(op.lhs) is not None:
        raise Refusal("both operands are constant")
    if input.axis is not None or any(weights.zero_points):
        raise Refusal("the array needs one zero point for the input, and none for the weights")
    if quantization_of(op.result).storage != np.int32:
        raise Refusal("its sums may not fit in 32 bits")


def bias_of(op: graph.AddOp, depth: int) -> np.ndarray | None:
    """The integers that the op adds to each column of a matmul, if an accumulator has room."""
    bias, columns = constant_value(op.rhs), op.shape[-1]
    if bias is None or shape_of(op.lhs) != op.shape or bias.size != columns:
        return None
    is_row = bias.shape[-1:] == (columns,)
    fits = np.abs(bias.astype(np.int64)).max() + depth * _LARGEST_PRODUCT < 2**31
    return bias.reshape(-1) if is_row and fits else None


def _integers(builder: Builder, quantized: SSAValue) -> Tensor:
    return Tensor(builder, quantized).apply(quant.StorageCastOp)


@pattern
def lower_product(op: graph.MatMulOp, builder: Builder) -> Replacement:
    """The array knows no zero point z, but `(x - z) @ w` is `x @ w - z * sum(w)`."""
    check_product(op)
    (zero_point,) = quantization_of(op.lhs).zero_points
    correction = -zero_point * constant_value(op.rhs).sum(0, dtype=np.int32)
    bias = builder.emit(graph.ConstantOp(correction))
    sums = _integers(builder, op.lhs).apply(MatMulOp, _integers(builder, op.rhs), bias)
    return sums.apply(quant.StorageCastOp, quantization_of(op.result))


@pattern
def fuse_bias(op: graph.AddOp, builder: Builder) -> Replacement:
    """The accumulators can start at the bias, so adding it takes no time."""
    cast = op.lhs.owner
    product = cast.input.owner if isinstance(cast, quant.StorageCastOp) else None
    if not isinstance(product, MatMulOp) or not op.lhs.has_one_use():
        return None
    bias, start = bias_of(op, shape_of(product.input)[-1]), constant_value(product.bias)
    if bias is None or start is None:
        return None
    both = builder.emit(graph.ConstantOp(start + bias))
    sums = Tensor(builder, product.input).apply(MatMulOp, product.weights, both)
    return sums.apply(quant.StorageCastOp, quantization_of(op.result))


ConvertGraphToNpu = make_pass(
    "convert-graph-to-npu", lower_product, legal=lambda op: not isinstance(op, graph.MatMulOp)
)
NpuFuseBias = make_pass("npu-fuse-bias", fuse_bias)
