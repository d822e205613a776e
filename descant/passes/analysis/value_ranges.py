"""Interval arithmetic, and with it bounds on the numbers that a value can hold."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, isnan, prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects import graph, quant
from descant.dialects.dataflow import MapOp, ReduceOp, ReshapeOp, WriteOp
from descant.ir.constants import known_value
from descant.ir.sizes import any_open, is_open
from descant.ir.types import dtype_of, uniform_of
from descant.support.arrays import (
    FLOAT64,
    Array,
    DType,
    highest,
    kind_of,
    lowest,
    widen,
    without_repeats,
)


@dataclass(frozen=True, eq=False)
class Interval:
    """Inclusive bounds: Python integers for a whole tensor, or arrays with one for each element."""

    low: Any
    high: Any

    @staticmethod
    def around(array: Array) -> Interval:
        compact = widen(without_repeats(array))
        return Interval(int(compact.min()), int(compact.max()))

    @property
    def magnitude(self) -> float:
        """The greatest distance from zero."""
        return max(
            x if isinstance(x, int) else float(x.max(initial=0)) for x in (-self.low, self.high)
        )

    def lies_within(self, other: Interval) -> bool:
        return bool(np.all(other.low <= self.low) and np.all(self.high <= other.high))

    def __add__(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def __sub__(self, other: Interval) -> Interval:
        return Interval(self.low - other.high, self.high - other.low)

    def __mul__(self, other: Interval) -> Interval:
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        if isinstance(ends[0], int):
            return Interval(min(ends), max(ends))
        return Interval(np.min(ends, 0), np.max(ends, 0))


@dataclass(frozen=True)
class Bounds:
    """What is proved of every element of a tensor, NaN aside. A float's ends may be infinite."""

    low: float
    high: float
    is_whole: bool

    @staticmethod
    def of_type(dtype: DType) -> Bounds:
        if kind_of(dtype) == "f":
            return Bounds(-inf, inf, is_whole=False)
        return Bounds(int(lowest(dtype)), int(highest(dtype)), is_whole=True)

    @staticmethod
    def around(array: Array) -> Bounds:
        compact = widen(without_repeats(array))
        if compact.dtype.kind != "f":
            return Bounds(int(compact.min()), int(compact.max()), is_whole=True)
        if not np.isfinite(compact).all():
            return Bounds.of_type(compact.dtype)
        return Bounds(compact.min().item(), compact.max().item(), not (compact % 1).any())

    def lies_within(self, other: Bounds) -> bool:
        is_inside = other.low <= self.low and self.high <= other.high
        return is_inside and (self.is_whole or not other.is_whole)


_MONOTONIC: dict[str | None, Callable[[Any, Any], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "max": max,
    "min": min,
}
"""The functions whose extremes are at the ends of their operands' ranges."""


def bounds_of(value: SSAValue, depth: int = 8) -> Bounds:
    """Bounds on plain numbers, from the last `depth` ops of `dataflow` that made them."""
    op, dtype = value.owner, dtype_of(value)
    anything = Bounds.of_type(dtype)
    if (array := known_value(value)) is not None and array.size:
        return Bounds.around(array)
    if not depth or not isinstance(op, MapOp | ReduceOp | WriteOp | ReshapeOp):
        return anything
    if isinstance(op, ReduceOp) and op.combiner.data in ("argmax", "argmin"):
        return anything if any_open(op.over) else Bounds(0, prod(op.over) - 1, is_whole=True)
    sources = [op.input] if isinstance(op, ReshapeOp) else [read.tensor for read in op.reads]
    if kind_of(dtype) != "f" and any(kind_of(dtype_of(source)) == "f" for source in sources):
        return anything
    function = op.function if isinstance(op, MapOp) else None
    # Python's arithmetic rounds as float64 does, and not as the narrower floats do.
    is_modelled = dtype == FLOAT64 or kind_of(dtype) in "iu" or function in ("max", "min")
    if not (op.only_moves() or (function and is_modelled)):
        return anything
    found = _after(function, [bounds_of(source, depth - 1) for source in sources], dtype)
    if found is not None and dtype == FLOAT64:
        return Bounds(float(found.low), float(found.high), found.is_whole)
    # What does not fit its type wraps around.
    return found if found is not None and found.lies_within(anything) else anything


def _after(function: str | None, parts: Sequence[Bounds], dtype: DType) -> Bounds | None:
    parts = parts[1:] if function == "select" else parts
    x, y = parts[0], parts[-1]
    is_whole = all(each.is_whole for each in parts)
    if function in (None, "cast", "select"):
        ends = [end for each in parts for end in (each.low, each.high)]
    elif function in _MONOTONIC:
        ends = [_MONOTONIC[function](a, b) for a in (x.low, x.high) for b in (y.low, y.high)]
    elif function == "neg":
        ends = [-x.low, -x.high]
    elif function == "floor":
        ends, is_whole = [float(np.floor(x.low)), float(np.floor(x.high))], True
    elif y.low != y.high or not 0 < y.low < inf:
        return None
    elif function == "div" and dtype == FLOAT64:
        ends, is_whole = [x.low / y.low, x.high / y.low], False
    elif function == "div":
        ends = [x.low // y.low, -(-x.high // y.low)]
    elif function == "shr":
        ends = [int(x.low) >> int(y.low), int(x.high) >> int(y.low)]
    elif function == "mod":
        ends = [0, y.low - is_whole]
    else:
        return None
    return None if any(map(isnan, ends)) else Bounds(min(ends), max(ends), is_whole)


def integer_range(value: SSAValue) -> Interval:
    bounds = bounds_of(value)
    return Interval(int(bounds.low), int(bounds.high))


def stored_constant(value: SSAValue) -> Array | None:
    array = known_value(op.input) if isinstance(op := value.owner, quant.StorageCastOp) else None
    return array if array is not None and array.size else None


def _largest_sum(op: graph.MatMulOp | graph.ConvOp) -> int:
    lhs, rhs = (int(centred_range(x).magnitude) for x in op.operands)
    weights = stored_constant(op.operands[1])
    if weights is None or any(uniform_of(op.operands[1]).zero_points):
        return op.terms() * lhs * rhs
    summed = (*range(1, weights.ndim),) if isinstance(op, graph.ConvOp) else -2
    sizes = np.abs(weights).view(f"u{weights.itemsize}")
    return lhs * int(sizes.sum(summed, np.int64).max())


def centred_range(value: SSAValue, depth: int = 8) -> Interval:
    """Bounds on a quantized value's stored integers, less their zero points."""
    op, uniform = value.owner, uniform_of(value)
    zero_points = Interval.around(np.asarray(uniform.zero_points))
    anything = Interval(uniform.lowest, uniform.highest) - zero_points
    if not uniform.is_wide or not depth:
        return anything
    if (array := stored_constant(value)) is not None:
        return Interval.around(array) - zero_points
    match op:
        case graph.MatMulOp() | graph.ConvOp() if not is_open(op.terms()):
            largest = _largest_sum(op)
        case (
            graph.ReshapeOp() | graph.TransposeOp() | graph.ReluOp() | graph.MaxOp() | graph.MinOp()
        ):
            largest = max(centred_range(x, depth - 1).magnitude for x in op.operands)
        case graph.AddOp():
            largest = sum(centred_range(x, depth - 1).magnitude for x in op.operands)
        case quant.RescaleOp():
            largest = centred_range(op.input, depth - 1).magnitude * op.factor().max() + 1
        case _:
            return anything
    return Interval(max(-int(largest), anything.low), min(int(largest), anything.high))
