"""Constants, and operators that only rearrange elements."""

from collections.abc import Sequence
from itertools import accumulate
from math import ceil, prod

import numpy as np

from descant.frontends.onnx.node import Ints, Labels, Node, Operators, Value
from descant.frontends.onnx.protos import to_dtype
from descant.frontends.onnx.unrolling import check_extent
from descant.ir.sizes import NeedsFixedSizes, Span, any_open, below, larger, may_equal, smaller
from descant.ir.tensor import Tensor, check_sizes, concat
from descant.ir.types import check_axis
from descant.support.arrays import FLOAT64, INT64, Array, kind_of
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
    value_string: str | None = None,
    value_strings: Sequence[str] | None = None,
) -> Tensor | Array:
    forms = [
        (value, None),
        (sparse_value, None),
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
        (value_string, object),
        (value_strings, object),
    ]
    given = [(numbers, dtype) for numbers, dtype in forms if numbers is not None]
    require(len(given) == 1, "it must have exactly one value")
    array = np.asarray(*given[0])
    return array if array.dtype == object else node.constant(array)


@operators.define("Identity", tensors_only=False)
def identity(node: Node, x: Value) -> Value:
    return x


def _spelt_out(node: Node, x: Tensor, shape: Tensor, allowzero: int) -> Tensor:
    """A shape that comes from data, with the sizes that its 0 and -1 stand for."""
    if not allowzero:
        own = [*x.shape, *[0] * shape.size][: shape.size]
        shape = shape.equal(0).select(node.sizes_tensor(own), shape)
    return shape.equal(-1).select(shape.like(x.size) / (-shape.prod()).maximum(1), shape)


@operators.define("Reshape", tensors_only=False)
def reshape(
    node: Node, x: Tensor | Labels, shape: Tensor, *, allowzero: int = 0
) -> Tensor | Labels:
    if isinstance(x, Labels):
        return Labels(x.codes.reshape(node.ints(shape)), x.texts)
    if not node.knows(shape):
        return x.reshape(node.sizes(_spelt_out(node, x, shape, allowzero)))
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
    own = [1] * (shape.size - x.rank) + [*x.shape]
    kept, stretched = own[: len(own) - shape.size], own[len(own) - shape.size :]
    if not node.knows(shape):
        shape = shape.equal(1).select(node.sizes_tensor(stretched), shape)
    pairs = zip(stretched, node.sizes(shape), strict=True)
    return x.broadcast([*kept, *(old if new == 1 else new for old, new in pairs)])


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
    count = starts.size if isinstance(starts, Tensor) else len(starts)
    chosen = x.axes(range(count) if axes is None else node.ints(axes))
    strides = [1] * count if steps is None else node.ints(steps)
    lengths = {
        count,
        len(chosen),
        len(strides),
        ends.size if isinstance(ends, Tensor) else len(ends),
    }
    require(len(lengths) == 1, "its lists differ in length")
    require(all(strides), "a step cannot be 0")
    spans: dict[int, Span] = {}
    for n, (axis, step) in enumerate(zip(chosen, strides, strict=True)):
        size = x.shape[axis]
        try:
            start, end = node.ints(starts)[n], node.ints(ends)[n]
            # Going backward, ONNX moves a start before the first element onto it; Python does not.
            start = larger(start, -size) if step < 0 and start < -1 else start
            spans[axis] = Span.of(size, slice(start, end, step))
        except NeedsFixedSizes:
            if not (
                node.values.is_general and isinstance(starts, Tensor) and isinstance(ends, Tensor)
            ):
                raise
            spans[axis] = _span_from_data(node, size, starts[n : n + 1], ends[n : n + 1], step)
    return x.take_ranges(spans)


def _span_from_data(node: Node, size: int, start: Tensor, end: Tensor, step: int) -> Span:
    # Clipped first, since adding to the numbers that stand for "to the end" would overflow.
    start, end = (x.cast(INT64).clip(-size - 1, size) for x in (start, end))
    start, end = ((x < 0).select(x + size, x) for x in (start, end))
    if step > 0:
        start, end = start.clip(0, size), end.clip(0, size)
    else:
        start, end = start.clip(0, size - 1), end.clip(-1, size - 1)
    distance = (end - start if step > 0 else start - end).maximum(0)
    count = distance.equal(0).select(0, (distance - 1) / min(abs(step), 2**62) + 1)
    first, length = node.sizes(concat([start.maximum(0), count], 0))
    return Span(first, length, step)


@operators.define("Shape")
def shape_of(node: Node, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return node.sizes_tensor(x.shape[start:end])


@operators.define("Size")
def size_of(node: Node, x: Tensor) -> Tensor:
    return node.sizes_tensor([x.size]).reshape([])


@operators.define("ConstantOfShape")
def constant_of_shape(node: Node, shape: Tensor, *, value: Array | None = None) -> Tensor:
    return node.full(tuple(node.sizes(shape)), np.float32(0) if value is None else value)


def _progression(node: Node, start: Tensor, delta: Tensor, count: int) -> Tensor:
    wide = FLOAT64 if kind_of(start.dtype) == "f" else INT64
    return (start.cast(wide) + node.arange(count).cast(wide) * delta.cast(wide)).cast(start.dtype)


@operators.define("Range")
def range_(
    node: Node, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1
) -> Tensor:
    start, limit, delta = (x.reshape([]) for x in (start, limit, delta))
    if not node.knows(start, limit, delta):
        wide = [x.cast(FLOAT64) for x in (start, limit, delta)]
        (count,) = node.sizes(((wide[1] - wide[0]) / wide[2]).ceil().maximum(0).cast(INT64))
        return _progression(node, start, delta, count)
    first, last, step = map(node.number, (start, limit, delta))
    require(step, "the step cannot be 0")
    if any_open((first, last, step)):
        return _progression(node, start, delta, larger(-((first - last) // int(step)), 0))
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
    pairs = list(zip(node.sizes(repeats), x.shape, strict=True))
    copies = x.unsqueeze(range(0, 2 * x.rank, 2)).broadcast([n for pair in pairs for n in pair])
    return copies.reshape([count * size for count, size in pairs])


def cut(x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    length = x.shape[check_axis(axis, x.rank)]
    is_whole = may_equal(sum(sizes), length) and not any(below(size, 0) for size in sizes)
    require(is_whole, f"{list(sizes)} do not make {length}")
    check_sizes(x.builder, "equal", sum(sizes), length)
    spans = map(Span, accumulate(sizes, initial=0), sizes)
    return [x.take_ranges({axis: span}) for span in spans]


@operators.define("Split")
def split(
    node: Node, x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0
) -> tuple[Tensor, ...]:
    if split is not None and (sizes := node.sizes(split)):
        return tuple(cut(x, sizes, axis))
    length, count = x.shape[check_axis(axis, x.rank)], num_outputs or len(node.outputs)
    check_extent(count)
    each = (length + count - 1) // count
    return tuple(cut(x, [smaller(each, larger(length - n * each, 0)) for n in range(count)], axis))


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
    if isinstance(pads, Tensor) and not node.knows(pads):
        added, cropped = node.sizes(pads.maximum(0)), node.sizes((-pads).maximum(0))
    else:
        added, cropped = ([larger(sign * n, 0) for n in node.ints(pads)] for sign in (1, -1))
    chosen = x.axes(None if axes is None else node.ints(axes))
    require(len(added) == 2 * len(chosen), f"it takes {2 * len(chosen)} amounts of padding")
    before, after = [0] * x.rank, [0] * x.rank
    for axis, first, last in zip(chosen, added, added[len(chosen) :], strict=False):
        before[axis], after[axis] = first, last

    def crop(y: Tensor) -> Tensor:
        ends = zip(chosen, cropped, cropped[len(chosen) :], strict=False)
        return y.take_ranges({n: Span(a, _left_of(y.shape[n], a + b)) for n, a, b in ends})

    # A negative amount crops. What is cropped is not copied into the padding.
    if mode == "constant":
        return crop(x.pad(before, after, 0 if value is None else x.like(value).reshape([])))
    x = crop(x)
    if mode not in ("edge", "reflect", "wrap"):
        raise DescantError(f"unknown mode {mode!r}")
    for axis in chosen:
        x = x.pad_with_copies(axis, before[axis], after[axis], mode)
    return x


def _left_of(size: int, cropped: int) -> int:
    return 0 if below(size, cropped) else size - cropped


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
