"""Arranges float ops between quantize and dequantize into the groups that runtimes fuse."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, result_def, traits_def, var_operand_def
from xdsl.traits import Pure

from descant.backends.onnx.ops import export_op, geometry
from descant.backends.onnx.writer import Writer
from descant.dialects import graph, quant
from descant.ir.builder import Builder, Replacement
from descant.ir.movement import is_rearrangement
from descant.ir.quantized import Uniform
from descant.ir.sizes import any_open
from descant.ir.tensor import Tensor, constant
from descant.ir.types import quantization_of, shape_of, tensor_type, uniform_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.quantization.prepare_quant_for_onnx import unsigned
from descant.passes.rewriting.patterns import pattern
from descant.support.arrays import FLOAT32, INT32

_CLIPS = graph.ReluOp, graph.MaxOp, graph.MinOp


@irdl_op_definition
class NodeOp(IRDLOperation):
    """An ONNX node that stands for several ops. It exists only on the way to a file."""

    name = "onnx.node"
    traits = traits_def(Pure())

    inputs = var_operand_def(TensorType)
    result = result_def(TensorType)

    def __init__(self, operator: str, inputs: list[SSAValue], type: TensorType, **settings: Any):
        super().__init__(operands=[inputs], result_types=[type])
        self.operator, self.settings = operator, settings


@export_op.register
def _(op: NodeOp, w: Writer, *inputs: str) -> str:
    return w.node(op.operator, *inputs, **op.settings)


def _bytes_behind(value: SSAValue) -> Uniform | None:
    """The quantized type behind a value, if the value is dequantized from bytes."""
    found = quantization_of(op.input) if isinstance(op := value.owner, quant.DequantizeOp) else None
    return found if isinstance(found, Uniform) and found.storage.itemsize == 1 else None


def _stored(value: SSAValue) -> SSAValue:
    assert isinstance(value.owner, quant.DequantizeOp)
    return value.owner.input


def _is_on_bytes(op: Operation) -> bool:
    return all(map(_bytes_behind, op.operands[:2]))


def _is_rounded(value: SSAValue) -> bool:
    user = value.get_user_of_unique_use()
    found = quantization_of(user.result) if isinstance(user, quant.QuantizeOp) else None
    return isinstance(found, Uniform) and found.storage.itemsize == 1 and found.axis is None


def _comes_from_convolution(value: SSAValue) -> bool:
    op = value.owner
    if not value.has_one_use():
        return False
    if isinstance(op, (*_CLIPS, graph.AddOp, graph.MaxPoolOp)) or is_rearrangement(op):
        return _comes_from_convolution(op.operands[0])
    return isinstance(op, graph.ConvOp)


@pattern
def round_before_clipping(op: quant.QuantizeOp, builder: Builder) -> Replacement:
    """Rounding keeps the order of numbers, and where it saturates the clip is not needed."""
    clip = op.input.owner
    if not (_is_rounded(op.input) and isinstance(clip, _CLIPS)):
        return None
    x, *rest = clip.operands
    bound, uniform = (
        constant_value(rest[0]) if rest else np.zeros((), FLOAT32),
        uniform_of(op.result),
    )
    if bound is None or np.isnan(bound).any() or shape_of(x) != op.shape or _bytes_behind(x):
        return None
    rounded = Tensor(builder, x).apply(quant.QuantizeOp, uniform)
    end = uniform.highest if isinstance(clip, graph.MinOp) else uniform.lowest
    if (uniform.quantize(bound) == end).all():
        return rounded
    others = (Tensor(builder, each) for each in rest)
    return clip.applied_to(rounded.apply(quant.DequantizeOp), *others).apply(
        quant.QuantizeOp, uniform
    )


@pattern
def round_before_moving(op: quant.QuantizeOp, builder: Builder) -> Replacement:
    move = op.input.owner
    if not (
        _is_rounded(op.input) and (isinstance(move, graph.MaxPoolOp) or is_rearrangement(move))
    ):
        return None
    x, uniform = Tensor(builder, move.operands[0]), uniform_of(op.result)
    if not _comes_from_convolution(x.value):
        return None
    real = x.apply(quant.QuantizeOp, uniform).apply(quant.DequantizeOp)
    return move.applied_to(real).apply(quant.QuantizeOp, uniform)


def _as_bias(builder: Builder, product: Operation, value: SSAValue, axis: int) -> SSAValue | None:
    """A constant as a runtime expects it: a list of 32-bit integers in the scale of the sums."""
    array, shape = constant_value(value), shape_of(product.results[0])
    x, weights = map(_bytes_behind, product.operands)
    if array is None or x is None or weights is None or x.axis is not None:
        return None
    aligned = (1,) * (len(shape) - array.ndim) + array.shape
    if len(aligned) > len(shape) or array.size != aligned[axis] or any_open([shape[axis]]):
        return None
    scales = np.float32(x.scales[0]) * np.array(weights.scales, FLOAT32)
    if (
        len(scales) not in (1, shape[axis])
        or not (np.abs(array.reshape(-1)) < scales * 2.0**30).all()
    ):
        return None
    uniform = Uniform.of(INT32, scales, 0, None if weights.axis is None else 0)
    codes = uniform.quantize(np.broadcast_to(array.reshape(-1), shape[axis]))
    plain = Tensor(builder, builder.emit(graph.ConstantOp(codes, weight_name(value))))
    return plain.apply(quant.StorageCastOp, uniform).apply(quant.DequantizeOp).value


@pattern
def add_bias_inside(op: graph.AddOp, builder: Builder) -> Replacement:
    for total, other in (op.lhs, op.rhs), (op.rhs, op.lhs):
        product = total.owner
        if not isinstance(product, graph.ConvOp | graph.MatMulOp) or product.shape != op.shape:
            continue
        is_conv = isinstance(product, graph.ConvOp)
        if not (
            (is_conv or len(op.shape) == 2)
            and total.has_one_use()
            and _is_fusable(product, op.result)
        ):
            continue
        if (bias := _as_bias(builder, product, other, 1)) is not None:
            operator, settings = ("Conv", _conv_settings(product)) if is_conv else ("Gemm", {})
            return NodeOp(operator, [*product.operands, bias], op.result.type, **settings)
    return None


def _conv_settings(op: Operation) -> dict[str, Any]:
    assert isinstance(op, graph.ConvOp)
    return {"group": op.groups.value.data, **geometry(op.window)}


def _is_fusable(product: Operation, value: SSAValue) -> bool:
    """Its result must be rounded to bytes, or for matrices be neither rounded nor clipped."""
    if isinstance(product, graph.ConvOp):
        return _is_rounded(value) and not any_open(product.window.pads)
    users = (use.operation for use in value.uses)
    return _is_rounded(value) or not any(
        isinstance(op, quant.QuantizeOp | graph.ReluOp) for op in users
    )


@pattern
def multiply_integers(op: graph.ConvOp | graph.MatMulOp, builder: Builder) -> Replacement:
    """Use an integer operator where a runtime could not fuse, and so would compute in floats."""
    x, weights = map(_bytes_behind, op.operands)
    is_conv = isinstance(op, graph.ConvOp)
    if (
        x is None
        or weights is None
        or _is_fusable(op, op.result)
        or (is_conv and any_open(op.window.pads))
    ):
        return None
    axis = None if weights.axis is None else op.channel_axis(1, weights.axis)
    if (
        x.axis is not None
        or (axis is None) != (weights.axis is None)
        or len({*weights.zero_points}) > 1
    ):
        return None
    stored = [
        Tensor(builder, _stored(each)).apply(quant.StorageCastOp).value for each in op.operands
    ]
    if (
        weights.storage.kind == "i"
        and (codes := constant_value(_stored(op.operands[1]))) is not None
    ):
        plain = graph.ConstantOp(codes.view(np.uint8) ^ 128, weight_name(op.operands[1]))
        stored[1], weights = builder.emit(plain), unsigned(weights)
    zeros = (constant(builder, each.zero_points[0], each.storage).value for each in (x, weights))
    operator, settings = ("ConvInteger", _conv_settings(op)) if is_conv else ("MatMulInteger", {})
    sums = builder.emit(
        NodeOp(operator, [*stored, *zeros], tensor_type(op.shape, INT32), **settings)
    )
    scales = Uniform.of(INT32, x.scale(0) * weights.scale(1), 0, axis)
    return Tensor(builder, sums).apply(quant.StorageCastOp, scales).apply(quant.DequantizeOp)


@pattern
def scale_rows_afterwards(op: graph.MatMulOp, builder: Builder) -> Replacement:
    """onnxruntime fuses any scales into a product, but runs only those of a matrix's columns."""
    for position, value in enumerate(op.operands) if _is_on_bytes(op) else ():
        uniform, rank = _bytes_behind(value), len(shape_of(value))
        if uniform is None or uniform.axis is None or (position, rank, uniform.axis) == (1, 2, 1):
            continue
        axis, codes = (
            op.channel_axis(position, uniform.axis),
            constant_value(_stored(value)),
        )
        if axis is None or codes is None or len({*uniform.zero_points}) > 1:
            continue
        plain = Tensor(builder, builder.emit(graph.ConstantOp(codes, weight_name(value))))
        steps = plain.apply(
            quant.StorageCastOp, Uniform.of(uniform.storage, 1, uniform.zero_points[0])
        )
        factors = [Tensor(builder, x) for x in op.operands]
        factors[position] = steps.apply(quant.DequantizeOp)
        return op.applied_to(*factors) * constant(builder, uniform.along(axis).scale(len(op.shape)))
    return None


@pattern
def keep_from_adding_floats(op: graph.MatMulOp, builder: Builder) -> Replacement:
    """onnxruntime would join a MatMul and the sum after it in a Gemm of floats."""
    is_plain = len(op.shape) == 2 and _is_on_bytes(op)
    return NodeOp("Gemm", [*op.operands], op.result.type) if is_plain else None


FUSING = (
    [round_before_moving, round_before_clipping],
    [scale_rows_afterwards],
    [add_bias_inside],
    [multiply_integers, keep_from_adding_floats],
)
"""Each group is applied to the whole model before the next."""
