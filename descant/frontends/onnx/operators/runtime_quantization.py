"""The operators that onnxruntime's quantizers write in their own domain, `com.microsoft`."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from descant.dialects import quant
from descant.dialects.graph.base import ConstantOp
from descant.dialects.quant.blocks import PACKED_CODES, PackedMatrix, unpack
from descant.dialects.quant.casts import blockwise
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators import attention, recurrent, windows
from descant.frontends.onnx.operators.activations import leaky_relu
from descant.frontends.onnx.operators.indexing import gather
from descant.frontends.onnx.operators.quantization import (
    dequantize_linear,
    matmul_integer,
    quantize_linear,
)
from descant.ir.constants import known_value
from descant.ir.tensor import Tensor, concat
from descant.ir.types import check_axis
from descant.support.arrays import FLOAT32, INT32, Array
from descant.support.errors import require

operators = Operators("com.microsoft")
operators.define("QuantizeLinear")(quantize_linear)
operators.define("DequantizeLinear")(dequantize_linear)

_FLOAT4 = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
_NORMAL_FLOAT4 = """
    -1 -0.6961928 -0.52507305 -0.39491749 -0.28444138 -0.18477343 -0.09105004 0
    0.0795803 0.1609302 0.2461123 0.33791524 0.44070983 0.562617 0.72295684 1
"""
_CODEBOOKS = np.concatenate([_FLOAT4, -_FLOAT4]), np.array(_NORMAL_FLOAT4.split(), float)
"""The two 4-bit floats of bitsandbytes."""


def _rounded(node: Node, real: Tensor, like: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return quantize_linear(node, real, scale, like.like(0) if zero is None else zero)


def _define_on_floats(name: str, arity: int, function: Callable[..., Tensor]) -> None:
    """Each input comes with its scale and zero point, and those of the result follow."""

    @operators.define(name)
    def _(node: Node, *inputs: Any, channels_last: int = 0, **attributes: Any) -> Tensor:
        reals = [dequantize_linear(node, *inputs[3 * n : 3 * n + 3]) for n in range(arity)]
        real = function(
            node, *(x.move_axis(-1, 1) if channels_last else x for x in reals), **attributes
        )
        scale, zero, *_ = *inputs[3 * arity :], None
        return _rounded(
            node, real.move_axis(1, -1) if channels_last else real, inputs[0], scale, zero
        )


def _softmax(node: Node, x: Tensor, *, opset: int, axis: int = -1) -> Tensor:
    cut = check_axis(axis, x.rank)
    if opset >= 13:
        return x.softmax(cut)
    return x.reshape([*x.shape[:cut], prod(x.shape[cut:])]).softmax().reshape(x.shape)


_define_on_floats("QLinearAdd", 2, lambda _, a, b: a + b)
_define_on_floats("QLinearMul", 2, lambda _, a, b: a * b)
_define_on_floats("QLinearSigmoid", 1, lambda _, x: x.sigmoid())
_define_on_floats("QLinearLeakyRelu", 1, leaky_relu)
_define_on_floats("QLinearSoftmax", 1, _softmax)
_define_on_floats("QLinearAveragePool", 1, windows.average_pool)
_define_on_floats("QLinearGlobalAveragePool", 1, windows.global_average_pool)


@operators.define("QLinearConcat")
def qlinear_concat(node: Node, scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    parts = [dequantize_linear(node, *inputs[n : n + 3]) for n in range(0, len(inputs), 3)]
    return quantize_linear(node, concat(parts, axis), scale, zero)


@operators.define("QLinearWhere")
def qlinear_where(node: Node, condition: Tensor, *inputs: Tensor) -> Tensor:
    choices = (dequantize_linear(node, *inputs[n : n + 3]) for n in (0, 3))
    return quantize_linear(node, condition.select(*choices), *inputs[6:])


@operators.define("QGemm")
def qgemm(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    a, b = a.transpose() if trans_a else a, b.transpose() if trans_b else b
    real = dequantize_linear(node, a, a_scale, a_zero) @ dequantize_linear(node, b, b_scale, b_zero)
    if bias is not None:
        left, right = known_value(a_scale.value), known_value(b_scale.value)
        step = a_scale * b_scale if left is None or right is None else node.constant(left * right)
        real += dequantize_linear(
            node, bias.broadcast([*bias.shape[:-1], real.shape[1]]), step, axis=-1
        )
    return real * alpha if scale is None else _rounded(node, real * alpha, a, scale, zero)


@operators.define("MatMulIntegerToFloat")
def matmul_integer_to_float(
    node: Node,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = matmul_integer(node, a, b, a_zero, b_zero).cast(FLOAT32)
    real = (sums * (a_scale.cast(FLOAT32) * b_scale.cast(FLOAT32))).cast(a_scale.dtype)
    return real if bias is None else real + bias


@operators.define("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    node: Node,
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    low, high = a.min().minimum(0), a.max().maximum(0)
    scale = (high > low).select((high - low) / 255, 1)
    zero = (-low / scale).clip(0, 255).round().cast(np.uint8)
    codes = quantize_linear(node, a, scale, zero)
    return matmul_integer_to_float(node, codes, b, scale, b_scale, zero, b_zero, bias)


@operators.define("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    node: Node, x: Tensor, *inputs: Any, **options: Any
) -> tuple[Tensor, ...]:
    """The weights are decoded, and the inputs and states are not rounded as onnxruntime's are."""
    w, r, *rest, w_scale, w_zero, r_scale, r_zero = inputs

    def real(codes: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        scale, zero = (each.reshape([codes.shape[0], 1, -1]) for each in (scale, zero))
        return ((codes.cast(INT32) - zero.cast(INT32)).cast(FLOAT32) * scale).move_axis(1, 2)

    return recurrent.lstm(
        node, x, real(w, w_scale, w_zero), real(r, r_scale, r_zero), *rest, **options
    )


@operators.define("QAttention")
def qattention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    zero: Tensor | None = None,
    past: Tensor | None = None,
    /,
    **options: Any,
) -> tuple[Tensor, ...]:
    projected = matmul_integer_to_float(node, x, weights, x_scale, scale, x_zero, zero, bias)
    return attention.self_attention(node, projected, mask, past, None, **options)


@operators.define("QEmbedLayerNormalization")
def qembed_layer_normalization(
    node: Node, ids: Tensor, segments: Tensor | None, *inputs: Any, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    (*tables, mask), scales, zeros = inputs[:6], inputs[6:11], inputs[11:]

    def real(n: int, rows: Tensor | None = None) -> Tensor:
        return dequantize_linear(
            node, tables[n] if rows is None else tables[n].gather(rows), scales[n], zeros[n]
        )

    terms = [real(0, ids), real(1, node.arange(ids.shape[1]))]
    terms += [] if segments is None else [real(2, segments)]
    return attention.normalized_embedding(node, terms, real(3), real(4), mask, epsilon)


def _weight(x: Tensor, what: str) -> Array:
    array = known_value(x.value)
    require(array is not None, f"its {what} must be constant")
    assert array is not None
    return array


def _as_matrix(x: Tensor, rows: int, row_bytes: int) -> Tensor:
    name = x.value.owner.weight if isinstance(x.value.owner, ConstantOp) else None
    packed = _weight(x, "weights").reshape(rows, -1)[:, :row_bytes]
    return Tensor(x.builder, x.builder.emit(ConstantOp(packed, name)))


def _packed_matrix(
    packed: Tensor, scale: Tensor, zero: Tensor | None, shape: tuple[int, int], bits: int, size: int
) -> PackedMatrix:
    (rows, columns), scales = shape, _weight(scale, "scales").reshape(shape[0], -1)
    zeros = np.array(2 ** (bits - 1))
    if zero is not None:
        zeros = unpack(_weight(zero, "zero points").reshape(rows, -1), bits, scales.shape[1])
    return PackedMatrix.of(
        _as_matrix(packed, rows, -(-columns * bits // 8)), columns, bits, size, scales, zeros
    )


@operators.define("MatMulNBits")
def matmul_nbits(
    node: Node,
    x: Tensor,
    packed: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    _k: int,
    _n: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    require(bits in PACKED_CODES and block_size > 0, "it takes blocks of codes of 2, 4 or 8 bits")
    require(not weight_prepacked, "its weights are laid out for a GPU")
    has_codes = zero is None or zero.dtype == np.uint8
    matrix = _packed_matrix(packed, scale, zero if has_codes else None, (_n, _k), bits, block_size)
    if has_codes and groups is None:
        weights = matrix.floats(node.builder)
    else:
        blocks = np.arange(_k) // block_size if groups is None else groups[:_k]
        zeros = (
            node.constant(matrix.blocks.zero_points.array) if has_codes or zero is None else zero
        )
        scales, zeros = (
            each.cast(FLOAT32).reshape([_n, -1]).gather(blocks, 1) for each in (scale, zeros)
        )
        codes = Tensor(node.builder, matrix.bytes).apply(quant.UnpackOp, PACKED_CODES[bits], _k)
        weights = (codes.cast(FLOAT32) - zeros) * scales
    wide = x.cast(FLOAT32)
    # At accuracy level 4, onnxruntime quantizes the input too.
    wide = wide.apply(quant.RoundBlocksOp, block_size) if accuracy_level == 4 else wide
    product = (wide @ weights.transpose()).cast(x.dtype)
    return product if bias is None else product + bias


@operators.define("GatherBlockQuantized")
def gather_block_quantized(
    node: Node,
    table: Tensor,
    indices: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    if table.dtype == np.uint8:
        is_by_rows = (check_axis(gather_axis, 2), check_axis(quantize_axis, 2)) == (0, 1)
        require(
            table.rank == 2 and is_by_rows and bits in PACKED_CODES,
            "bytes must be a matrix of rows in blocks",
        )
        shape = table.shape[0], table.shape[1] * 8 // bits
        real = (
            _packed_matrix(table, scale, zero, shape, bits, block_size)
            .floats(node.builder)
            .cast(scale.dtype)
        )
    else:
        size = block_size or table.shape[quantize_axis]
        real = dequantize_linear(node, table, scale, zero, axis=quantize_axis, block_size=size)
    return gather(node, real, indices, axis=gather_axis)


@operators.define("MatMulBnb4")
def matmul_bnb4(
    node: Node,
    x: Tensor,
    packed: Tensor,
    largest: Tensor,
    *,
    _k: int,
    _n: int,
    block_size: int,
    quant_type: int,
    trans_b: int = 1,
    training_mode: int = 0,
) -> Tensor:
    pairs = _as_matrix(packed, 1, packed.size).apply(
        quant.UnpackOp, PACKED_CODES[4], 2 * packed.size
    )
    # Its first code is in the high bits.
    codes = pairs.cast(INT32).reshape([-1, 2]).flip(1).reshape([-1])[: _n * _k]
    real = blockwise(
        Tensor.__mul__, x.like(_CODEBOOKS[quant_type]).gather(codes), (block_size,), largest
    )
    weights = real.reshape([_n, _k])
    return x @ (weights.transpose() if trans_b else weights)
