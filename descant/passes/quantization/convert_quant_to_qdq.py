"""Convert to ONNX's form, float ops between quantize and dequantize. Accumulators stay floats."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects import graph, quant
from descant.ir.builder import Builder, Replacement
from descant.ir.interfaces import Decomposable
from descant.ir.op import takes_or_gives_quantized
from descant.ir.quantizable import QuantizableOp
from descant.ir.quantized import Uniform
from descant.ir.tensor import Tensor
from descant.ir.types import quantization_of, uniform_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.quantization.convert_quant_to_integer import through_integers
from descant.passes.rewriting.patterns import apply_patterns, check_legal, pattern
from descant.support.arrays import INT64


def _is_wide(value: SSAValue) -> bool:
    return isinstance(found := quantization_of(value), Uniform) and found.is_wide


def _unrounded(value: SSAValue) -> SSAValue | None:
    op = value.owner
    return op.input if isinstance(op, quant.QuantizeOp) and _is_wide(value) else None


def _real(builder: Builder, value: SSAValue) -> Tensor:
    x = Tensor(builder, _unrounded(value) or value)
    return x.apply(quant.DequantizeOp) if quantization_of(x.value) else x


def _like(op: QuantizableOp, real: Tensor) -> Replacement:
    uniform = quantization_of(op.result)
    return quant.QuantizeOp(real.value, uniform) if isinstance(uniform, Uniform) else real


@pattern
def _in_floats(op: QuantizableOp, builder: Builder) -> Replacement:
    if op.SCALING is None or not any(isinstance(quantization_of(x), Uniform) for x in op.operands):
        return None
    spreads = isinstance(op, graph.PadOp) and any(op.between.get_values())
    if (spreads or isinstance(op, graph.GatherOp)) and _unrounded(op.operands[0]) is None:
        # In floats, onnxruntime would dequantize a whole table, or fail to optimise the padding.
        return None
    return _like(op, op.applied_to(*(_real(builder, operand) for operand in op.operands)))


@pattern
def _rescale(op: quant.RescaleOp, builder: Builder) -> Replacement:
    if (
        isinstance(op.input.owner, quant.StorageCastOp)
        and (codes := constant_value(op.result)) is not None
    ):
        bias = graph.ConstantOp(codes, weight_name(op.input))
        return quant.StorageCastOp(bias.result, uniform_of(op.result))
    return _like(op, _real(builder, op.input))


@pattern
def _dequantize(op: quant.DequantizeOp, builder: Builder) -> Replacement:
    return _unrounded(op.input)


@pattern
def _reinterpret(op: quant.StorageCastOp, builder: Builder) -> Replacement:
    inner, new = op.input.owner, quantization_of(op.result)
    if not (isinstance(inner, quant.StorageCastOp) and isinstance(new, Uniform)):
        return None
    cast, old = inner.input.owner, quantization_of(inner.input)
    if not (isinstance(cast, quant.QuantizeOp) and isinstance(old, Uniform)):
        return None
    # Between per-tensor scales, the integers can just be reinterpreted. Runtimes are slow at that
    # with per-axis scales.
    if not (old.is_wide or old.axis != new.axis) or len({*old.zero_points, *new.zero_points}) > 1:
        return None
    x = Tensor(builder, cast.input)
    return _like(op, x * x.like(np.divide(new.scale(x.rank), old.scale(x.rank))))


@pattern
def _what_onnx_lacks(op: QuantizableOp | Decomposable, builder: Builder) -> Replacement:
    if isinstance(op, quant.QuantizeOp) and not (op.blocks or _is_wide(op.result)):
        return None
    if isinstance(op, quant.DequantizeOp) and op.blocks:
        if sum(size > 1 for size in op.blocks.block(op.shape)) == 1:
            return None
    elif isinstance(op, quant.DequantizeOp):
        uniform = uniform_of(op.input)
        if uniform.storage != INT64 and not (uniform.is_wide and any(uniform.zero_points)):
            return None
    return through_integers(op, builder) if takes_or_gives_quantized(op) else None


def _is_legal(op: Operation) -> bool:
    is_cast = isinstance(op, quant.QuantizeOp | quant.DequantizeOp | quant.StorageCastOp)
    return is_cast or not takes_or_gives_quantized(op)


@dataclass(frozen=True)
class ConvertQuantToQdq(ModulePass):
    name = "convert-quant-to-qdq"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [_in_floats, _rescale, _dequantize, _reinterpret], once=True)
        check_legal(op, self.name, _is_legal, apply_patterns(op, [_what_onnx_lacks]))
