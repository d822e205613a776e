"""Normalisations."""

from math import prod

from descant.dialects.graph.layers import BatchNormOp, per_channel
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.protos import to_dtype
from descant.ir.tensor import Tensor
from descant.ir.types import check_axis
from descant.support.arrays import working_type
from descant.support.errors import require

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
    vectors = [each.reshape(-1) for each in (scale, bias, mean, variance)]
    # Before opset 9, each element of a sample may be a channel of its own.
    data = x if spatial and x.rank > 1 else x.reshape([x.shape[0], prod(x.shape[1:])])
    result = data.apply(BatchNormOp, *vectors, epsilon, momentum, bool(training_mode))
    batch = BatchNormOp.statistics(data) if training_mode else ()
    pairs = zip((mean, variance), batch, strict=False)
    return result.reshape(x.shape), *(BatchNormOp.moved_towards(*pair, momentum) for pair in pairs)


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
    norm = norm.equal(0).select(1, norm)
    return (wide / (norm if p == 1 else norm.sqrt())).cast(x.dtype)


@operators.define("LRN")
def lrn(
    node: Node, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    wide = x.cast(working_type(x.dtype))
    squares = wide.square().reshape([x.shape[0], 1, x.shape[1], -1])
    sums = squares.windows([size, 1], pads=[(size - 1) // 2, 0, size // 2, 0]).sum([-2, -1])
    return (wide / (sums.reshape(x.shape) * (alpha / size) + bias) ** beta).cast(x.dtype)
