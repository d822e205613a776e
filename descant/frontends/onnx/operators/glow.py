"""Glow's own operators, once `glow_nodes.py` has respelt them. Their images have channels last.

A quantized tensor is computed as the floats that it stands for, and is rounded after each node.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from descant.dialects import quant
from descant.dialects.dataflow import FUNCTIONS
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators import (
    activations,
    fused,
    indexing,
    linear_algebra,
    normalization,
    quantization,
    windows,
)
from descant.ir.quantized import FusedRows
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import FLOAT32, INT64
from descant.support.errors import require

DOMAIN = "glow"
operators = Operators(DOMAIN)

Shape = Sequence[int]
KINDS = {"float": "float32", "index32": "int32", "index64": "int64", "uindex8": "uint8"}
KINDS |= {name: name for name in ("float16", "bfloat16", "float64", "bool")}
QUANTIZED = {"i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32"}
FUSED_ROWS = {
    "ui8fused": (8, "f4"),
    "ui8fusedfp16": (8, "f2"),
    "ui4fused": (4, "f4"),
    "ui4fusedfp16": (4, "f2"),
}
_ACTIVATIONS = {"NONE": "", "RELU": "Relu", "CLIP": "Clip", "TANH": "Tanh", "SIGMOID": "Sigmoid"}
_ACTIVATIONS |= {"LEAKY_RELU": "LeakyRelu", "": ""}


def _define(names: str, function: Callable[..., Any]) -> None:
    """The function takes the node, the inputs, and the attributes that it needs.

    Each node gives the `shape` and `kind` of its first result, which is then checked.
    """

    @operators.define(*names.split())
    def _(node: Node, *inputs: Tensor, **attributes: Any) -> Any:
        made = function(node, *inputs, **attributes)
        first, *rest = made if isinstance(made, tuple) else (made,)
        shape = tuple(attributes.get("shape", first.shape))
        plain = [[size for size in each if size != 1] for each in (first.shape, shape)]
        require(
            plain[0] == plain[1], f"it computes the shape {[*first.shape]}, but declares {[*shape]}"
        )
        return first.reshape(shape).cast(KINDS.get(attributes.get("kind", ""), first.dtype)), *rest


def _glow(names: str) -> Callable[[Callable[..., Any]], None]:
    return lambda function: _define(names, function)


_RENAMED = {"Fmod": "rem", "CmpEQ": "eq", "CmpNEQ": "ne", "CmpLT": "lt", "CmpLTE": "le"}
_RENAMED |= {f"Bitwise{name}": name.lower() for name in ("And", "Or", "Xor", "Not")}
_SAME = """Add Sub Mul Div Max Min Pow And Or Xor Not Neg Abs Floor Ceil Round Sqrt Sin Cos Log Exp
    Acos Asin Atan Erf Sigmoid Tanh Select"""
for _name, _function in ({name: name.lower() for name in _SAME.split()} | _RENAMED).items():
    _define(_name, lambda _, x, *rest, op=FUNCTIONS[_function], **__: x.apply(op, *rest))

_FORMULAS: dict[str, Callable[..., Any]] = {
    "ConvertTo Quantize Dequantize RescaleQuantized Regression": lambda _, x, *__, **___: x,
    "Relu": lambda _, x, **__: x.relu(),
    "Gelu": lambda node, x, **_: fused.fast_gelu(node, x),
    "Swish": lambda _, x, **__: x * x.sigmoid(),
    "HardSwish": lambda node, x, **_: fused.activated(node, x, "HardSwish"),
    "SoftPlus": lambda node, x, **_: activations.softplus(node, x),
    "LeakyRelu": lambda node, x, alpha, **_: activations.leaky_relu(node, x, alpha),
    "PRelu": lambda node, x, slope, **_: activations.leaky_relu(node, x, slope),
    "Clip": lambda _, x, min, max, **__: x.clip(min, max),
    "Sign": lambda _, x, **__: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype),
    "Truncate": lambda _, x, **__: (x < 0).select(x.ceil(), x.floor()),
    "Rsqrt": lambda _, x, **__: 1 / x.sqrt(),
    "Reciprocal": lambda _, x, **__: 1 / x,
    "IsNaN": lambda _, x, **__: x.not_equal(x),
    "ReplaceNaN": lambda _, x, value, **__: x.not_equal(x).select(value, x),
    "Splat": lambda node, value, shape, **_: node.full(shape, value, FLOAT32),
    "Touch": lambda node, shape, **_: node.full(shape, 0, FLOAT32),
    "SoftMax": lambda _, x, selected, **__: x.softmax(),
    "LogSoftMax": lambda _, x, selected, **__: x.log_softmax(),
    "MatMul BatchMatMul": lambda _, a, b, **__: a @ b,
    "FullyConnected": lambda _, x, w, b, **__: x.reshape([x.shape[0], -1]) @ w + b.cast(x.dtype),
    "BatchedAdd": lambda _, x, y, **__: x + y.cast(x.dtype),
    "BatchedMul": lambda _, x, y, **__: x * y,
    "BatchedReduceAdd": lambda _, x, axis, **__: x.sum(axis),
    "BatchedReduceSumSquare": lambda _, x, axis, **__: x.square().sum(axis),
    "BatchedReduceProd": lambda _, x, axis, **__: x.prod(axis),
    "BatchedReduceMean": lambda _, x, axes, **__: x.mean(axes),
    "BatchedReduceMin": lambda _, x, axes, **__: x.min(axes),
    "BatchedReduceMax": lambda _, x, axes, **__: x.max(axes),
    "ArgMax": lambda _, x, axis, **__: x.argmax(axis),
    "ArgMin": lambda _, x, axis, **__: x.argmin(axis),
    "TopK": lambda _, x, k, **__: x.top_k(k),
    "Reshape": lambda _, x, dims, **__: x.reshape(dims),
    "Transpose": lambda _, x, shuffle, **__: x.transpose(shuffle),
    "Flip": lambda _, x, axis, **__: x.flip(axis),
    "Concat": lambda _, *xs, dim, **__: concat(xs, dim),
    "Tile": lambda _, x, count, axis, **__: concat([x] * count, axis),
    "Gather": lambda _, x, at, batch_dims, **__: x.gather(at, batch_dims),
    "Embedding": lambda _, x, at, pad_idx, **__: (
        at.equal(pad_idx).unsqueeze(-1).select(0, x.gather(at))
    ),
    "GatherND": lambda node, x, at, batch_dims, **_: indexing.gather_nd(
        node, x, at, batch_dims=batch_dims
    ),
    "GatherElements": lambda node, x, at, dim, **_: indexing.gather_elements(node, x, at, axis=dim),
    "LayerNormalization": lambda _, x, scale, bias, epsilon, **__: (
        x.standardize(-scale.rank, epsilon) * scale + bias
    ),
}
for _names, _function in _FORMULAS.items():
    _define(_names, _function)


@_glow("Gemm")
def _(
    node: Node,
    *inputs: Tensor,
    alpha: float,
    beta: float,
    transpose_a: int,
    transpose_b: int,
    **_: Any,
) -> Tensor:
    return linear_algebra.gemm(
        node, *inputs, alpha=alpha, beta=beta, trans_a=transpose_a, trans_b=transpose_b
    )


def _channels_first(layer: Callable[..., Tensor], *images: Tensor, layout: str | int) -> Tensor:
    """A convolution names its layout, and a pool gives its number."""
    if layout in ("NCHW", "NCTHW", 1, 3):
        return layer(*images)
    return layer(*(x.move_axis(-1, 1) for x in images)).move_axis(1, -1)


@_glow("Convolution")
def _(
    node: Node,
    x: Tensor,
    filters: Tensor,
    bias: Tensor,
    *,
    strides: Shape,
    pads: Shape,
    group: int,
    dilation: Shape | int = 1,
    layout: str | int = "NHWC",
    fused_activation: str = "",
    fused_activation_args: Sequence[float] = (),
    **_: Any,
) -> Tensor:
    def layer(x: Tensor, filters: Tensor) -> Tensor:
        return x.conv(filters, strides, pads, dilation, group) + bias.cast(x.dtype)[:, None, None]

    result = _channels_first(layer, x, filters, layout=layout)
    return fused.activated(node, result, _ACTIVATIONS[fused_activation], *fused_activation_args)


@_glow("ConvTranspose")
def _(
    node: Node,
    x: Tensor,
    filters: Tensor,
    bias: Tensor,
    *,
    strides: Shape,
    pads: Shape,
    group: int,
    dilation: Shape,
    **_: Any,
) -> Tensor:
    inputs = x.move_axis(-1, 1), filters.transpose([3, 0, 1, 2]), bias
    return windows.conv_transpose(
        node, *inputs, strides=strides, pads=pads, group=group, dilations=dilation
    ).move_axis(1, -1)


@_glow("MaxPool")
def _(
    node: Node,
    x: Tensor,
    *,
    kernels: Shape,
    strides: Shape,
    pads: Shape,
    layout: str | int = "NHWC",
    **_: Any,
) -> Tensor:
    return _channels_first(lambda x: x.max_pool(kernels, strides, pads), x, layout=layout)


@_glow("AvgPool")
def _(
    node: Node,
    x: Tensor,
    *,
    kernels: Shape,
    strides: Shape,
    pads: Shape,
    layout: str | int = "NHWC",
    count_include_pads: int = 1,
    **_: Any,
) -> Tensor:
    geometry = {"kernel_shape": kernels, "strides": strides, "pads": pads}
    return _channels_first(
        lambda x: windows.average_pool(
            node, x, ceil_mode=0, count_include_pad=count_include_pads, **geometry
        ),
        x,
        layout=layout,
    )


@_glow("AdaptiveAvgPool")
def _(node: Node, x: Tensor, *, shape: Shape, **_: Any) -> Tensor:
    for axis in 1, 2:
        places, edges = (
            np.arange(x.shape[axis])[:, None],
            np.arange(shape[axis] + 1) * x.shape[axis],
        )
        is_inside = (places >= edges[:-1] // shape[axis]) & (places < -(-edges[1:] // shape[axis]))
        x = (x.move_axis(axis, -1) @ x.like(is_inside / is_inside.sum(0))).move_axis(-1, axis)
    return x


@_glow("BatchNormalization")
def _(
    node: Node, x: Tensor, *vectors: Tensor, channel_idx: int, epsilon: float, **_: Any
) -> Tensor:
    scale, bias, mean, variance = (each.cast(x.dtype) for each in vectors)
    return (
        x.move_axis(channel_idx, 1)
        .batch_norm(scale, bias, mean, variance, epsilon)
        .move_axis(1, channel_idx)
    )


@_glow("LocalResponseNormalization")
def _(
    node: Node, x: Tensor, *, half_window_size: int, alpha: float, beta: float, k: float, **_: Any
) -> Tensor:
    size = 2 * half_window_size + 1
    return normalization.lrn(
        node, x.move_axis(-1, 1), size=size, alpha=alpha, beta=beta, bias=k
    ).move_axis(1, -1)


@_glow("Slice")
def _(node: Node, x: Tensor, *, start: Shape, shape: Shape, **_: Any) -> Tensor:
    return x[tuple(slice(first, first + size) for first, size in zip(start, shape, strict=True))]


@_glow("InsertTensor")
def _(
    node: Node, big: Tensor, small: Tensor, *, start: Shape, count: int, axis: int, **_: Any
) -> Tensor:
    part = concat([small] * count, axis)
    after = np.subtract(big.shape, part.shape) - start
    is_new = node.full(part.shape, True).pad(start, after.tolist(), False)
    return is_new.select(part.pad(start, after.tolist()), big)


@_glow("Pad")
def _(node: Node, x: Tensor, *, pads: Shape, value: float, mode: int, **_: Any) -> Tensor:
    require(mode == 0, "only padding with a constant is supported")
    return x.pad(pads[: x.rank], pads[x.rank :], value)


@_glow("Broadcast")
def _(node: Node, x: Tensor, *, axis: int, target_dim: Shape, **_: Any) -> Tensor:
    return x.reshape([*x.shape, *[1] * (len(target_dim) - axis - x.rank)]).broadcast(target_dim)


@_glow("CumSum")
def _(node: Node, x: Tensor, *, exclusive: int, reverse: int, dim: int = 0, **_: Any) -> Tensor:
    sums = x.flip(dim).cumsum(dim).flip(dim) if reverse else x.cumsum(dim)
    return sums - x if exclusive else sums


@_glow("ScatterData")
def _(node: Node, *inputs: Tensor, cumulative: int = 0, **_: Any) -> Tensor:
    return indexing.scatter_nd(node, *inputs, reduction="add" if cumulative else "none")


@_glow("BatchedPairwiseDotProduct")
def _(node: Node, *inputs: Tensor, **_: Any) -> Tensor:
    rows, (later, earlier) = (
        concat([x.unsqueeze(1) for x in inputs], 1),
        np.tril_indices(len(inputs), -1),
    )
    return (
        (rows @ rows.move_axis(1, 2))
        .reshape([rows.shape[0], -1])
        .gather(later * len(inputs) + earlier, 1)
    )


@_glow("SparseLengthsSum FusedRowwiseQuantizedSparseLengthsSum")
def _(
    node: Node, table: Tensor, indices: Tensor, lengths: Tensor, *, kind: str = "float", **_: Any
) -> Tensor:
    return table.sparse_lengths_sum(indices, lengths, node.constant(1, KINDS.get(kind, FLOAT32)))


@_glow("SparseLengthsWeightedSum FusedRowwiseQuantizedSparseLengthsWeightedSum")
def _(
    node: Node, table: Tensor, weights: Tensor, indices: Tensor, lengths: Tensor, **_: Any
) -> Tensor:
    return table.sparse_lengths_sum(indices, lengths, weights)


@_glow("EmbeddingBag EmbeddingBagByteRowwiseOffsets")
def _(
    node: Node,
    table: Tensor,
    weights: Tensor,
    indices: Tensor,
    offsets: Tensor,
    *,
    has_end_offset: int,
    **_: Any,
) -> Tensor:
    ends = (
        offsets.cast(INT64) if has_end_offset else offsets.cast(INT64).pad([0], [1], indices.size)
    )
    return table.sparse_lengths_sum(indices, ends[1:] - ends[:-1], weights)


@operators.define("ToFloats")
def to_floats(node: Node, x: Tensor, *, kind: str, scale: float = 1, offset: int = 0) -> Tensor:
    if kind in FUSED_ROWS:
        bits, tail = FUSED_ROWS[kind]
        return x.apply(quant.StorageCastOp, FusedRows(bits, np.dtype(tail)))
    return quantization.dequantize_linear(node, x, node.constant(scale, FLOAT32), x.like(offset))


@operators.define("ToIntegers")
def to_integers(node: Node, x: Tensor, *, kind: str, scale: float, offset: int) -> Tensor:
    numbers = node.constant(scale, FLOAT32), node.constant(offset, QUANTIZED[kind])
    return quantization.quantize_linear(node, x.cast(FLOAT32), *numbers)
