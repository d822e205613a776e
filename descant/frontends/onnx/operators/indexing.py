"""Gathers and scatters, and the operators whose size depends on data."""

from math import prod

import numpy as np

from descant.dialects.graph.sorting import ArgSortOp
from descant.dialects.quant.blocks import PackedMatrix
from descant.dialects.size import NonMaxSuppressionOp, NonZeroOp, UniqueOp
from descant.frontends.onnx.node import Node, Operators
from descant.ir.sizes import below, larger, may_equal
from descant.ir.tensor import Tensor, check_sizes, concat
from descant.ir.types import check_axis
from descant.support.arrays import INT64, kind_of, widen, working_type
from descant.support.errors import require

operators = Operators()

_COMBINERS = {"none": None, "add": "sum", "mul": "prod", "max": "max", "min": "min"}


def _checked(node: Node, indices: Tensor, size: int) -> Tensor:
    """The indices counted from the front. Looking them up is what checks their range."""
    return node.arange(size).gather(indices)


@operators.define("Gather")
def gather(node: Node, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    if (matrix := PackedMatrix.behind(x.value)) is not None and check_axis(axis, 2) == 0:
        return matrix.rows(indices).cast(x.dtype)
    return x.gather(indices, axis)


def _element_positions(node: Node, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis = check_axis(axis, x.rank)
    require(indices.rank == x.rank, "the indices must have the rank of the data")
    flat = _checked(node, indices, x.shape[axis]) * prod(x.shape[axis + 1 :])
    for other, count in enumerate(indices.shape):
        if other != axis:
            is_longer = below(x.shape[other], count)
            require(not is_longer, f"the indices are longer than the data's axis {other}")
            check_sizes(x.builder, "at_most", count, x.shape[other])
            flat += node.arange(count, other, x.rank) * prod(x.shape[other + 1 :])
    return flat


@operators.define("GatherElements")
def gather_elements(node: Node, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.reshape([x.size]).gather(_element_positions(node, x, indices, axis))


def _rows(node: Node, x: Tensor, indices: Tensor, batch_dims: int) -> tuple[Tensor, Tensor]:
    """The data with its indexed axes as one, and the row of each tuple of indices."""
    indexed = batch_dims + indices.shape[-1]
    require(indexed <= x.rank, "a tuple of indices is longer than the data's rank")
    for pair in zip(x.shape[:batch_dims], indices.shape, strict=False):
        require(may_equal(*pair), "the batch axes differ")
        check_sizes(x.builder, "equal", *pair)
    row = node.full(indices.shape[:-1], 0)
    for axis, size in enumerate(x.shape[:indexed]):
        if axis < batch_dims:
            row = row * size + node.arange(size, axis, row.rank)
        else:
            row = row * size + _checked(node, indices[..., axis - batch_dims], size)
    return x.reshape([prod(x.shape[:indexed]), *x.shape[indexed:]]), row


@operators.define("GatherND")
def gather_nd(node: Node, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    table, rows = _rows(node, x, indices, batch_dims)
    return table.gather(rows)


def _scatter(node: Node, table: Tensor, rows: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction != "mean":
        require(reduction in _COMBINERS, f"unknown reduction {reduction!r}")
        return table.scatter(rows, updates, _COMBINERS[reduction])
    wide = working_type(table.dtype) if kind_of(table.dtype) == "f" else INT64
    total = table.cast(wide).scatter(rows, updates.cast(wide), "sum")
    count = node.full(table.shape, 1, wide).scatter(rows, node.full(updates.shape, 1, wide), "sum")
    return ((total if wide != INT64 else total - total % count) / count).cast(table.dtype)


@operators.define("ScatterElements", "Scatter")
def scatter_elements(
    node: Node,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Tensor:
    positions = _element_positions(node, x, indices, axis)
    return _scatter(node, x.reshape([x.size]), positions, updates, reduction).reshape(x.shape)


@operators.define("ScatterND")
def scatter_nd(
    node: Node, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    return _scatter(node, *_rows(node, x, indices, 0), updates, reduction).reshape(x.shape)


@operators.define("TensorScatter")
def tensor_scatter(
    node: Node,
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    axis = check_axis(axis, cache.rank)
    places = node.arange(update.shape[axis], axis, cache.rank)
    if starts is not None:
        places += starts.reshape([-1] + [1] * (cache.rank - 1))
    places = places % cache.shape[axis] if mode == "circular" else places
    return scatter_elements(node, cache, places.broadcast(update.shape), update, axis=axis)


@operators.define("OneHot")
def one_hot(
    node: Node, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1
) -> Tensor:
    (count,), axis = node.sizes(depth.cast(INT64)), check_axis(axis, indices.rank + 1)
    chosen = indices.cast(INT64).unsqueeze(axis)
    chosen = (chosen < 0).select(chosen + count, chosen)
    return chosen.equal(node.arange(count, axis, chosen.rank)).select(values[1], values[0])


@operators.define("ReverseSequence")
def reverse_sequence(
    node: Node, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    ends = lengths.cast(INT64).reshape([-1 if axis == batch_axis else 1 for axis in range(x.rank)])
    steps = node.arange(x.shape[time_axis], time_axis, x.rank)
    sources = (steps < ends).select(ends - 1 - steps, steps)
    return gather_elements(node, x, sources.broadcast(x.shape), axis=time_axis)


@operators.define("NonZero")
def non_zero(node: Node, x: Tensor) -> Tensor:
    (flat,) = node.search(NonZeroOp, x)
    if node.values.can_compute(flat.value):
        return node.constant(np.argwhere(widen(node.value_of(x))).T, INT64)
    strides = [larger(prod(x.shape[axis + 1 :]), 1) for axis in range(x.rank)]
    lengths = [larger(size, 1) for size in x.shape]
    steps, sizes = (node.sizes_tensor(each).unsqueeze(1) for each in (strides, lengths))
    return flat / steps % sizes


@operators.define("Compress")
def compress(node: Node, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    (kept,) = node.search(NonZeroOp, condition)
    return x.reshape([x.size]).gather(kept) if axis is None else x.gather(kept, axis)


@operators.define("Unique")
def unique(
    node: Node, x: Tensor, *, axis: int | None = None, sorted: int = 1
) -> tuple[Tensor, ...]:
    x, axis = (x.reshape([x.size]), 0) if axis is None else (x, axis)
    first, inverse, counts = node.search(UniqueOp, x.move_axis(axis, 0))
    if not sorted:
        order = first.apply(ArgSortOp)
        lists = first.gather(order), order.apply(ArgSortOp).gather(inverse), counts.gather(order)
        first, inverse, counts = (
            node.constant(node.value_of(each)) if node.knows(each) else each for each in lists
        )
    return x.gather(first, axis), first, inverse, counts


@operators.define("NonMaxSuppression")
def non_max_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    if center_point_box:
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = concat([centres - halves, centres + halves], -1)
    given = zip((most, overlap, threshold), (0, np.float32(0), np.float32(-np.inf)), strict=True)
    scalars = (node.constant(default) if x is None else x.reshape([]) for x, default in given)
    return node.search(NonMaxSuppressionOp, boxes, scores, *scalars)[0]
