"""A rewrite for the machines and the number formats that have no infinity."""

import numpy as np

from descant.dialects import graph
from descant.dialects.dataflow import MapOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import is_filled_with
from descant.ir.types import holds_floats
from descant.passes.rewriting.patterns import pattern

_LARGEST = float(np.finfo(np.float32).max)
_IDLE_BOUNDS: dict[str | None, float] = {"min": _LARGEST, "max": -_LARGEST}


@pattern
def drop_widest_clip(op: graph.MinOp | graph.MaxOp | MapOp, builder: Builder) -> Replacement:
    """A clip at the largest float, as an old ONNX `Clip` has by default, stops only infinities."""
    bound = _IDLE_BOUNDS.get(op.function if isinstance(op, MapOp) else op.function_name())
    if bound is None or not holds_floats(op.result) or not is_filled_with(op.operands[1], bound):
        return None
    if isinstance(op, MapOp):
        return MapOp(op.shape, None, op.reads[:1])
    return op.lhs if op.lhs.type == op.result.type else None
