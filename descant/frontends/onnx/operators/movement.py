"""Constants, and operators that only rearrange elements."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import ceil, prod

import numpy as np

from descant.dialects.graph.base import broadcast_shapes
from descant.frontends.onnx.node import Ints, Labels, Node, Operators, Value
from descant.frontends.onnx.protos import to_dtype
from descant.frontends.onnx.unrolling import check_extent
from descant.ir.tensor import Tensor, concat
from descant.ir.types import check_axis
from descant.support.arrays import Array
from descant.support.errors import DescantError, require

operators = Operators()


@operators.define("Constant")
def constant(
    node: Node,
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    forms = [
        (value, None),
        (sparse_value, None),
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
    ]
    given = [(numbers, dtype) for numbers, dtype in forms if numbers is not None]
    require(len(given) == 1, "it must have exactly one value")
    return node.constant(*given[0])


@operators.define("Identity", tensors_only=False)
def identity(node: Node, x: Value) -> Value:
    return x


@operators.define("Reshape", tensors_only=False)
def reshape(
    node: Node, x: Tensor | Labels, shape: Tensor, *, allowzero: int = 0
) -> Tensor | Labels:
    if isinstance(x, Labels):
        return Labels(x.codes.reshape(node.ints(shape)), x.texts)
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


@operators.define("Shape")
def shape_of(node: Node, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return node.constant(x.shape[start:end], np.int64)


@operators.define("Size")
def size_of(node: Node, x: Tensor) -> Tensor:
    return node.constant(x.size, np.int64)


@operators.define("ConstantOfShape")
def constant_of_shape(node: Node, shape: Tensor, *, value: Array | None = None) -> Tensor:
    return node.full(tuple(node.ints(shape)), np.float32(0) if value is None else value)


@operators.define("Range")
def range_(
    node: Node, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1
) -> Tensor:
    first, last, step = map(node.number, (start, limit, delta))
    require(step, "the step cannot be 0")
    count = max(
        ceil((last - first) / step) if isinstance(step, float) else -((first - last) // step), 0
    )
    require(count < 2**31, f"it would have {count:,} elements")
    return node.constant(first + np.arange(count) * step, start.dtype)


@operators.define("EyeLike")
def eye_like(node: Node, x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    rows, columns = x.shape
    diagonal = (node.arange(rows, 0, 2) + k).equal(node.arange(columns, 1, 2))
    return diagonal.cast(x.dtype if dtype is None else to_dtype(dtype))


@operators.define("Trilu")
def trilu(node: Node, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    rows, columns = x.shape[-2:]
    offset = node.arange(columns, 1, 2) - node.arange(rows, 0, 2)
    diagonal = 0 if k is None else k.reshape([])
    return (offset >= diagonal if upper else offset <= diagonal).select(x, 0)


@operators.define("Tile")
def tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    pairs = list(zip(node.ints(repeats), x.shape, strict=True))
    copies = x.unsqueeze(range(0, 2 * x.rank, 2)).broadcast([n for pair in pairs for n in pair])
    return copies.reshape([count * size for count, size in pairs])


def cut(x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    length = x.shape[check_axis(axis, x.rank)]
    require(
        sum(sizes) == length and min(sizes, default=0) >= 0, f"{list(sizes)} do not make {length}"
    )
    ends = [0, *accumulate(sizes)]
    return [x.take_ranges({axis: range(start, end)}) for start, end in pairwise(ends)]


@operators.define("Split")
def split(
    node: Node, x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0
) -> tuple[Tensor, ...]:
    if split is not None and (sizes := node.ints(split)):
        return tuple(cut(x, sizes, axis))
    length, count = x.shape[check_axis(axis, x.rank)], num_outputs or len(node.outputs)
    check_extent(count)
    each = ceil(length / count)
    return tuple(cut(x, [min(each, max(length - n * each, 0)) for n in range(count)], axis))


@operators.define("Pad")
def pad(
    node: Node,
    x: Tensor,
    pads: Ints,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    amounts, chosen = node.ints(pads), x.axes(None if axes is None else node.ints(axes))
    require(len(amounts) == 2 * len(chosen), f"it takes {2 * len(chosen)} amounts of padding")
    before, after, crops = [0] * x.rank, [0] * x.rank, [slice(None)] * x.rank
    for axis, first, last in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        before[axis], after[axis] = max(first, 0), max(last, 0)
        crops[axis] = slice(max(-first, 0), min(last, 0) or None)
    # A negative amount crops. What is cropped is not copied into the padding.
    if mode == "constant":
        return x.pad(before, after, 0 if value is None else x.like(value).reshape([]))[*crops]
    x = x[*crops]
    if mode not in ("edge", "reflect", "wrap"):
        raise DescantError(f"{mode!r} is no mode of padding")
    for axis in chosen:
        x = x.pad_with_copies(axis, before[axis], after[axis], mode)
    return x


@operators.define("DepthToSpace")
def depth_to_space(node: Node, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, channels, height, width), b = x.shape, blocksize
    depth = channels // (b * b)
    if mode == "DCR":
        blocks = x.reshape([batch, b, b, depth, height, width]).transpose([0, 3, 4, 1, 5, 2])
    else:
        blocks = x.reshape([batch, depth, b, b, height, width]).transpose([0, 1, 4, 2, 5, 3])
    return blocks.reshape([batch, depth, height * b, width * b])


@operators.define("SpaceToDepth")
def space_to_depth(node: Node, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, channels, height, width), b = x.shape, blocksize
    blocks = x.reshape([batch, channels, height // b, b, width // b, b])
    blocks = blocks.transpose([0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4])
    return blocks.reshape([batch, channels * b * b, height // b, width // b])
