"""The layers that onnxruntime's optimiser fuses, apart from attention."""

from collections.abc import Sequence
from math import pi, prod, sqrt
from typing import Any

from descant.frontends.onnx.node import Node, Operator, Operators
from descant.frontends.onnx.operators import activations, linear_algebra, normalization, windows
from descant.ir.tensor import Tensor
from descant.ir.types import check_axis
from descant.support.arrays import FLOAT32, working_type
from descant.support.errors import DescantError, require

operators = Operators("com.microsoft")


def _plus(x: Tensor, *terms: Tensor | None) -> Tensor:
    return sum((term for term in terms if term is not None), x)


@operators.define("Gelu", "BiasGelu")
def gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    x = _plus(x, bias)
    return x * 0.5 * ((x * sqrt(0.5)).erf() + 1)


@operators.define("FastGelu")
def fast_gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    x = _plus(x, bias)
    return x * 0.5 * ((x * (x.square() * 0.044715 + 1) * sqrt(2 / pi)).tanh() + 1)


@operators.define("QuickGelu")
def quick_gelu(node: Node, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x * (x * alpha).sigmoid()


@operators.define("BiasSplitGelu")
def bias_split_gelu(node: Node, x: Tensor, bias: Tensor) -> Tensor:
    x, half = x + bias, x.shape[-1] // 2
    return x[..., :half] * gelu(node, x[..., half:])


@operators.define("BiasAdd")
def bias_add(node: Node, x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return x + bias + skip


@operators.define("SkipLayerNormalization")
def skip_layer_normalization(
    node: Node,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor | None, ...]:
    total = _plus(x, bias, skip)
    made = normalization.layer_normalization(node, total, gamma, beta, epsilon=epsilon)
    return *made, *[None] * (3 - len(made)), total


def rms_normalization(
    node: Node,
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor]:
    wide, axes = x.cast(working_type(x.dtype)), range(check_axis(axis, x.rank), x.rank)
    inverse = 1 / (wide.square().mean(axes, keepdims=True) + epsilon).sqrt()
    return (wide * inverse).cast(scale.dtype) * scale, inverse.cast(FLOAT32)


# onnxruntime puts this one in ONNX's own domain.
operators["SimplifiedLayerNormalization"] = Operator(rms_normalization)


@operators.define("SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    node: Node,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = _plus(x, bias, skip)
    result, inverse = rms_normalization(node, total, gamma, epsilon=epsilon)
    return result, inverse * 0, inverse, total


@operators.define("GroupNorm")
def group_norm(
    node: Node,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    first = (x.move_axis(-1, 1) if channels_last else x).cast(gamma.dtype)
    y = normalization.group_normalization(
        node, first, gamma, beta, num_groups=groups, epsilon=epsilon
    )
    y = (y * y.sigmoid() if activation else y).cast(x.dtype)
    return y.move_axis(1, -1) if channels_last else y


@operators.define("BiasSoftmax")
def bias_softmax(
    node: Node, x: Tensor, bias: Tensor, *, is_inner_broadcast: int, axis: int = 1
) -> Tensor:
    """The bias has fewer rows. Either each is repeated, or the whole is."""
    width = prod(x.shape[check_axis(axis, x.rank) :])
    count = bias.size // width
    if is_inner_broadcast:
        return (
            (x.reshape([count, -1, width]) + bias.reshape([count, 1, width]))
            .softmax()
            .reshape(x.shape)
        )
    return (x.reshape([-1, count, width]) + bias.reshape([count, width])).softmax().reshape(x.shape)


@operators.define("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    node: Node,
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Tensor:
    def arranged(x: Tensor, has_batch_inside: int, is_transposed: int) -> Tensor:
        x = x.move_axis(0, -2) if has_batch_inside else x
        return x.move_axis(-1, -2) if is_transposed and x.rank > 1 else x

    return (arranged(a, trans_batch_a, trans_a) @ arranged(b, trans_batch_b, trans_b)) * alpha


def activated(node: Node, x: Tensor, name: str, *numbers: float) -> Tensor:
    """Apply the named ONNX activation. `numbers` are its attributes, in order."""
    match name:
        case "":
            return x
        case "Relu" | "Tanh" | "Sigmoid":
            return getattr(x, name.lower())()
        case "Clip":
            return x.clip(*numbers[:2])
        case "HardSwish":
            return x * activations.hard_sigmoid(node, x, alpha=1 / 6)
        case "LeakyRelu" | "Elu" | "ThresholdedRelu":
            return activations.operators[name].function(node, x, alpha=numbers[0])
        case "HardSigmoid":
            return activations.hard_sigmoid(node, x, alpha=numbers[0], beta=numbers[1])
        case "Selu":
            return activations.selu(node, x, alpha=numbers[0], gamma=numbers[2])
        case "Softplus" | "Softsign":
            return activations.operators[name].function(node, x)
        case _:
            raise DescantError(f"the activation {name!r} is not supported")


@operators.define("FusedGemm")
def fused_gemm(
    node: Node,
    *inputs: Tensor,
    activation: str = "",
    activation_alpha: float = 0,
    activation_beta: float = 0,
    activation_gamma: float = 0,
    **options: Any,
) -> Tensor:
    product = linear_algebra.gemm(node, *inputs, **options)
    return activated(node, product, activation, activation_alpha, activation_beta, activation_gamma)


@operators.define("FusedConv")
def fused_conv(
    node: Node,
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    skip: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **options: Any,
) -> Tensor:
    total = _plus(windows.conv(node, x, filters, bias, **options), skip)
    return activated(node, total, activation, *activation_params)


@operators.define("NhwcConv")
def nhwc_conv(
    node: Node, x: Tensor, filters: Tensor, bias: Tensor | None = None, **options: Any
) -> Tensor:
    require(x.rank == filters.rank, "its input and its filters differ in rank")
    return windows.conv(
        node, x.move_axis(-1, 1), filters.move_axis(-1, 1), bias, **options
    ).move_axis(1, -1)
