"""Normalisations."""

from descant.dialects.core.op import require
from descant.dialects.graph.base import check_axis
from descant.dialects.graph.tensor import Tensor
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators.windows import per_channel
from descant.frontends.onnx.protos import to_dtype
from descant.support.arrays import working_type

operators = Operators()


@operators.define("BatchNormalization")
def batch_normalization(
    node: Node,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    wide = x.cast(working_type(x.dtype))
    gain, shift, centre, spread = (each.cast(wide.dtype) for each in (scale, bias, mean, variance))
    running: list[Tensor] = []

    def shaped(vector: Tensor) -> Tensor:
        return per_channel(vector, x.rank) if spatial else vector

    if training_mode:
        axes, old = [0, *range(2, x.rank)], (centre, spread)
        centre = wide.mean(axes)
        spread = (wide - shaped(centre)).square().mean(axes)
        pairs = zip(old, (centre, spread), strict=True)
        running = [(a * momentum + b * (1 - momentum)).cast(mean.dtype) for a, b in pairs]
    factor = gain / (spread + epsilon).sqrt()
    return ((wide - shaped(centre)) * shaped(factor) + shaped(shift)).cast(x.dtype), *running


@operators.define("LayerNormalization")
def layer_normalization(
    node: Node,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, ...]:
    result = x.standardize(axis, epsilon) * scale
    result = result if bias is None else result + bias
    if not node.wants(1):
        return (result,)
    wide, axes = x.cast(to_dtype(stash_type)), range(check_axis(axis, x.rank), x.rank)
    mean = wide.mean(axes, keepdims=True)
    return result, mean, 1 / ((wide - mean).square().mean(axes, keepdims=True) + epsilon).sqrt()


@operators.define("InstanceNormalization")
def instance_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return x.standardize(2, epsilon) * per_channel(scale, x.rank) + per_channel(bias, x.rank)


@operators.define("GroupNormalization")
def group_normalization(
    node: Node,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    require(x.shape[1] % num_groups == 0, f"{x.shape[1]} channels are not {num_groups} groups")
    groups = x.reshape([x.shape[0], num_groups, -1]).standardize(2, epsilon)
    # Before opset 21, the scale and bias are for each group rather than each channel.
    scaled = groups.reshape([x.shape[0], scale.size, -1]) * per_channel(scale, 3)
    return (scaled + per_channel(bias, 3)).reshape(x.shape)


@operators.define("LpNormalization")
def lp_normalization(node: Node, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    require(p in (1, 2), "p must be 1 or 2")
    wide = x.cast(working_type(x.dtype))
    norm = (abs(wide) if p == 1 else wide.square()).sum(axis, keepdims=True)
    return (wide / norm.equal(0).select(1, norm if p == 1 else norm.sqrt())).cast(x.dtype)


@operators.define("LRN")
def lrn(
    node: Node, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    wide = x.cast(working_type(x.dtype))
    squares = wide.square().reshape([x.shape[0], 1, x.shape[1], -1])
    sums = squares.windows([size, 1], pads=[(size - 1) // 2, 0, size // 2, 0]).sum([-2, -1])
    return (wide / (sums.reshape(x.shape) * (alpha / size) + bias) ** beta).cast(x.dtype)
