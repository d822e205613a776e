"""Quicker forms of the quantized ops for a processor that has floats. All give the same bits."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from descant.dialects import graph, quant
from descant.dialects.graph.elementwise import RoundProductOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.tensor import Tensor, constant
from descant.ir.types import quantization_of, shape_of, uniform_of
from descant.passes.analysis.value_ranges import centred_range
from descant.passes.rewriting.patterns import Pattern, pattern
from descant.support.arrays import FLOAT32, FLOAT64, INT32, Array

_EXACT_IN_FLOATS = 2**24
_EXACT_IN_DOUBLES = 2**29
"""A double's 53 bits hold the product of such an integer and a float32."""


def _stored(builder: Builder, value: SSAValue) -> Tensor:
    return Tensor(builder, value).apply(quant.StorageCastOp)


def _bound_of(op: graph.MaxOp | graph.MinOp | graph.ReluOp) -> Array | None:
    """The constant that the op compares with, less the zero point."""
    if isinstance(op, graph.ReluOp):
        return np.zeros((), INT32)
    cast = op.rhs.owner
    stored = known_value(cast.input) if isinstance(cast, quant.StorageCastOp) else None
    return None if stored is None else stored - uniform_of(op.rhs).zero_point(stored.ndim)


@pattern
def clip_after_rescaling(op: quant.RescaleOp, builder: Builder) -> Replacement:
    """Move a clip after the rescale, which is monotonic, so that it merges with the saturation."""
    clip, target = op.input.owner, uniform_of(op.result)
    if not isinstance(clip, graph.MaxOp | graph.MinOp | graph.ReluOp) or target.is_wide:
        return None
    bound = _bound_of(clip)
    if bound is None or target.axis is not None or shape_of(clip.operands[0]) != op.shape:
        return None
    if not op.input.has_one_use() or np.abs(bound).max(initial=0) >= _EXACT_IN_DOUBLES:
        return None
    steps = np.rint(bound * op.factor()) + target.zero_points[0]
    if (ends := np.unique(steps.clip(target.lowest, target.highest))).size != 1:
        return None
    x = Tensor(builder, clip.operands[0]).apply(quant.RescaleOp, target)
    end = constant(builder, ends[0], target.storage).apply(quant.StorageCastOp, target)
    return x.minimum(end) if isinstance(clip, graph.MinOp) else x.maximum(end)


@pattern
def _refuse_nan(op: quant.QuantizeOp, builder: Builder) -> Replacement:
    checked = Tensor(builder, op.input).apply(graph.RefuseNanOp)
    return op.on_integers(checked).apply(quant.StorageCastOp, quantization_of(op.result))


def _rescaled(op: quant.RescaleOp, builder: Builder, largest: float) -> Replacement:
    """No stored integer is further than `largest` from its zero point."""
    source, target, factor = uniform_of(op.input), uniform_of(op.result), op.factor()
    zero, reach = target.zero_point(len(op.shape)), largest * factor.max() + 1
    low, high = target.lowest - zero, target.highest - zero
    # What lies past the limit saturates anyway.
    limit = np.minimum(np.ceil(target.reach / factor) + 1, largest)
    if (
        max(source.storage.itemsize, target.storage.itemsize) > 4
        or limit.max() >= _EXACT_IN_DOUBLES
    ):
        return None
    if any(each.is_wide and any(each.zero_points) for each in (source, target)):
        return None
    x = _stored(builder, op.input).cast(INT32)
    x = x - x.like(source.zero_point(x.rank))
    if reach < 2**31 and factor.max() < 2**31 and not (factor % 1).any():
        whole = x * x.like(factor)
    elif (
        limit.max() <= _EXACT_IN_FLOATS
        and (limit * factor).max() < RoundProductOp.LIMIT
        and 2**-100 < factor.min() <= factor.max() < 2**64
    ):
        x = x if reach < RoundProductOp.LIMIT else x.clip(x.like(-limit), x.like(limit))
        x = x.cast(FLOAT32)
        whole = x.apply(RoundProductOp, x.like(factor)).cast(INT32)
    else:
        x = x.cast(FLOAT64)
        whole = (x * x.like(factor)).clip(x.like(low), x.like(high)).round().cast(INT32)
    if x.dtype != FLOAT64 and (low.max() > -reach or high.min() < reach):
        whole = whole.clip(whole.like(low), whole.like(high))
    return (whole + whole.like(zero)).cast(target.storage).apply(quant.StorageCastOp, target)


def shortcuts_for(module: ModuleOp) -> list[Pattern]:
    """The ranges are found first, since they follow from ops that are about to be lowered."""
    largest = {
        op: sum(centred_range(x).magnitude for x in op.operands)
        for op in module.walk()
        if isinstance(op, quant.RescaleOp | graph.AddOp) and op.is_quantized()
    }

    @pattern
    def rescale(op: quant.RescaleOp, builder: Builder) -> Replacement:
        return _rescaled(op, builder, largest.get(op, uniform_of(op.input).reach))

    @pattern
    def add_without_saturating(op: graph.AddOp, builder: Builder) -> Replacement:
        if op not in largest or largest[op] > uniform_of(op.result).highest:
            return None
        total = _stored(builder, op.lhs) + _stored(builder, op.rhs)
        return total.apply(quant.StorageCastOp, uniform_of(op.result))

    return [_refuse_nan, rescale, add_without_saturating]
