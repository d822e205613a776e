"""Rewrites of the casts that a model already has, with which all of it can become integers."""

from xdsl.ir import BlockArgument, SSAValue

from descant.dialects import graph, quant
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.quantized import Uniform
from descant.ir.tensor import Tensor, constant
from descant.ir.types import quantization_of, uniform_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.rewriting.patterns import pattern
from descant.support.arrays import Array


def _unclipped(value: SSAValue) -> tuple[SSAValue, list[tuple[graph.BinaryOp, Array]]]:
    """What was clipped, and each op that did so with its bound."""
    op = value.owner
    if isinstance(op, graph.MaxOp | graph.MinOp) and (bound := known_value(op.rhs)) is not None:
        source, steps = _unclipped(op.lhs)
        return source, [*steps, (op, bound)]
    return value, []


@pattern
def clip_as_quantized(op: quant.StorageCastOp, builder: Builder) -> Replacement:
    """Brevitas and QONNX get fewer than 8 bits by clipping the integers between two casts."""
    (source, steps), uniform = _unclipped(op.input), quantization_of(op.result)
    if not (
        steps and isinstance(uniform, Uniform) and isinstance(source.owner, quant.StorageCastOp)
    ):
        return None
    if (codes := constant_value(source)) is not None:
        for step, bound in steps:
            codes = step.run(codes, bound)
        name = weight_name(source)
        return quant.StorageCastOp(
            graph.ConstantOp(codes, name and f"{name}.clipped").result, uniform
        )
    if quantization_of(source.owner.input) != uniform or uniform.axis is not None:
        return None
    x = Tensor(builder, source.owner.input)
    for step, bound in steps:
        x = step.applied_to(x, constant(builder, bound).apply(quant.StorageCastOp, uniform))
    return x


@pattern
def round_an_input_once(op: quant.QuantizeOp, builder: Builder) -> Replacement:
    """A machine's port has one type: one with a scale for each channel, or else the widest."""
    if not isinstance(op.input, BlockArgument) or op.blocks:
        return None
    casts = (use.operation for use in op.input.uses)
    types = [
        uniform_of(x.result) for x in casts if isinstance(x, quant.QuantizeOp) and not x.blocks
    ]
    best = max(types, key=lambda each: (len(each.scales), each.reach * max(each.scales), str(each)))
    if best == (own := uniform_of(op.result)) or own.axis not in (None, best.axis):
        return None
    return quant.RescaleOp(quant.QuantizeOp(op.input, best).result, own)
