"""Folding arithmetic on tensors of sizes, with which exported models compute their shapes."""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from descant.ir.binding import symbols_of
from descant.ir.sizes import NeedsFixedSizes, is_open, larger, may_equal, smaller
from descant.ir.types import dtype_of, shape_of, size_of
from descant.support.arrays import INT32, INT64, Array

_MOST_SIZES = 64


def _equal(a: int, b: int) -> bool:
    if a != b and may_equal(a, b):
        raise NeedsFixedSizes(f"it must know whether {a} is {b}")
    return a == b


def _toward_zero(a: int, b: int) -> int:
    if b == 0 or a < 0 or b < 0:
        raise NeedsFixedSizes("only a division of natural numbers is a floor division")
    return a // b


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"graph.{x}": getattr(operator, x) for x in "add sub mul neg abs lt le gt ge".split()},
    "graph.div": _toward_zero,
    "graph.mod": lambda a, b: a - _toward_zero(a, b) * b,
    "graph.max": larger,
    "graph.min": smaller,
    "graph.eq": _equal,
    "graph.ne": lambda a, b: not _equal(a, b),
    "graph.select": lambda condition, a, b: a if condition else b,
}


def _objects(sizes: Any, shape: tuple[int, ...]) -> Array:
    return np.fromiter(sizes, object, prod(shape)).reshape(shape)


def known_sizes(value: SSAValue) -> Array | None:
    """The elements of a small tensor of integers, as an array of objects, if each is a size."""
    op: Any = value.owner
    if not isinstance(op, Operation):
        return None
    if op.name == "graph.cast" and dtype_of(value) in (INT32, INT64):
        is_open_source = getattr(op.operands[0].owner, "name", "") in ("size.values", "graph.cast")
        return known_sizes(op.operands[0]) if is_open_source else None
    if op.name == "size.values":
        return _objects(op.sizes.get_values(), shape_of(value))  # pyright: ignore[reportAttributeAccessIssue]
    if op.name == "graph.constant" and dtype_of(value).kind in "iub":
        return op.evaluate().astype(object) if size_of(value) <= _MOST_SIZES else None  # pyright: ignore[reportAttributeAccessIssue]
    return None


def folded_sizes(op: Any) -> Array | None:
    """The result of an op whose operands are all known sizes, some of them open."""
    if not any(getattr(x.owner, "name", "") in ("size.values", "graph.cast") for x in op.operands):
        return None
    operands: list[Any] = [*map(known_sizes, op.operands)]
    if any(x is None for x in operands) or len(op.results) != 1 or symbols_of(op):
        return None
    shape = shape_of(op.results[0])
    try:
        if op.name in _FUNCTIONS:
            columns = (np.broadcast_to(x, shape).flat for x in operands)
            return _objects(map(_FUNCTIONS[op.name], *columns), shape)
    except NeedsFixedSizes:
        return None
    if op.name in ("graph.reduce_prod", "graph.reduce_sum") and not shape:
        return _objects([(prod if op.name.endswith("prod") else sum)(operands[0].flat)], ())
    if op.name == "graph.gather" and not any(map(is_open, operands[1].flat)):
        return _moved(op, operands[:1], operands[1].astype(np.int64))
    is_small_move = getattr(op, "only_moves", bool)() and prod(shape) <= _MOST_SIZES
    return _moved(op, operands) if is_small_move else None


def _moved(op: Any, sources: list[Array], *rest: Array) -> Array:
    """Evaluate a data movement op on the positions of the sizes, and then look the sizes up."""
    sizes = [size for source in sources for size in source.flat]
    ends = np.cumsum([source.size for source in sources])
    numbers = (
        np.arange(n - x.size, n).reshape(x.shape) for n, x in zip(ends, sources, strict=True)
    )
    moved = np.asarray(op.evaluate(*numbers, *rest))
    return _objects((sizes[n] for n in moved.flat), moved.shape)
