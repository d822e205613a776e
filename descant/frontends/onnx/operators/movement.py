"""Constants, and operators that only rearrange elements."""

from collections.abc import Sequence
from math import prod

import numpy as np

from descant.dialects.core.op import require
from descant.dialects.graph.base import broadcast_shapes
from descant.dialects.graph.tensor import Tensor, concat
from descant.frontends.onnx.node import Ints, Node, Operators
from descant.support.arrays import Array

operators = Operators()


@operators.define("Constant")
def constant(
    node: Node,
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    forms = [(value, None), (value_float, np.float32), (value_floats, np.float32)]
    forms += [(value_int, np.int64), (value_ints, np.int64)]
    given = [(numbers, dtype) for numbers, dtype in forms if numbers is not None]
    require(len(given) == 1, "it must have exactly one value")
    return node.constant(*given[0])


@operators.define("Identity")
def identity(node: Node, x: Tensor) -> Tensor:
    return x


@operators.define("Reshape")
def reshape(node: Node, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = node.ints(shape)
    if not allowzero:
        require(0 not in sizes[x.rank :], f"a 0 in {sizes} copies an axis that the input lacks")
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(sizes)


@operators.define("Flatten")
def flatten(node: Node, x: Tensor, *, axis: int = 1) -> Tensor:
    require(abs(axis) <= x.rank, f"there is no axis {axis} in a tensor of rank {x.rank}")
    return x.reshape([prod(x.shape[:axis]), prod(x.shape[axis:])])


@operators.define("Squeeze")
def squeeze(node: Node, x: Tensor, axes: Ints = ()) -> Tensor:
    return x.squeeze(node.ints(axes) or None)


@operators.define("Unsqueeze")
def unsqueeze(node: Node, x: Tensor, axes: Ints) -> Tensor:
    return x.unsqueeze(node.ints(axes))


@operators.define("Transpose")
def transpose(node: Node, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.transpose(perm)


@operators.define("Expand")
def expand(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return x.broadcast(broadcast_shapes(x.shape, tuple(node.ints(shape))))


@operators.define("Concat")
def concatenate(node: Node, *inputs: Tensor, axis: int) -> Tensor:
    return concat(inputs, axis)


@operators.define("Slice")
def slice_(
    node: Node,
    x: Tensor,
    starts: Ints,
    ends: Ints,
    axes: Ints | None = None,
    steps: Ints | None = None,
) -> Tensor:
    firsts, lasts = node.ints(starts), node.ints(ends)
    chosen = x.axes(range(len(firsts)) if axes is None else node.ints(axes))
    strides = [1] * len(firsts) if steps is None else node.ints(steps)
    require(len(firsts) == len(lasts) == len(chosen) == len(strides), "its lists differ in length")
    require(all(strides), "a step cannot be 0")
    ranges: dict[int, range] = {}
    for axis, start, end, step in zip(chosen, firsts, lasts, strides, strict=True):
        # Going backward, ONNX moves a start before the first element onto it; Python does not.
        size = x.shape[axis]
        ranges[axis] = range(size)[max(start, -size) : end : step]
    return x.take_ranges(ranges)
