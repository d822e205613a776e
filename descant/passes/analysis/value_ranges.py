"""Interval arithmetic, and with it bounds on the integers that a value can hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects import graph, quant
from descant.dialects.dataflow import MapOp, ReshapeOp, WriteOp
from descant.ir.constants import known_value
from descant.ir.sizes import is_open
from descant.ir.types import dtype_of, uniform_of
from descant.support.arrays import Array, highest, kind_of, lowest, widen, without_repeats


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


def integer_range(value: SSAValue, depth: int = 8) -> Interval:
    """Bounds on plain integers, from the last `depth` ops of `dataflow` that made them."""
    op, dtype = value.owner, dtype_of(value)
    whole = Interval(int(lowest(dtype)), int(highest(dtype)))
    if (array := known_value(value)) is not None and array.size:
        return Interval.around(array)
    if not depth or not isinstance(op, MapOp | WriteOp | ReshapeOp):
        return whole
    sources = [op.input] if isinstance(op, ReshapeOp) else [read.tensor for read in op.reads]
    if any(kind_of(dtype_of(source)) == "f" for source in sources):
        return whole
    function = op.function if isinstance(op, MapOp) else None
    parts = [integer_range(source, depth - 1) for source in sources]
    if op.only_moves() or function in ("cast", "max", "min"):
        found = Interval(min(each.low for each in parts), max(each.high for each in parts))
    elif function in ("add", "sub"):
        found = parts[0] + parts[1] if function == "add" else parts[0] - parts[1]
    else:
        return whole
    # What does not fit its type wraps around.
    return found if found.lies_within(whole) else whole


def centred_range(value: SSAValue) -> Interval:
    """Bounds on a quantized value's stored integers, less their zero points."""
    op, uniform = value.owner, uniform_of(value)
    if isinstance(op, graph.MatMulOp | graph.ConvOp) and not is_open(op.terms()):
        lhs, rhs = map(centred_range, op.operands)
        return Interval(0, op.terms()) * lhs * rhs
    if isinstance(op, graph.ReshapeOp):
        return centred_range(op.input)
    array = known_value(op.input) if isinstance(op, quant.StorageCastOp) else None
    # The type bounds narrow weights well enough, and to scan them would take time.
    if array is None or not uniform.is_wide or not array.size:
        stored = Interval(uniform.lowest, uniform.highest)
    else:
        stored = Interval.around(array)
    return stored - Interval.around(np.asarray(uniform.zero_points))
