"""Gathers and scatters, and the operators whose size depends on data."""

from math import prod

import numpy as np

from descant.frontends.onnx.node import Node, Operators
from descant.ir.tensor import Tensor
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
    return x.gather(indices, axis)


def _element_positions(node: Node, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis = check_axis(axis, x.rank)
    require(indices.rank == x.rank, "the indices must have the rank of the data")
    flat = _checked(node, indices, x.shape[axis]) * prod(x.shape[axis + 1 :])
    for other, count in enumerate(indices.shape):
        if other != axis:
            require(count <= x.shape[other], f"the indices are longer than the data's axis {other}")
            flat += node.arange(count, other, x.rank) * prod(x.shape[other + 1 :])
    return flat


@operators.define("GatherElements")
def gather_elements(node: Node, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.reshape([x.size]).gather(_element_positions(node, x, indices, axis))


def _rows(node: Node, x: Tensor, indices: Tensor, batch_dims: int) -> tuple[Tensor, Tensor]:
    """The data with its indexed axes as one, and the row of each tuple of indices."""
    indexed = batch_dims + indices.shape[-1]
    require(indexed <= x.rank, "a tuple of indices is longer than the data's rank")
    require(x.shape[:batch_dims] == indices.shape[:batch_dims], "the batch axes differ")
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
        require(reduction in _COMBINERS, f"{reduction!r} is no reduction")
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
    count, axis = int(node.number(depth)), check_axis(axis, indices.rank + 1)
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
    return node.constant(np.argwhere(widen(node.value_of(x))).T, INT64)


@operators.define("Compress")
def compress(node: Node, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    kept = np.flatnonzero(node.value_of(condition))
    return x.reshape([x.size]).gather(kept) if axis is None else x.gather(kept, axis)


@operators.define("Unique")
def unique(
    node: Node, x: Tensor, *, axis: int | None = None, sorted: int = 1
) -> tuple[Tensor, ...]:
    x, axis = (x.reshape([x.size]), 0) if axis is None else (x, axis)
    _, first, inverse, counts = np.unique(widen(node.value_of(x)), True, True, True, axis)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    lists = first[order], np.argsort(order)[inverse.reshape(-1)], counts[order]
    return x.gather(first[order], axis), *(node.constant(each, INT64) for each in lists)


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
    limit, allowed = (0 if x is None else node.number(x) for x in (most, overlap))
    least = -np.inf if threshold is None else node.number(threshold)
    first, second = np.split(node.value_of(boxes), 2, axis=-1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    areas, chosen = (high - low).prod(-1), list[tuple[int, int, int]]()
    for batch, category in np.ndindex(scores.shape[:2]):
        score = node.value_of(scores)[batch, category]
        left = np.argsort(-score, kind="stable")
        left, count = left[score[left] > least], 0
        while left.size and count < limit:
            best, left, count = left[0], left[1:], count + 1
            chosen.append((batch, category, best))
            sides = np.minimum(high[batch, left], high[batch, best])
            sides -= np.maximum(low[batch, left], low[batch, best])
            shared = sides.clip(0).prod(-1)
            with np.errstate(all="ignore"):
                left = left[
                    ~(shared / (areas[batch, left] + areas[batch, best] - shared) > allowed)
                ]
    return node.constant(np.reshape(chosen, (-1, 3)), INT64)
