"""Bounds on the integers that `dataflow` ops can give."""

from xdsl.ir import SSAValue

from descant.dialects.dataflow import MapOp, ReshapeOp, WriteOp
from descant.ir.op import known_value
from descant.ir.types import dtype_of
from descant.support.arrays import highest, kind_of, lowest, widen, without_repeats


def integer_range(value: SSAValue, depth: int = 8) -> tuple[int, int]:
    """The least and the greatest element; never too narrow."""
    op, dtype = value.owner, dtype_of(value)
    low, high = whole = int(lowest(dtype)), int(highest(dtype))
    if (array := known_value(value)) is not None and array.size:
        compact = widen(without_repeats(array))
        return int(compact.min()), int(compact.max())
    if not depth or not isinstance(op, MapOp | WriteOp | ReshapeOp):
        return whole
    sources = [op.input] if isinstance(op, ReshapeOp) else [read.tensor for read in op.reads]
    if any(kind_of(dtype_of(source)) == "f" for source in sources):
        return whole
    function = op.function if isinstance(op, MapOp) else None
    lows, highs = zip(*(integer_range(source, depth - 1) for source in sources), strict=True)
    if op.only_moves() or function in ("cast", "max", "min"):
        low, high = min(lows), max(highs)
    elif function == "add":
        low, high = sum(lows), sum(highs)
    elif function == "sub":
        low, high = lows[0] - highs[1], highs[0] - lows[1]
    return (low, high) if whole[0] <= low and high <= whole[1] else whole
