"""Where convolutions and their residual sums are rounded at once, and not left in accumulators.

Runtimes' integer convolutions give 8 bits, and on the CPU those take a quarter of the memory.
The extra rounding adds little error where the result feeds another convolution or matrix product,
or where one came before and the channels have similar ranges.
"""

from collections.abc import Container, Mapping

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.dialects import graph
from descant.ir.movement import is_rearrangement
from descant.ir.signature import returned_values
from descant.ir.types import size_of
from descant.passes.analysis.constants import constant_value
from descant.passes.quantization.histogram import Histogram

_MOST_SPREAD = 8
_CLIPS = graph.ReluOp, graph.MaxOp, graph.MinOp


def _is_product(op: Operation) -> bool:
    return getattr(op, "IS_CONTRACTION", False)


def _treats_channels_alike(op: Operation) -> bool:
    if isinstance(op, graph.MulOp):
        return size_of(op.rhs) == 1
    is_move = isinstance(op, graph.GraphOp) and op.only_moves()
    return is_move or isinstance(op, (*_CLIPS, graph.AddOp, graph.MaxPoolOp, graph.ReduceSumOp))


def _after_bias_and_clips(value: SSAValue) -> SSAValue:
    while isinstance(op := value.get_user_of_unique_use(), (graph.AddOp, *_CLIPS)):
        if any(x is not value and constant_value(x) is None for x in op.operands):
            break
        value = op.result
    return value


def _is_rounded_next(value: SSAValue) -> bool:
    """Whether only contractions read it, perhaps after pooling, so that it is rounded anyway."""
    while isinstance(op := value.get_user_of_unique_use(), graph.MaxPoolOp) or is_rearrangement(op):
        value = op.result
    return all(_is_product(use.operation) for use in value.uses)


def convolution_ends(
    function: FuncOp, histograms: Mapping[SSAValue, Histogram], table_inputs: Container[SSAValue]
) -> set[SSAValue]:
    ops, leading = [*function.body.ops], set[SSAValue]()
    for op in reversed(ops):
        passes_on = _treats_channels_alike(op) and not leading.isdisjoint(op.results)
        leading.update(op.operands if _is_product(op) or passes_on else ())
    leading -= {*returned_values(function)}
    following, seen, ends = set[SSAValue](), set[SSAValue](), set[SSAValue]()
    for op in ops:
        follows = not following.isdisjoint(op.operands)
        following.update(op.results if follows or _is_product(op) else ())
        if isinstance(op, graph.ConvOp) or (
            isinstance(op, graph.AddOp) and not seen.isdisjoint(op.operands)
        ):
            seen.add(end := _after_bias_and_clips(op.result))
            if end in histograms and not (end in table_inputs or _is_rounded_next(end)):
                is_even = histograms[end].spread(1) <= _MOST_SPREAD
                ends.update([end] if end in leading or (follows and is_even) else [])
        elif isinstance(op, graph.MaxPoolOp) and op.input in seen:
            seen.add(op.result)
    return ends
