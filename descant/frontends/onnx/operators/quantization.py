"""Quantized operators, as `quant` ops where their scales are constants that the dialect can
hold, and otherwise as the arithmetic that defines them."""

from typing import Any

import numpy as np
from onnx import TensorProto

from descant.dialects import quant
from descant.dialects.graph.base import ConstantOp
from descant.dialects.graph.layers import per_channel
from descant.dialects.quant.blocks import PACKED_CODES, PackedMatrix, pack
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators.casts import saturating_cast
from descant.frontends.onnx.operators.windows import conv
from descant.frontends.onnx.protos import to_dtype
from descant.ir.constants import known_value
from descant.ir.quantized import Uniform
from descant.ir.tensor import Tensor
from descant.ir.types import check_axis, uniform_of
from descant.support.arrays import (
    FLOAT32,
    FLOAT64,
    INT32,
    Array,
    DType,
    bit_width,
    highest,
    kind_of,
    lowest,
    widen,
)
from descant.support.errors import InvalidOp, require

operators = Operators()


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or zero point, shaped to go with each element of x."""
    if block_size:
        axis = check_axis(axis, x.rank)
        return parameter.gather(np.arange(x.shape[axis]) // block_size, axis)
    if parameter.size == 1:
        return parameter.reshape([])
    axis = check_axis(axis, x.rank)
    require(
        parameter.shape == x.shape[axis : axis + 1], f"it needs a scale for each of axis {axis}"
    )
    return parameter.reshape([-1] + [1] * (x.rank - axis - 1))


def known_uniform(
    x: Tensor, dtype: DType, scale: Tensor, zero: Tensor | None, axis: int
) -> Uniform | None:
    scales = known_value(scale.value)
    zeros = np.zeros((), int) if zero is None else known_value(zero.value)
    if scales is None or zeros is None or scale.dtype != FLOAT32 or scale.rank > 1:
        return None
    try:
        along = None if scale.size == 1 else check_axis(axis, x.rank)
        uniform = Uniform.of(dtype, scales, zeros, along)
        uniform.check_shape(x.shape)
    except InvalidOp:
        return None
    return uniform


def as_quantized(x: Tensor, uniform: Uniform) -> Tensor:
    return x.apply(quant.StorageCastOp, uniform)


def _store(scaled: Tensor, zero: Tensor | None, dtype: DType, saturate: bool = True) -> Tensor:
    """Round to even, add the zero point, and saturate."""
    wide = scaled.cast(FLOAT64 if dtype.itemsize > 2 else FLOAT32)
    if kind_of(dtype) == "f":
        return saturating_cast(
            wide if zero is None else wide + zero.cast(wide.dtype), dtype, saturate
        )
    whole = wide.round() if zero is None else wide.round() + zero.cast(wide.dtype)
    return whole.clip(lowest(dtype), highest(dtype)).cast(dtype)


@operators.define("QuantizeLinear")
def quantize_linear(
    node: Node,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = zero.dtype if zero is not None else to_dtype(output_dtype or TensorProto.UINT8)
    exact = to_dtype(precision) if precision else scale.dtype
    if (
        x.dtype == exact
        and not block_size
        and (uniform := known_uniform(x, dtype, scale, zero, axis))
    ):
        return x.apply(quant.QuantizeOp, uniform).apply(quant.StorageCastOp)
    exact = exact if kind_of(exact) == "f" and exact.itemsize > 1 else FLOAT32
    scaled = x.cast(exact) / _spread(scale, x, axis, block_size).cast(exact)
    offset = None if zero is None else _spread(zero, x, axis, block_size)
    return _store(scaled, offset, dtype, bool(saturate))


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    wide = FLOAT32 if kind_of(x.dtype) == "f" else INT32
    return x.cast(wide) if zero is None else x.cast(wide) - zero.cast(wide)


def packed_weight(
    x: Tensor, scale: Tensor, zero: Tensor | None, axis: int, size: int
) -> Tensor | None:
    """The floats of a constant that has a scale for each block, which stays packed."""
    codes, scales = known_value(x.value), known_value(scale.value)
    zeros = np.zeros((), np.int8) if zero is None else known_value(zero.value)
    if (
        codes is None
        or scales is None
        or zeros is None
        or not codes.size
        or kind_of(x.dtype) == "f"
    ):
        return None
    if (
        (bits := bit_width(x.dtype)) not in PACKED_CODES
        or scale.dtype.itemsize < 2
        or scale.rank != x.rank
    ):
        return None
    axis, shift = check_axis(axis, x.rank), np.uint8(-lowest(x.dtype))

    def by_rows(array: Array) -> Array:
        return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])

    codes, zeros = (
        by_rows(widen(x).view(np.uint8) + shift)
        for x in (codes, np.broadcast_to(zeros, scales.shape))
    )
    name = x.value.owner.weight if isinstance(x.value.owner, ConstantOp) else None
    packed = Tensor(x.builder, x.builder.emit(ConstantOp(pack(codes, bits), name)))
    real = PackedMatrix.of(packed, x.shape[axis], bits, size, by_rows(scales), zeros).floats(
        x.builder
    )
    return real.reshape([*x.shape[:axis], *x.shape[axis + 1 :], x.shape[axis]]).move_axis(-1, axis)


@operators.define("DequantizeLinear")
def dequantize_linear(
    node: Node,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    if not block_size and (uniform := known_uniform(x, x.dtype, scale, zero, axis)):
        real = as_quantized(x, uniform).apply(quant.DequantizeOp)
        return real.cast(to_dtype(output_dtype) if output_dtype else FLOAT32)
    if block_size and (real := packed_weight(x, scale, zero, axis, block_size)) is not None:
        return real.cast(to_dtype(output_dtype) if output_dtype else scale.dtype)
    steps = _centred(x, None if zero is None else _spread(zero, x, axis, block_size))
    real = steps.cast(FLOAT32) * _spread(scale, x, axis, block_size).cast(FLOAT32)
    return real.cast(to_dtype(output_dtype) if output_dtype else scale.dtype)


def _per_row(parameter: Tensor) -> Tensor:
    return parameter.unsqueeze(1) if parameter.rank == 1 and parameter.size > 1 else parameter


def _with_unit_scales(node: Node, a: Tensor, b: Tensor, *zeros: Tensor | None) -> list[Tensor]:
    """Both factors as quantized tensors of scale 1, so that later scales fold into the product."""
    one, pairs = node.constant(1, FLOAT32), zip((a, b), zeros, strict=True)
    types = [(x, known_uniform(x, x.dtype, one, zero, 0)) for x, zero in pairs]
    made = [as_quantized(x, uniform) for x, uniform in types if uniform is not None]
    return made if len(made) == 2 and known_value(b.value) is not None else []


@operators.define("MatMulInteger")
def matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    if min(a.rank, b.rank) > 1 and (pair := _with_unit_scales(node, a, b, a_zero, b_zero)):
        return (pair[0] @ pair[1]).apply(quant.StorageCastOp).cast(INT32)
    return _centred(a, None if a_zero is None else _per_row(a_zero)) @ _centred(b, b_zero)


@operators.define("ConvInteger")
def conv_integer(
    node: Node,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **geometry: Any,
) -> Tensor:
    if pair := _with_unit_scales(node, x, w, x_zero, w_zero):
        return conv(node, *pair, **geometry).apply(quant.StorageCastOp).cast(INT32)
    filter_zero = None if w_zero is None else per_channel(w_zero, w.rank + 1)
    return conv(node, _centred(x, x_zero), _centred(w, filter_zero), **geometry)


def _requantize(
    total: Tensor, x_scale: Tensor, w_scale: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    factor = x_scale.cast(FLOAT32) * w_scale.cast(FLOAT32) / scale.cast(FLOAT32)
    return _store(total.cast(FLOAT32) * factor, zero, zero.dtype)


@operators.define("QLinearMatMul")
def qlinear_matmul(node: Node, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    left = known_uniform(a, a.dtype, a_scale, a_zero, -2)
    right = known_uniform(b, b.dtype, b_scale, b_zero, -1)
    target = known_uniform(a, zero.dtype, scale, zero, a.rank)
    if left and right and target and left.axis is None and b.rank > 1 and a.rank > 1:
        product = as_quantized(a, left) @ as_quantized(b, right)
        return product.apply(quant.RescaleOp, target).apply(quant.StorageCastOp)
    total = matmul_integer(node, a, b, a_zero, b_zero)
    return _requantize(total, _per_row(a_scale), b_scale, scale, zero)


@operators.define("QLinearConv")
def qlinear_conv(node: Node, *inputs: Tensor, **geometry: Any) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    left = known_uniform(x, x.dtype, x_scale, x_zero, x.rank)
    right = known_uniform(w, w.dtype, w_scale, w_zero, 0)
    if left and right and (target := known_uniform(x, zero.dtype, scale, zero, x.rank)):
        total = conv(node, as_quantized(x, left), as_quantized(w, right), **geometry)
        if bias:
            uniform = uniform_of(total.value)
            total += as_quantized(
                per_channel(bias[0], x.rank).unsqueeze(0).cast(uniform.storage), uniform
            )
        return total.apply(quant.RescaleOp, target).apply(quant.StorageCastOp)
    total = conv_integer(node, x, w, x_zero, w_zero, **geometry)
    total = total + per_channel(bias[0], x.rank) if bias else total
    return _requantize(total, x_scale, per_channel(w_scale, x.rank), scale, zero)
