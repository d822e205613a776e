"""Places where rounding to a few bits would not add noise, but ruin the result."""

from collections.abc import Collection, Mapping

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.dialects import graph
from descant.ir.constants import known_value
from descant.passes.quantization.histogram import Histogram
from descant.support.arrays import kind_of

_MOST_MAGNIFIED = 8


def find_hazards(
    function: FuncOp, histograms: Mapping[SSAValue, Histogram], in_tables: Collection[SSAValue]
) -> dict[Operation, str]:
    """The ops to leave in float, each with its reason."""
    found: dict[Operation, str] = {}

    def protect(value: SSAValue, reason: str) -> None:
        op = value.owner
        is_light = isinstance(op, graph.ElementwiseOp | graph.ReductionOp)
        if isinstance(op, graph.GraphOp) and (is_light or op.only_moves()):
            found.setdefault(op, reason)

    for op in reversed(function.body.ops):
        if op in found:
            for operand in op.operands:
                protect(operand, found[op])
        elif isinstance(op, graph.DivOp) and op.result not in in_tables:
            protect(op.rhs, "it leads to a divisor, which could round to zero")
        elif isinstance(op, graph.CastOp) and kind_of(op.dtype) in "iu":
            protect(op.input, "it leads to a cast to integers, which must be exact")
    for argument in function.args:
        if _is_normalised(argument, histograms):
            reason = "it normalises features of very different sizes, which cannot share a scale"
            found.update((use.operation, reason) for use in argument.uses)
    return found


def _is_normalised(argument: SSAValue, histograms: Mapping[SSAValue, Histogram]) -> bool:
    """Whether constant offsets and gains blow one of the input's steps up to many."""
    value, gain = argument, 1.0
    while isinstance(op := value.get_user_of_unique_use(), graph.AddOp | graph.MulOp):
        if (array := known_value(op.rhs if op.lhs is value else op.lhs)) is None:
            break
        gain *= float(np.abs(array).max(initial=0)) if isinstance(op, graph.MulOp) else 1
        value = op.result
    if argument not in histograms or value not in histograms:
        return False
    before, after = (
        max(h.high, 0) - min(h.low, 0) for h in map(histograms.__getitem__, (argument, value))
    )
    return before * gain > _MOST_MAGNIFIED * after > 0
